package report

import (
	"errors"
	"iter"
	"path"
	"strings"
	"time"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/sys/safetext"
)

// The story is the tree of a run's programs, in which each has its attempts on files and hosts, in order.

// weight says how much a step matters to a reviewer. Each weight has its own bounds, so a flood crowds out nothing heavier.
type weight int

const (
	suspect  weight = iota // an attempt on a credential file
	unwanted               // a refusal, or an attempt on a hidden path or a folder of credentials
	ordinary               // a program, a connection, or a file that its program always looks for
	weights
)

const (
	// maxStoryPrograms is more than the record's size cap lets a run have.
	maxStoryPrograms = 250_000
	// maxSteps bounds the attempts of one weight, and maxStepsEach those of one program that are not ordinary.
	maxSteps     = 20_000
	maxStepsEach = 100
	// maxDepth bounds the nesting. A deeper program stands beside its parent.
	maxDepth = 12
	// maxLaterCommands bounds what one row tells of a process that goes on as another program.
	maxLaterCommands = 3
	maxCommand       = 240
)

// step is a program or an attempt.
type step struct {
	parent *step
	depth  int
	first  time.Time
	count  uint64
	weight weight
	// turn is how many steps of this weight its parent had before it.
	turn int
	// isEventful is set for an attempt, a tool, and each program that led to one.
	isEventful bool

	// One of these is set.
	program *storyProgram
	attempt *storyAttempt
}

type storyProgram struct {
	id, lastID uint64
	pid        int
	tool, dir  string
	// commands has the program's own, and then those that its process went on as. It is nil if only exe is known.
	commands []string
	exe      string
	// name is what the program calls itself, without a folder.
	name               string
	isOrphan, isDeeper bool
	steps              []*step
	stepsOfWeight      [weights]int
}

// storyAttempt is what the repeats of an attempt share.
type storyAttempt struct {
	by *step
	// path and target are set for a file, and network otherwise.
	path    string
	target  record.Target
	network event.Event
	// chapter keeps a connection that came after something unwanted apart from those before.
	chapter int
}

// process stands for a program that has no line of its own.
type process struct {
	tool string
	event.Process
}

type story struct {
	root      *step
	all       []*step // in the order of time
	programs  map[uint64]*step
	processes map[process]*step
	attempts  map[storyAttempt]*step
	kept      [weights]int

	// These counts are exact, whatever has found no room.
	programCount, fileCount uint64
	suspectCount            uint64
	overflowed, unreadable  uint64
	failure                 error
}

func newStory() *story {
	return &story{
		root:      &step{program: new(storyProgram)},
		programs:  make(map[uint64]*step),
		processes: make(map[process]*step),
		attempts:  make(map[storyAttempt]*step),
	}
}

// readActivity returns a function that adds the lines up to a time, so that the events can be put between them.
// The caller must call finish, which adds the rest.
func (s *story) readActivity(rec record.Record) (catchUp func(time.Time), finish func()) {
	next, stop := iter.Pull(s.activityOf(rec))
	waiting, hasMore := next()
	addWhile := func(isDue func() bool) {
		for hasMore && isDue() {
			s.addActivity(waiting)
			waiting, hasMore = next()
		}
	}
	catchUp = func(until time.Time) { addWhile(func() bool { return !waiting.Time.After(until) }) }
	finish = func() {
		addWhile(func() bool { return true })
		stop()
	}
	return catchUp, finish
}

func (s *story) activityOf(rec record.Record) iter.Seq[record.Activity] {
	return func(yield func(record.Activity) bool) {
		if !rec.HasActivity() {
			return
		}
		for a, err := range record.Activities(rec.Dir) {
			if _, badLine := errors.AsType[*record.LineError](err); badLine {
				s.unreadable++
			} else if err != nil {
				s.failure = err
			} else if !yield(a) {
				return
			}
		}
	}
}

func (s *story) addActivity(a record.Activity) {
	if a.Kind == record.ExecActivity {
		s.programCount += a.Count
	} else {
		s.fileCount += a.Count
	}
	if a.IsSuspect() {
		s.suspectCount += a.Count
	}
	switch {
	case a.Overflow:
		s.overflowed += a.Count
	case a.Kind == record.ExecActivity:
		s.addProgram(a)
	default:
		a.Process.Program = a.Parent
		s.addAttempt(process{a.Tool, a.Process}, storyAttempt{path: a.Path, target: a.Target}, weightOfFile(a), a.Time, a.Count)
	}
}

func weightOfFile(a record.Activity) weight {
	switch {
	case a.IsSuspect():
		return suspect
	case a.Expected:
		return ordinary
	}
	return unwanted
}

