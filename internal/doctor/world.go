package doctor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/reexec"
	"github.com/postern/postern/internal/sys/xdg"
)

// The trial's world is a network namespace with no link, in which one server
// answers to both names. So whatever the client cannot reach, Postern stopped.
const (
	allowedName  = "allowed.example"
	unlistedName = "unlisted.example"
	serverIP     = "203.0.113.10"
	greeting     = "hello from the demo's server"
	clientFile   = "./client"
)

// tier is what a trial needs for a tier other than the box. The zero value is the box.
type tier struct {
	flags []string
	// programDirs go on PATH.
	programDirs []string
}

// runTrial runs the world with a scratch home, which holds no policy and takes the record.
func runTrial(ctx context.Context, sources policy.Sources, t tier, out io.Writer) error {
	bwrap, err := findBwrap(sources)
	if err != nil {
		return err
	}
	home, err := os.MkdirTemp("", "postern-demo-")
	if err != nil {
		return cure.With(fmt.Errorf("cannot make a scratch folder: %w", err),
			"Set TMPDIR to a folder that you can write to")
	}
	defer os.RemoveAll(home)
	if home, err = filepath.Abs(home); err != nil {
		return err
	}
	env := []string{"HOME=" + home, "PATH=" + strings.Join(append([]string{filepath.Dir(bwrap)}, t.programDirs...), ":")}
	if zone, ok := os.LookupEnv("TZ"); ok {
		env = append(env, "TZ="+zone)
	}
	return startStage(ctx, stageWorld, home, env, out, t.flags...)
}

func runWorld(out io.Writer, flags []string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if err := errors.Join(furnishWorld(self), routeToServer()); err != nil {
		return fmt.Errorf("cannot make the trial's own network: %w", err)
	}
	requests, err := serve()
	if err != nil {
		return err
	}
	// Postern is to start without the capabilities that the set-up needed, which belong to the thread.
	runtime.LockOSThread()
	if err := unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0); err != nil {
		return err
	}
	postern := func(shown, args []string) error {
		fmt.Fprintf(out, "\n$ postern %s\n", strings.Join(shown, " "))
		cmd := reexec.Command(context.Background(), args...)
		cmd.Dir = "."
		cmd.Env = os.Environ()
		cmd.Stdout = out
		cmd.Stderr = out
		return cmd.Run()
	}
	fmt.Fprintf(out, "In a private network, one server at %s answers to %s and %s.\n", serverIP, allowedName, unlistedName)
	run := slices.Concat([]string{"run"}, flags, []string{"--allow", allowedName})
	shown := slices.Concat(run, []string{"--", clientFile})
	// The machine's policy may ask by default, and the trial must be refused at once.
	args := slices.Concat(run, []string{"--ask=false", "--", clientFile, StageRole.Arg(), stageClient})
	if err := postern(shown, args); err != nil {
		return fmt.Errorf("the trial run failed: %w", err)
	}
	log := []string{"log"}
	if err := errors.Join(postern(log, log), checkRecord()); err != nil {
		return err
	}
	if n := requests.Load(); n != 1 {
		return fmt.Errorf("the server got %d requests, and should have got 1", n)
	}
	_, err = fmt.Fprintln(out, "\nThe server got the allowed request and no other. The three refusals are on record.")
	return err
}

// furnishWorld gives the names to this mount namespace, and moves to a workspace that holds the client.
func furnishWorld(self string) error {
	hosts := fmt.Appendf(nil, "127.0.0.1 localhost\n%s %s %s\n", serverIP, allowedName, unlistedName)
	if err := errors.Join(os.WriteFile("hosts", hosts, 0o644), os.Mkdir("project", 0o755)); err != nil {
		return err
	}
	if err := unix.Mount("hosts", "/etc/hosts", "", unix.MS_BIND, ""); err != nil {
		return fmt.Errorf("cover /etc/hosts: %w", err)
	}
	if err := os.Chdir("project"); err != nil {
		return err
	}
	return errors.Join(os.WriteFile(clientFile, nil, 0o755), unix.Mount(self, clientFile, "", unix.MS_BIND, ""))
}

// routeToServer uses a route and not an address, because Postern dials none of its host's own addresses.
func routeToServer() error {
	loopback, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	if err := netlink.LinkSetUp(loopback); err != nil {
		return err
	}
	return netlink.RouteAdd(&netlink.Route{
		LinkIndex: loopback.Attrs().Index, Dst: netlink.NewIPNet(net.ParseIP(serverIP)),
		Type: unix.RTN_LOCAL, Table: unix.RT_TABLE_LOCAL, Scope: netlink.SCOPE_HOST,
	})
}

// serve answers and counts requests until the process ends.
func serve() (*atomic.Int64, error) {
	listener, err := net.Listen("tcp", serverIP+":80")
	if err != nil {
		return nil, err
	}
	requests := new(atomic.Int64)
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		fmt.Fprint(w, greeting)
	})}
	go func() { _ = server.Serve(listener) }() // a failure shows as a failed request
	return requests, nil
}

func checkRecord() error {
	dirs, err := xdg.Find()
	if err != nil {
		return err
	}
	rec, err := record.Find(dirs.Runs(), "")
	if err != nil {
		return err
	}
	server := netip.MustParseAddr(serverIP)
	missing := []event.Event{
		{Verdict: event.Allow, Proto: event.HTTP, Host: allowedName, Port: 80},
		{Verdict: event.Deny, Proto: event.DNS, Host: unlistedName},
		{Verdict: event.Deny, Proto: event.HTTP, IP: server, Port: 80},
		{Verdict: event.Deny, Proto: event.UDP, IP: server, Port: udpPort},
	}
	for e, err := range record.Events(rec.Dir) {
		if err != nil {
			return err
		}
		missing = slices.DeleteFunc(missing, func(want event.Event) bool {
			return want.Verdict == e.Verdict && want.Proto == e.Proto && want.Destination() == e.Destination()
		})
	}
	if len(missing) > 0 {
		return fmt.Errorf("the record lacks: %s %s %s", missing[0].Verdict, missing[0].Proto, missing[0].Destination())
	}
	return nil
}
