package load

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/e2e/traffic"
	"github.com/postern/postern/event"
)

// The figures here are those that docs/limits.md states.

var limit = event.Event{Verdict: event.Deny, Reason: event.Limit}

func TestConnectionLimit(t *testing.T) {
	t.Parallel()
	for files, allowed := range map[string]int{"17000": 8192, "1024": 448} {
		t.Run(files+" descriptors", func(t *testing.T) {
			t.Parallel()
			const extra = 20
			s := newScene(t)
			cmd := s.command()
			cmd.Args = slices.Insert(cmd.Args, 1, "prlimit", "--nofile="+files)
			s.task = traffic.Start(t, s.Net, cmd)
			outcome := s.task.Try(traffic.Job{Kind: traffic.Hold, Target: traffic.OriginRaw, Count: allowed + extra, Workers: 8})
			if outcome.Done != allowed || strings.Contains(outcome.Failure, "timeout") {
				t.Errorf("want %d connections and the rest refused, but %+v", allowed, outcome)
			}
			s.task.Do(traffic.Job{Kind: traffic.Ping})
			s.task.Do(traffic.Job{Kind: traffic.Release})
			testnet.Eventually(t, "the connections to end", func() bool { return len(descriptors(s.pid())) < 100 })
			wantCount(t, s.finish(), limit, extra)
		})
	}
}

func TestOpeningLimits(t *testing.T) {
	t.Parallel()
	const web, alert = traffic.OriginName + ":80", "\x15\x03\x03"
	head := "GET / HTTP/1.1\r\nHost: " + traffic.OriginName + "\r\n"
	// A hello that claims 60,000 bytes, at one byte in each record.
	var crumbs []byte
	for _, b := range append([]byte{1, 0, 0xea, 0x60}, make([]byte, 20_000)...) {
		crumbs = append(crumbs, 22, 3, 1, 0, 1, b)
	}
	for name, c := range map[string]struct{ target, send, reply string }{
		"large header":      {web, head + "Filler: " + strings.Repeat("x", 128<<10) + "\r\n\r\n", "Postern-Reason: limit"},
		"unfinished header": {web, head, "Postern-Reason: limit"},
		"large hello":       {traffic.OriginTLS, string(crumbs), alert},
		"unfinished hello":  {traffic.OriginTLS, "\x16\x03\x01\x02\x00\x01", alert},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t).start()
			watcher := s.Watch()
			outcome := s.task.Do(traffic.Job{Kind: traffic.Exchange, Target: c.target, Text: []byte(c.send), Count: 1})
			if !bytes.Contains(outcome.Reply, []byte(c.reply)) {
				t.Errorf("the reply is %q, want %q in it", outcome.Reply, c.reply)
			}
			if arrivals := watcher.Arrivals(); len(arrivals) > 0 {
				t.Errorf("%q got out", arrivals)
			}
			wantCount(t, s.finish(), limit, 1)
		})
	}
}

func TestNameLimit(t *testing.T) {
	t.Parallel()
	const quota, extra = 16383, 100
	s := newScene(t).start("--allow", "*.many.test")
	outcome := s.task.Try(traffic.Job{Kind: traffic.Lookups, Target: resolver, Text: []byte("n#.many.test"), Count: quota + extra})
	if outcome.Done != quota || !strings.Contains(outcome.Failure, "SERVFAIL") {
		t.Errorf("want %d answers and then SERVFAIL, but %+v", quota, outcome)
	}
	s.task.Do(traffic.Job{Kind: traffic.Lookups, Target: resolver, Text: []byte("n1.many.test"), Count: 1})
	wantCount(t, s.finish(), limit, extra)
}

func TestDNSConnectionLimit(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Write("hold.py", `import socket
held = [socket.create_connection(("203.0.113.53", 53)) for _ in range(257)]
assert held[-1].recv(1) == b""
print(socket.gethostbyname("origin.test"))
`)
	s.Boxed("python3 hold.py", "--allow", traffic.OriginName).Want(0, "198.18.")
	wantCount(t, s.Events(), limit, 1)
}
