// Package cluster runs a real Kubernetes cluster of one node for tests.
//
// The node is the host of a testnet.Net, so pods reach that network's world and nothing else. The node has
// mount, PID and cgroup namespaces of its own, and cannot write the machine's files or kernel settings.
// A privileged pod could, so no test may start one.
package cluster

import (
	"embed"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"text/template"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/e2e/testnet"
)

// The images that the node has. Busybox and Tools idle unless they are given a command, and all trust testnet.CA.
const (
	Postern = "postern.test/postern:1"
	Busybox = "postern.test/busybox:1"
	// Tools is Busybox with postern and the clients of e2e/cases.
	Tools = "postern.test/tools:1"
)

// The ranges of pods' addresses. The world sees these addresses, since the node does not masquerade.
const (
	Pods  = "10.244.0.0/24"
	Pods6 = "fd00:244::/64"
)

// Release is the name of the chart's release, and System is its namespace.
const (
	Release = "postern"
	System  = "postern-system"
)

//go:embed node
var nodeFiles embed.FS

// Cluster is a running cluster, as one test uses it.
type Cluster struct {
	// Net is the closed network. Its Host is the node, at testnet.HostAddr.
	Net *testnet.Net

	tb testing.TB
	*node
}

// node is what all tests of a cluster share.
type node struct {
	// state is the folder with the configuration and the keys.
	state    string
	programs string
	// variables are the environment of the node's programs, and fill the templates of its files.
	variables map[string]string
	cgroups   []string
	initPID   int
	api       *http.Client
}

// Start returns once pods can be made. The cluster ends with the test. Postern is not installed yet.
func Start(tb testing.TB) *Cluster {
	tb.Helper()
	c := &Cluster{Net: testnet.New(tb), tb: tb, node: new(node)}
	c.configure()
	c.routePods()
	c.isolate()
	c.startDaemons()
	return c
}

// For returns the same cluster for a subtest.
func (c *Cluster) For(tb testing.TB) *Cluster {
	return &Cluster{Net: c.Net.For(tb), tb: tb, node: c.node}
}

// Install installs or upgrades the chart with these further arguments of Helm's.
func (c *Cluster) Install(arguments ...string) {
	c.tb.Helper()
	c.Shell(fmt.Sprintf("helm upgrade --install %s charts/postern --namespace %s --create-namespace --set 'image=%s,podRanges={%s}' %s",
		Release, System, Postern, Pods+","+Pods6, strings.Join(arguments, " "))).Want(0)
}

// AwaitAgent returns the agent's pod once it is ready.
func (c *Cluster) AwaitAgent() Pod {
	c.tb.Helper()
	return c.In(System).AwaitReady("postern-agent")
}

// configure writes the node's files and keys.
func (c *Cluster) configure() {
	var err error
	c.cgroups, err = cgroups()
	testnet.Must(c.tb, err)
	c.programs = filepath.Join(testnet.Checkout(c.tb), ".tools/kubernetes")
	if _, err := os.Stat(c.programs); err != nil {
		c.tb.Fatalf("%v; `make needs` fetches it", err)
	}
	var openFiles unix.Rlimit
	testnet.Must(c.tb, unix.Getrlimit(unix.RLIMIT_NOFILE, &openFiles))
	c.state = filepath.Join(testnet.Root(), "cluster")
	c.variables = map[string]string{
		"STATE":        c.state,
		"KUBECONFIG":   c.state + "/kubeconfig",
		"PROGRAMS":     c.programs,
		"POSTERN":      testnet.Binary(),
		"NODE":         testnet.HostAddr.String(),
		"RESOLVER":     testnet.ResolverAddr.String(),
		"PODS":         Pods,
		"PODS6":        Pods6,
		"ARCHITECTURE": runtime.GOARCH,
		"OPEN_FILES":   strconv.FormatUint(openFiles.Max, 10),
	}
	testnet.Must(c.tb, os.Mkdir(c.state, 0o700))
	for _, file := range template.Must(template.ParseFS(nodeFiles, "node/*")).Templates() {
		var text strings.Builder
		testnet.Must(c.tb, file.Execute(&text, c.variables))
		testnet.Must(c.tb, os.WriteFile(filepath.Join(c.state, file.Name()), []byte(text.String()), 0o700))
	}
	testnet.Must(c.tb, os.WriteFile(c.state+"/world.crt", testnet.CA().PEM, 0o600))
	c.Shell("$STATE/keys.sh").Want(0)
	c.api = c.newClient()
}

func (c *Cluster) routePods() {
	script := fmt.Sprintf("ip route add %s via %s; ip route add %s via %s", Pods, testnet.HostAddr, Pods6, testnet.HostAddr6)
	c.Net.World.Start(c.Command(script)).Wait().Want(0)
}

// Command prepares a script to run as root in the checkout, with kubectl, helm and postern at hand.
// It stops at its first failure.
func (c *Cluster) Command(script string) *exec.Cmd {
	cmd := c.Net.Command("sh", "-ec", script)
	cmd.SysProcAttr.Credential = nil
	cmd.Dir = testnet.Checkout(c.tb)
	cmd.Env = []string{"HOME=" + c.state, "PATH=" + filepath.Dir(testnet.Binary()) + ":" + c.programs + "/bin:" + systemPath}
	for name, value := range c.variables {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd
}

// Shell runs such a script in the node's network, as an administrator would.
func (c *Cluster) Shell(script string) testnet.Result {
	c.tb.Helper()
	return c.Net.Run(c.Command(script))
}
