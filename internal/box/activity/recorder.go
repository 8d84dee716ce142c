// Package activity records what runs in one box, and which hidden paths and credential
// files it goes for. All of it is evidence for a reviewer, and decides nothing.
//
// Programs are seen through a seccomp listener (programs.go), and files through a FUSE
// file system that holds nothing (files.go). Both are answered by the supervisor.
package activity

import (
	"os"
	"sync"

	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/sys/secrettext"
)

// Record is where the lines go. A *record.Writer is one.
type Record interface {
	Note(record.Activity)
	NewProgramID() uint64
}

// Config describes the recorder of one box.
type Config struct {
	Record Record
	// Programs asks for the programs that run, besides the attempts on files.
	Programs bool
	// Env is the box's environment. The values that look secret are kept out of arguments.
	Env []string
	// Home is the box's home, as a real path.
	Home string
	// Warn tells the user of something that the recorder costs the task.
	Warn func(format string, args ...any)
	// Seen gets each program before it runs. It may be nil.
	Seen func(program record.Activity)
}

// Recorder serves one box until that is gone.
type Recorder struct {
	Config
	// tool names the tool whose box it is, and caller is the program that called that. The task's own box has neither.
	tool    string
	caller  uint64
	secrets []string
	// listenerWarning is given once.
	listenerWarning sync.Once

	mu sync.Mutex
	// box is the box's own /proc, once it has one.
	box     procDir
	running runningPrograms
	repeats map[command]*repeat
}

// New returns a recorder for box.Config.
func New(config Config) *Recorder {
	return &Recorder{Config: config, secrets: secrettext.InEnvironment(config.Env), repeats: make(map[command]*repeat)}
}

// UseProc gives the recorder the box's own /proc, which stays the caller's. Until then, it records nothing.
func (r *Recorder) UseProc(proc *os.File) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.box = procDir{proc}
}

// ProgramOf returns the ID of the program that a process runs, by its pid in the box, or 0.
func (r *Recorder) ProgramOf(pid int) uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.running.nearest(r.box, pid)
}

// ForTool returns the recorder for the box of a tool that a process of this box has called with
// an environment. It takes that process's pid as the supervisor sees it.
func (r *Recorder) ForTool(tool string, hostPID int, env []string) *Recorder {
	config := r.Config
	config.Env = env
	own := New(config)
	own.tool = tool
	own.secrets = append(own.secrets, r.secrets...)
	if host, err := os.Open("/proc"); err == nil {
		defer host.Close()
		own.caller = r.ProgramOf(procDir{host}.pidInBox(hostPID, depthFromHost))
	}
	return own
}

// runningPrograms knows which program each process started last, by the process's pid in the box.
type runningPrograms struct {
	byPID map[int]runningProgram
	// survivors is how many were left when those that had ended were last removed.
	survivors int
}

type runningProgram struct {
	// birth tells the process from a later one with its pid.
	birth string
	id    uint64
}

func (p *runningPrograms) set(box procDir, pid int, id uint64) {
	const slack = 4096
	if p.byPID == nil {
		p.byPID = make(map[int]runningProgram)
	}
	if len(p.byPID) >= 2*p.survivors+slack {
		for known, program := range p.byPID {
			if box.stat(known).birth != program.birth {
				delete(p.byPID, known)
			}
		}
		p.survivors = len(p.byPID)
	}
	p.byPID[pid] = runningProgram{birth: box.stat(pid).birth, id: id}
}

// nearest returns the program of a process, or 0. One that has only forked runs that of an ancestor.
func (p *runningPrograms) nearest(box procDir, pid int) uint64 {
	const maxForks, initPID = 64, 1
	for forks := 0; len(p.byPID) > 0 && pid > initPID && forks < maxForks; forks++ {
		stat := box.stat(pid)
		if program, isKnown := p.byPID[pid]; isKnown && program.birth == stat.birth {
			return program.id
		}
		pid = stat.parent
	}
	return 0
}
