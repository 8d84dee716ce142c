package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/gateway"
	"github.com/postern/postern/internal/gateway/publish"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/session/control"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/localsocket"
	"github.com/postern/postern/internal/sys/xdg"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func parsePolicy(t *testing.T, text string) policy.Policy {
	t.Helper()
	p, err := policy.Parse("test.yaml", []byte(text))
	must(t, err)
	p.Network.SyntheticRange = netip.MustParsePrefix("198.18.0.0/15")
	return p
}

func begin(t *testing.T, options Options, policyText string) *Session {
	t.Helper()
	options.Dirs = xdg.Dirs{Home: t.TempDir(), State: t.TempDir()}
	options.Workspace = t.TempDir()
	options.Policy = parsePolicy(t, policyText)
	options.Stderr = cmp.Or(options.Stderr, io.Discard)
	options.Limits = gateway.NewLimits()
	s, err := Begin(options, record.ModeRun, []string{"task"})
	must(t, err)
	return s
}

// fakeSite has a network with no listeners, and notes what the session does to it.
type fakeSite struct {
	missing    error // a layer
	counterErr error
	forwarded  []uint16
	attend     func(context.Context) error

	log   *os.File
	steps []string
}

func newFakeSite(t *testing.T, attend func(context.Context) error) *fakeSite {
	log, kernel, err := localsocket.Pair()
	must(t, err)
	t.Cleanup(func() {
		log.Close()
		kernel.Close()
	})
	return &fakeSite{log: log, attend: attend}
}

func (f *fakeSite) Layers() ([]record.Layer, error) {
	f.steps = append(f.steps, "layers")
	return []record.Layer{{Name: "fake", Enforced: f.missing == nil}}, f.missing
}

func (f *fakeSite) Network() Network {
	sockets := gateway.Sockets{
		Log:           f.log,
		Refused:       func() (map[event.Proto]uint64, error) { return nil, f.counterErr },
		StopListening: func() { f.steps = append(f.steps, "close") },
	}
	return Network{Network: gateway.Network{Sockets: sockets}, Published: new(publish.Ports), Forwarded: f.forwarded}
}

func (f *fakeSite) Attend(ctx context.Context) error {
	f.steps = append(f.steps, "attend")
	return f.attend(ctx)
}

func recorded(t *testing.T, s *Session) record.Run {
	t.Helper()
	run, err := record.ReadRun(s.Record.Dir())
	must(t, err)
	return run
}

func detailOf(t *testing.T, s *Session, name string) string {
	t.Helper()
	for _, layer := range recorded(t, s).Enforcement {
		if layer.Name == name {
			return layer.Detail
		}
	}
	return ""
}

func TestLayersAreOnRecordBeforeTheTaskStarts(t *testing.T) {
	s := begin(t, Options{}, "{}")
	site := newFakeSite(t, func(context.Context) error {
		if layers := recorded(t, s).Enforcement; len(layers) == 0 || layers[0].Name != "fake" {
			t.Errorf("the task starts with %v on record", layers)
		}
		return nil
	})
	status, err := s.End(7, s.Serve(t.Context(), site))
	if status != 7 || err != nil || !slices.Equal(site.steps, []string{"layers", "attend", "close"}) {
		t.Errorf("status %d and %v, after %v", status, err, site.steps)
	}
}

func TestSiteThatLacksALayerIsNotAttended(t *testing.T) {
	s := begin(t, Options{}, "{}")
	site := newFakeSite(t, nil)
	site.missing = errors.New("no seccomp")
	status, err := s.End(0, s.Serve(t.Context(), site))
	if status != StatusFailed || !errors.Is(err, site.missing) || slices.Contains(site.steps, "attend") {
		t.Errorf("status %d and %v, after %v", status, err, site.steps)
	}
	if run := recorded(t, s); run.Enforcement[0].Enforced || run.Error != "no seccomp" {
		t.Errorf("recorded %+v", run)
	}
}

func TestEndShowsEveryFailureOnce(t *testing.T) {
	s := begin(t, Options{}, "{}")
	var recordErr error
	site := newFakeSite(t, func(ctx context.Context) error {
		must(t, os.RemoveAll(s.Record.Dir()))
		recordErr = s.allowOne("late.test")
		<-ctx.Done() // the task is ended, since nothing can be recorded
		return recordErr
	})
	site.counterErr = errors.New("the counters are gone")
	cleanUpErr := errors.New("the clean-up failed")
	status, err := s.End(0, errors.Join(s.Serve(t.Context(), site), cleanUpErr))
	if status != StatusFailed {
		t.Errorf("status %d", status)
	}
	for _, want := range []error{recordErr, site.counterErr, cleanUpErr} {
		if want == nil || strings.Count(cure.Explain(err), want.Error()) != 1 {
			t.Errorf("want %v once in %v", want, err)
		}
	}
	if allowsConnection(t, s.live.rules.Load(), "late.test:443") {
		t.Error("a rule that is not on record is in force")
	}
}

