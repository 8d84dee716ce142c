package watch

import (
	"cmp"
	"context"
	"errors"
	"io"
	"path/filepath"
	"time"

	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/session/ask"
	"github.com/postern/postern/internal/session/control"
	"github.com/postern/postern/internal/sys/hostpath"
)

const (
	// linger is how long a run stays in view after its end, so that a short one can be read.
	linger = time.Minute
	// silence is longer than the moments at its start and end in which a live run does not listen.
	silence = 3 * time.Second
	// maxEventsAtOnce lets a follower report while it works through a flood.
	maxEventsAtOnce = 20_000
)

// snapshot is a run at one moment. Its follower changes nothing in it afterwards.
type snapshot struct {
	record.Record
	// answered is when the run last answered on its control channel. A suspended run does not.
	answered time.Time
	// stays keeps the run in view after its end, and gone takes it out.
	stays, gone bool
	// problem says why the snapshot may lack something.
	problem   error
	questions []ask.Question
	budgets   []control.Budget
	activity
}

func (s snapshot) isLive() bool { return s.State == record.Running }

// discover starts a follower for each run that is live, and for each that starts later.
func discover(ctx context.Context, source Source, to chan<- snapshot) error {
	seen := make(map[string]bool)
	for _, dir := range source.Dirs {
		if !seen[dir] {
			go follow(ctx, dir, true, to)
		}
		seen[dir] = true
	}
	if source.Runs == "" {
		<-ctx.Done()
		return nil
	}
	for isFirst := true; ; isFirst = false {
		dirs, err := record.List(source.Runs)
		if err != nil {
			return err
		}
		for _, dir := range dirs {
			if !seen[dir] && (!isFirst || mayBeLive(dir)) {
				go follow(ctx, dir, false, to)
			}
			seen[dir] = true
		}
		if !pause(ctx, 2*refresh) {
			return nil
		}
	}
}

// mayBeLive is also true for a folder without run.json, which belongs to a run that is just starting.
func mayBeLive(dir string) bool {
	return record.IsLive(dir) || !hostpath.Exists(filepath.Join(dir, record.RunFile))
}

// follow reports on one run until it ends. Unless it stays, it then leaves the view after a while.
func follow(ctx context.Context, dir string, stays bool, to chan<- snapshot) {
	f := follower{dir: dir, answered: time.Now()}
	for started := time.Now(); !hostpath.Exists(filepath.Join(dir, record.RunFile)); {
		if time.Since(started) > linger || !pause(ctx, refresh) {
			return
		}
	}
	for {
		s, isBehind := f.read()
		s.stays = stays
		if !send(ctx, to, s) {
			return
		}
		if isBehind {
			continue
		}
		if !s.isLive() {
			break
		}
		if !pause(ctx, refresh) {
			return
		}
	}
	if !stays && pause(ctx, linger) {
		send(ctx, to, snapshot{Record: record.Record{Dir: dir}, gone: true})
	}
}

type follower struct {
	dir      string
	offset   int64
	answered time.Time
	tally    tally
	budgets  []control.Budget
	// isBehind says that the record has more events than were read.
	isBehind bool
	// damage is the first line of the record that could not be read.
	damage error
}

// read looks at the run's state before its events, so the snapshot of an ended run has all of them.
func (f *follower) read() (s snapshot, isBehind bool) {
	rec, err := record.Open(f.dir)
	if err != nil {
		unread := record.Record{Dir: f.dir, State: record.Interrupted, Run: record.Run{ID: filepath.Base(f.dir)}}
		return snapshot{Record: unread, problem: err}, false
	}
	s.Record = rec
	f.isBehind, err = f.readEvents()
	s.problem = cmp.Or(err, f.damage)
	if s.isLive() {
		s.questions, err = f.askRun(rec.ID)
		if time.Since(f.answered) > silence {
			s.problem = cmp.Or(err, s.problem)
		}
	}
	s.answered = f.answered
	s.budgets = f.budgets
	s.activity = f.tally.report(rec.Run, time.Now())
	return s, f.isBehind
}

// askRun returns the open questions, and notes the budgets and the traffic. An older run has none of them to tell.
func (f *follower) askRun(id string) (questions []ask.Question, err error) {
	budgets, err := control.Budgets.Call(id, struct{}{})
	if err == nil {
		f.budgets = budgets
		questions, err = ask.List.Call(id, struct{}{})
	}
	if err == nil || errors.Is(err, control.ErrUnsupported) {
		err = f.readOpenTraffic(id)
	}
	if err != nil && !errors.Is(err, control.ErrOldRun) && !errors.Is(err, control.ErrUnsupported) {
		return nil, err
	}
	f.answered = time.Now()
	return questions, nil
}

// readOpenTraffic comes after readEvents, so that no byte is in both.
func (f *follower) readOpenTraffic(id string) error {
	open, err := control.OpenTraffic.Call(id, struct{}{})
	if err == nil && !f.isBehind {
		f.tally.addOpen(open, time.Now())
	}
	return err
}

func (f *follower) readEvents() (isBehind bool, err error) {
	events, err := record.OpenEvents(f.dir, f.offset)
	if err != nil {
		return false, err
	}
	defer events.Close()
	defer func() { f.offset = events.Offset() }()
	for range maxEventsAtOnce {
		e, err := events.Next()
		_, isBadLine := errors.AsType[*record.LineError](err)
		switch {
		case errors.Is(err, io.EOF):
			return false, nil
		case isBadLine:
			f.damage = cmp.Or(f.damage, err)
		case err != nil:
			return false, err
		default:
			f.tally.add(e)
		}
	}
	return true, nil
}
