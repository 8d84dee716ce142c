package bench

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/e2e/traffic"
)

// Each peer enforces the same allowlist and logs each connection to a file, as
// Postern does. The logs are in memory, because tinyproxy syncs each line and
// Postern does not. Limits that would slow it down are lifted.

const squidConfig = `http_port 127.0.0.1:%d
acl allowed dstdomain -n origin.test
access_log daemon:/dev/shm/squid.log
cache_log %[2]s/cache.log
` + squidSettings

const squidSettings = `http_access allow allowed
http_access deny all
cache deny all
pid_filename none
pinger_enable off
visible_hostname squid.test
max_filedescriptors 4096
read_ahead_gap 256 KB
`

const tinyproxyConfig = `Listen 127.0.0.1
Port %d
MaxClients 1000
Timeout 600
LogFile "/dev/shm/tinyproxy.log"
LogLevel Connect
Filter "%[2]s/allowed"
FilterDefaultDeny Yes
`

const smokescreenConfig = `ip: 127.0.0.1
port: %d
acl_file: %s/acl.yaml
allow_missing_role: true
allow_ranges: [203.0.113.0/24]
`

const smokescreenACL = `version: v1
services: []
default: {project: bench, action: enforce, allowed_domains: [origin.test]}
`

const sandboxRuntimeConfig = `{
  "network": {"allowedDomains": ["origin.test"], "deniedDomains": []},
  "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []}
}`

// proxyPeers are started on first use. The path of the configuration follows the command.
var proxyPeers = []struct {
	name, config string
	command      []string
}{
	{"squid", squidConfig, []string{"squid", "-N", "-n", "bench", "-f"}},
	{"tinyproxy", tinyproxyConfig, []string{"tinyproxy", "-d", "-c"}},
	{"smokescreen", smokescreenConfig, []string{"smokescreen", "--config-file"}},
}

func sharedPeersDir() string { return filepath.Join(testnet.Root(), "peers") }

// sharePeers shows the peers' folder to the test user, who may not reach the checkout.
func (l *lab) sharePeers() {
	shared := sharedPeersDir()
	testnet.Must(l.tb, os.Mkdir(shared, 0o755))
	testnet.Must(l.tb, unix.Mount(*peersDir, shared, "", unix.MS_BIND, ""))
	for _, program := range []string{"smokescreen", "node_modules/.bin/srt"} {
		link := filepath.Join(filepath.Dir(testnet.Binary()), filepath.Base(program))
		testnet.Must(l.tb, os.Symlink(filepath.Join(shared, program), link))
	}
}

// throughPeers returns a subject for each proxy that does the job through it.
func (l *lab) throughPeers(job traffic.Job, unit float64, want goal) []subject {
	if *peersDir == "" {
		return nil
	}
	var subjects []subject
	for i, peer := range proxyPeers {
		if l.proxies[peer.name] == "" {
			port := 8001 + i
			dir := l.Mkdir("~/" + peer.name)
			l.Write(dir+"/allowed", `^origin\.test$`+"\n")
			l.Write(dir+"/acl.yaml", smokescreenACL)
			cmd := l.Command(peer.command[0], peer.command[1:]...)
			cmd.Args = append(cmd.Args, l.Write(dir+"/config", fmt.Sprintf(peer.config, port, dir)))
			l.proxies[peer.name] = "http://" + l.startServer(cmd, port)
		}
		job.Proxy = l.proxies[peer.name]
		subjects = append(subjects, subject{peer.name, want, rate(l.direct, job, unit)})
	}
	return subjects
}

// startServer returns a server's address on the host's loopback once it listens there.
func (l *lab) startServer(cmd *exec.Cmd, port int) string {
	log, err := os.CreateTemp(l.Home, "log")
	testnet.Must(l.tb, err)
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	l.Host.Start(cmd)
	address := fmt.Sprintf("127.0.0.1:%d", port)
	testnet.Eventually(l.tb, cmd.Args[1], func() bool {
		if cmd.Process.Signal(unix.Signal(0)) != nil {
			l.tb.Fatalf("%q ended: %s", cmd.Args[1:], l.Read(log.Name()))
		}
		conn, err := l.Host.DialContext(context.Background(), "tcp", address)
		return err == nil && conn.Close() == nil
	})
	return address
}

// startDnsmasq answers from memory and, unlike Postern, keeps no log.
func (l *lab) startDnsmasq() string {
	return l.startServer(l.Command("dnsmasq", "--keep-in-foreground", "--conf-file=/dev/null", "--pid-file=", "--log-facility=-",
		"--no-resolv", "--no-hosts", "--bind-interfaces", "--listen-address=127.0.0.1", "--port=8053",
		"--host-record="+traffic.OriginName+","+l.originAddr), 8053)
}

func (l *lab) underSandboxRuntime(program string) []string {
	return []string{"srt", "--settings", l.Write("~/srt.json", sandboxRuntimeConfig), program}
}