func TestRecordFailureIsShownBesideTheCleanUps(t *testing.T) {
	s := begin(t, Options{}, "{}")
	must(t, os.RemoveAll(s.Record.Dir()))
	recordErr := s.Record.Update(func(*record.Run) {})
	cleanUpErr := errors.New("the clean-up failed")
	if _, err := s.End(0, cleanUpErr); recordErr == nil || !errors.Is(err, recordErr) || !errors.Is(err, cleanUpErr) {
		t.Errorf("got %v", err)
	}
}

func TestUnsealedRecordHasNoDigest(t *testing.T) {
	var stderr strings.Builder
	s := begin(t, Options{Stderr: &stderr}, "{}")
	must(t, s.Enforce(newFakeSite(t, nil)))
	must(t, os.Mkdir(s.Record.Dir()+"/keep", 0o700))
	must(t, os.Rename(s.Record.Dir()+"/run.json", s.Record.Dir()+"/keep/run.json"))
	must(t, os.Rename(s.Record.Dir()+"/keep", s.Record.Dir()+"/run.json")) // no file can replace a folder
	_, err := s.End(0, s.allowOne("late.test"))
	if err == nil || strings.Contains(stderr.String(), "digest") {
		t.Errorf("got %v, after %q", err, &stderr)
	}
}

func TestFailOnDeny(t *testing.T) {
	for verdict, want := range map[event.Verdict]int{event.Allow: 3, event.Error: 3, event.Deny: StatusDenied, event.Audit: StatusDenied} {
		s := begin(t, Options{FailOnDeny: true}, "{}")
		s.Emit(event.Event{Verdict: verdict, Proto: event.TCP, Host: "a.test", Amounts: event.Amounts{Count: 1}})
		if status, err := s.End(3, nil); status != want || err != nil {
			t.Errorf("%s: status %d (%v), want %d", verdict, status, err, want)
		}
	}
}

func TestLayersFollowTheLivePolicy(t *testing.T) {
	s := begin(t, Options{}, "{}")
	id := recorded(t, s).ID
	must(t, control.Allow(id, "early.test"))
	if layers := recorded(t, s).Enforcement; len(layers) > 0 {
		t.Errorf("%v were recorded before any was observed", layers)
	}
	site := newFakeSite(t, nil)
	must(t, s.Enforce(site))
	must(t, control.Allow(id, "late.test"))
	must(t, control.Allow(id, "LATE.test."))
	must(t, s.Enforce(site)) // as when a container gets another link
	_, err := s.End(0, nil)
	must(t, err)
	if got, want := detailOf(t, s, "egress"), "source code could go to the allowed hosts early.test, late.test"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := detailOf(t, s, "allowlist"); got != "2 allow rules" {
		t.Errorf("got %q", got)
	}
}

func TestNoChangeOfThePolicyIsLost(t *testing.T) {
	const count = 20
	s := begin(t, Options{}, "{}")
	var changes sync.WaitGroup
	for i := range count {
		changes.Go(func() { _ = s.allowOne(fmt.Sprintf("h%d.test", i)) })
		changes.Go(func() { _ = s.live.setSite([]record.Layer{{Name: "fake"}}, Network{}) })
	}
	changes.Wait()
	_, err := s.End(0, nil)
	must(t, err)
	if got := detailOf(t, s, "allowlist"); got != "20 allow rules" || len(recorded(t, s).Amendments) != count {
		t.Errorf("got %q and %v", got, recorded(t, s).Amendments)
	}
	if run := recorded(t, s); !reflect.DeepEqual(run.Layers()[:len(run.Enforcement)], run.Enforcement) {
		t.Errorf("the stored layers lack an added host: %v", run.Enforcement)
	}
	for i := range count {
		if !allowsConnection(t, s.live.rules.Load(), fmt.Sprintf("h%d.test:443", i)) {
			t.Errorf("rule %d is not in force", i)
		}
	}
}

func TestEgressNamesEveryWayOut(t *testing.T) {
	const nine = "network: {allow: [1.test, 2.test, 3.test, 4.test, 5.test, 6.test, 7.test, 8.test, 9.test]}"
	for name, c := range map[string]struct {
		policy, added, want string
		audit               bool
		forwarded           []uint16
	}{
		"nothing":             {policy: "{}", want: "source code can go nowhere"},
		"a denied host":       {policy: "network: {allow: [a.test], deny: [a.test]}", want: "source code can go nowhere"},
		"a half-denied host":  {policy: "network: {allow: [a.test], deny: ['a.test:80']}", want: "the allowed hosts a.test"},
		"added to many":       {policy: nine, added: "late.test", want: "hosts late.test, 1.test"},
		"an engine's ports":   {policy: "{}", forwarded: []uint16{80, 80}, want: "whoever connects to the published ports 80"},
		"audit and host port": {policy: "network: {host_ports: [5432]}", audit: true, want: "under --audit, and to the allowed hosts host.postern.internal:5432"},
	} {
		s := begin(t, Options{Audit: c.audit}, c.policy)
		site := newFakeSite(t, nil)
		site.forwarded = c.forwarded
		must(t, s.Enforce(site))
		if c.added != "" {
			must(t, s.allowOne(c.added))
		}
		_, err := s.End(0, nil)
		must(t, err)
		if got := detailOf(t, s, "egress"); !strings.Contains(got, c.want) || strings.Contains(got, "80, 80") {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