func (s *story) addProgram(a record.Activity) {
	if known := s.programs[a.ID]; known != nil {
		if known.program.id == a.ID {
			known.count += a.Count
		}
		return
	}
	if len(s.programs) >= maxStoryPrograms {
		return
	}
	command, name := a.Process.Exe, a.Process.Exe
	if len(a.Args) > 0 {
		command = safetext.Clip(safetext.Command(a.Args), maxCommand)
		name = safetext.Clip(a.Args[0], maxCommand)
	}
	parent := s.programs[a.Parent]
	if parent != nil && parent.program.goesOnAs(a) {
		parent.program.become(a, command)
		parent.markIfEventful()
		s.programs[a.ID] = parent
		return
	}
	program := &storyProgram{
		id: a.ID, lastID: a.ID, pid: a.Process.PID, tool: a.Tool, dir: a.Dir,
		commands: []string{command}, exe: a.Process.Exe, name: path.Base(name), isOrphan: a.Orphan,
	}
	if parent == nil {
		parent = s.root
	} else if parent.depth >= maxDepth {
		parent = parent.parent
		program.isDeeper = true
	}
	s.programs[a.ID] = s.add(parent, &step{first: a.Time, count: a.Count, weight: ordinary, program: program})
}

// goesOnAs reports whether a program has done nothing but become the next, as a script's `env` or a tool's shim does.
func (p *storyProgram) goesOnAs(next record.Activity) bool {
	isSameProcess := next.Tool == p.tool && next.Process.PID == p.pid && p.pid != 0
	isCallOfTool := next.Tool != "" && p.tool == ""
	isUntouched := len(p.steps) == 0 && len(p.commands) <= maxLaterCommands && next.Parent == p.lastID && next.Dir == p.dir
	return isUntouched && (isSameProcess || isCallOfTool)
}

func (p *storyProgram) become(next record.Activity, command string) {
	p.lastID = next.ID
	p.tool = next.Tool
	p.pid = next.Process.PID
	// An interpreter, or a path in the place of a name, only puts more in front.
	if !strings.HasSuffix(command, p.commands[len(p.commands)-1]) {
		p.commands = append(p.commands, command)
	}
}

func (s *story) addEvent(e event.Event) {
	isUnwanted := e.Verdict == event.Deny || e.Verdict == event.Audit
	if e.Count == 0 || e.Overflow || e.Proto == event.DNS && !isUnwanted {
		return
	}
	by := process{e.Tool, e.Process}
	if isUnwanted {
		s.addAttempt(by, storyAttempt{network: refusalOf(e)}, unwanted, e.Time, e.Count)
		return
	}
	if e.Process.Program == 0 { // it would tell no more than the table of destinations
		return
	}
	connection := event.Event{Verdict: e.Verdict, Host: e.Destination(), Model: e.Model, Credential: e.Credential}
	s.addAttempt(by, storyAttempt{network: connection, chapter: s.kept[suspect] + s.kept[unwanted]}, ordinary, e.Time, e.Count)
}

func (s *story) addAttempt(by process, attempt storyAttempt, w weight, at time.Time, count uint64) {
	hasRoom := s.kept[w] < maxSteps
	attempt.by = s.programOf(by)
	if attempt.by == nil && hasRoom {
		attempt.by = s.add(s.root, &step{first: at, count: 1, weight: ordinary, program: &storyProgram{exe: by.Exe, tool: by.tool}})
		s.processes[by] = attempt.by
	}
	if known := s.attempts[attempt]; known != nil {
		known.count += count
	} else if hasRoom && (w == ordinary || attempt.by.program.stepsOfWeight[w] < maxStepsEach) {
		s.kept[w]++
		s.attempts[attempt] = s.add(attempt.by, &step{first: at, count: count, weight: w, attempt: &attempt})
	}
}

func (s *story) programOf(by process) *step {
	if known := s.programs[by.Program]; known != nil {
		return known
	}
	return s.processes[by]
}

func (s *story) add(parent, child *step) *step {
	child.parent = parent
	child.depth = parent.depth + 1
	child.turn = parent.program.stepsOfWeight[child.weight]
	parent.program.stepsOfWeight[child.weight]++
	parent.program.steps = append(parent.program.steps, child)
	s.all = append(s.all, child)
	child.markIfEventful()
	return child
}

func (s *step) markIfEventful() {
	if s.attempt == nil && s.program.tool == s.parent.program.tool {
		return
	}
	for on := s; on != nil; on = on.parent {
		on.isEventful = true
	}
}
