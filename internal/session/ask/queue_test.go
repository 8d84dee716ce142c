package ask

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/session/control"
	"github.com/postern/postern/ruleset"
)

// rig is a Queue with a live policy of its own, under a clock that the test moves.
type rig struct {
	*Queue
	t *testing.T

	guard   sync.Mutex
	allowed map[string][]ruleset.Rule // by tool
	answers []string
	events  []string
}

func withRig(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, allowed: make(map[string][]ruleset.Rule)}
		r.Queue = NewQueue(Config{
			Timeout:  time.Minute,
			Rules:    r.rules,
			Allow:    r.allow,
			Record:   func(q record.AnsweredQuestion) { r.note(&r.answers, q.Tool, q.Destination(), string(q.Answer)) },
			Announce: func(ctx context.Context, _ Question) { <-ctx.Done() },
		})
		defer r.Close()
		test(t, r)
	})
}

func (r *rig) note(list *[]string, words ...string) {
	r.guard.Lock()
	defer r.guard.Unlock()
	*list = append(*list, strings.TrimSpace(strings.Join(words, " ")))
}

func (r *rig) want(list *[]string, want ...string) {
	r.t.Helper()
	synctest.Wait()
	r.guard.Lock()
	defer r.guard.Unlock()
	if !slices.Equal(*list, want) {
		r.t.Errorf("got %q, want %q", *list, want)
	}
}

func (r *rig) rules(tool string) *ruleset.Set {
	r.guard.Lock()
	defer r.guard.Unlock()
	rules, _ := ruleset.New(ruleset.Config{Allow: r.allowed[tool]})
	return rules
}

func (r *rig) allow(_ context.Context, change control.Change) error {
	if change.Allow[0] == "conflict.test" {
		return errors.New("a conflict")
	}
	pattern, _ := ruleset.ParsePattern(change.Allow[0])
	r.guard.Lock()
	r.allowed[change.Tool] = append(r.allowed[change.Tool], ruleset.Rule{Pattern: pattern})
	r.guard.Unlock()
	r.Settle(change)
	return nil
}

// box takes a chain of tools with spaces between them.
func (r *rig) box(tools string) Box {
	box := Box{Tools: strings.Fields(tools)}
	box.Rules = func() *ruleset.Set { return r.rules(box.Tool()) }
	box.Events = event.SinkFunc(func(e event.Event) { r.note(&r.events, string(e.Verdict), e.Host) })
	return box
}

// connect starts a waiter, and returns where its detail will come.
func (r *rig) connect(ctx context.Context, tool, host string, port uint16) chan string {
	detail := make(chan string, 1)
	go func() { detail <- r.Hold(ctx, r.box(tool), event.Event{Host: host, Port: port}) }()
	synctest.Wait()
	return detail
}

func (r *rig) answer(id uint64, answer record.Answer) {
	r.t.Helper()
	if err := r.Answer(r.t.Context(), Reply{ID: id, Answer: answer}); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) wantDetail(detail chan string, want string) {
	r.t.Helper()
	synctest.Wait()
	got := "still waiting"
	if len(detail) > 0 {
		got = <-detail
	}
	if got != want {
		r.t.Errorf("the detail is %q, want %q", got, want)
	}
}

func TestWaitersShareAQuestionButToolsDoNot(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		first := r.connect(t.Context(), "", "a.test", 443)
		second := r.connect(t.Context(), "", "a.test", 443)
		plain := r.connect(t.Context(), "", "a.test", 80)
		ssh := r.connect(t.Context(), "", "a.test", 22)
		tool := r.connect(t.Context(), "install", "a.test", 443)
		var open []string
		for _, q := range r.List() {
			open = append(open, fmt.Sprint(q.Rule, " ", q.Waiting))
		}
		r.want(&open, "a.test 2", "a.test 1", "a.test:22 1", "a.test 1")

		r.answer(1, record.AnswerRun)
		for _, released := range []chan string{first, second, plain} {
			r.wantDetail(released, "")
		}
		r.wantDetail(ssh, "still waiting")
		r.wantDetail(tool, "still waiting")
		r.answer(4, record.AnswerAlways)
		r.Close()
		r.want(&r.answers, "a.test:443 run", "a.test:80 run", "install a.test:443 always", "a.test:22 ended")
	})
}

func TestEachToolOfAChainThatLacksTheRuleIsAskedAbout(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		_ = r.allow(t.Context(), control.Change{Allow: []string{"a.test"}, Tool: "middle"})
		r.lookUp("outer middle inner", "a.test")
		waiter := r.connect(t.Context(), "outer middle inner", "a.test", 443)
		r.answer(1, record.AnswerRun)
		r.wantDetail(waiter, "still waiting")
		r.answer(2, record.AnswerRun)
		r.wantDetail(waiter, "")

		refused := r.connect(t.Context(), "outer inner", "b.test", 443)
		r.answer(3, record.AnswerNo)
		r.wantDetail(refused, "the user said no")
		r.Close()
		r.want(&r.answers, "outer a.test:443 run", "inner a.test:443 run", "outer b.test:443 no")
		r.want(&r.events)
	})
}

func TestAYesNamesThePortIfTheOtherHasARule(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		_ = r.allow(t.Context(), control.Change{Allow: []string{"a.test:443"}})
		r.wantDetail(r.connect(t.Context(), "", "a.test", 443), "")
		r.connect(t.Context(), "", "a.test", 80)
		r.connect(t.Context(), "install", "a.test", 443)
		r.connect(t.Context(), "", "b.test", 80)
		var scopes []string
		for _, q := range r.List() {
			scopes = append(scopes, q.Scope())
		}
		r.want(&scopes, "a.test:80", "a.test:443, for the tool install and for the run too", "b.test on ports 80 and 443")
	})
}

func TestANoLastsAndATimeoutFades(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		const no, late = "the user said no", "the user did not answer within 1m0s"
		denied := r.connect(t.Context(), "", "no.test", 443)
		ignored := r.connect(t.Context(), "", "late.test", 443)
		r.answer(1, record.AnswerNo)
		time.Sleep(time.Minute)
		r.wantDetail(denied, no)
		r.wantDetail(ignored, late)
		r.wantDetail(r.connect(t.Context(), "", "late.test", 443), late)
		time.Sleep(timeoutMemory)
		r.wantDetail(r.connect(t.Context(), "", "no.test", 443), no)
		r.wantDetail(r.connect(t.Context(), "", "late.test", 443), "still waiting")
		r.want(&r.answers, "no.test:443 no", "late.test:443 timeout")
	})
}

func TestAQuestionOutlastsItsProgram(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		ctx, leave := context.WithCancel(t.Context())
		impatient := r.connect(ctx, "", "a.test", 443)
		leave()
		r.wantDetail(impatient, "the program stopped waiting for the user's answer")
		if open := r.List(); len(open) != 1 || open[0].Waiting != 0 {
			t.Errorf("open: %+v", open)
		}
		retry := r.connect(t.Context(), "", "a.test", 443)
		r.answer(1, record.AnswerRun)
		r.wantDetail(retry, "")
	})
}

func TestBadAnswersChangeNothing(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		waiter := r.connect(t.Context(), "", "conflict.test", 443)
		for reply, want := range map[Reply]string{
			{ID: 1, Answer: record.AnswerRun}:     "a conflict",
			{ID: 1, Answer: record.AnswerTimeout}: "is no answer",
			{ID: 1}:                               "is no answer",
			{ID: 2, Answer: record.AnswerRun}:     "no longer open",
		} {
			if err := r.Answer(t.Context(), reply); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%+v gave %v, want %q", reply, err, want)
			}
		}
		r.wantDetail(waiter, "still waiting")
	})
}

func TestQuestionsAndWaitersAreBounded(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		next := 0
		fresh := func() chan string {
			next++
			return r.connect(t.Context(), "", fmt.Sprintf("n%d.test", next), 443)
		}
		fillAndDeny := func() {
			for range maxOpen {
				r.wantDetail(fresh(), "still waiting")
			}
			for _, q := range r.List() {
				r.answer(q.ID, record.AnswerNo)
			}
		}
		for range maxOpen {
			fresh()
		}
		r.wantDetail(fresh(), "the user was not asked, because 10 questions are open")
		for range maxWaiting - 1 {
			r.connect(t.Context(), "", "n1.test", 443)
		}
		r.wantDetail(r.connect(t.Context(), "", "n1.test", 443), "128 connections wait for the user's answer already")

		time.Sleep(time.Minute + time.Second)
		fillAndDeny()
		fillAndDeny()
		r.wantDetail(fresh(), "the user was not asked, because the last minute had 20 questions")
		for range maxPerRun/maxOpen - 3 {
			time.Sleep(time.Minute)
			fillAndDeny()
		}
		time.Sleep(time.Hour)
		r.wantDetail(fresh(), "the user was not asked, because the run has had its 500 questions")
	})
}

func (r *rig) lookUp(tool, host string) {
	r.Lookups(r.box(tool)).Emit(event.Event{Verdict: event.Deny, Proto: event.DNS, Host: host})
}

func TestALookupIsRecordedUnlessAQuestionStandsForIt(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		for _, host := range []string{"only.test", "used.test", "_https._tcp.used.test", "since.test"} {
			r.lookUp("", host)
		}
		r.lookUp("install", "used.test")
		r.connect(t.Context(), "", "used.test", 443)
		r.lookUp("", "used.test") // as the AAAA lookup of a client that did not wait for it
		_ = r.allow(t.Context(), control.Change{Allow: []string{"since.test"}})
		r.want(&r.events)
		time.Sleep(lookupGrace)
		r.want(&r.events, "deny only.test", "allow since.test", "deny used.test")

		time.Sleep(lookupGrace)
		r.lookUp("", "used.test")
		r.Close()
		r.want(&r.events, "deny only.test", "allow since.test", "deny used.test", "deny used.test")
	})
}

func TestAFloodOfLookupsLosesNone(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		const count = 3 * maxHeldLookups
		for i := range count {
			r.lookUp("", fmt.Sprintf("n%d.test", i))
		}
		if len(r.lookups.held) != maxHeldLookups {
			t.Errorf("%d lookups are held", len(r.lookups.held))
		}
		r.Close()
		if len(r.events) != count {
			t.Errorf("%d of %d lookups were recorded", len(r.events), count)
		}
	})
}

func TestAProgramThatAGuestNamesIsMarked(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.config.InGuest = true
		go r.Hold(t.Context(), r.box(""), event.Event{Host: "one.test", Port: 443, Process: event.Process{PID: 7, Exe: "/bin/curl"}})
		synctest.Wait()
		r.connect(t.Context(), "", "two.test", 443)
		open := r.List()
		if open[0].Who() != "what the guest calls /bin/curl (pid 7)" || open[1].Who() != "a program" {
			t.Errorf("the questions name %q and %q", open[0].Who(), open[1].Who())
		}
	})
}
