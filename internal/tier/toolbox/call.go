package toolbox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/box"
	"github.com/postern/postern/internal/box/boxinit"
	"github.com/postern/postern/internal/box/layout"
	"github.com/postern/postern/internal/gateway"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/session"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/safetext"
	"github.com/postern/postern/internal/sys/wire"
	"github.com/postern/postern/internal/tier/attend"
	"github.com/postern/postern/internal/tier/shim"
)

// call is one start of a tool, from the shim's connection to the removal of the box.
type call struct {
	*Toolbox
	from   *caller
	socket boundedSocket
	shim   *wire.Conn[shim.Answer, shim.Call]

	asked  shim.Call
	tool   *tool
	grant  session.Grant
	number uint64
	// own is the tool's box, which is a caller in its turn.
	own *caller
	// borrowing is own's layout as it is built.
	borrowing *layout.Layout
	// named are the paths that the call's program, folder and arguments stand for.
	named map[string]bool
	// unfollowed has the target of each of those that is a link.
	unfollowed map[string]string
	// hidden are the paths that were hidden for this call alone.
	hidden []string
	// expected are the paths of the caller's home that the call names, and that do not exist yet.
	expected []string
}

func (c *call) serve(ctx context.Context) {
	if err := c.receive(); err != nil {
		c.refuse(err)
		return
	}
	ctx, end := context.WithCancel(ctx)
	defer c.cleanUp()
	defer end()
	if err := c.build(ctx); err != nil {
		c.refuse(err)
		return
	}
	defer c.running.add(c.own)()
	built := c.own.box
	network := gateway.Network{Sockets: gateway.SocketsOf(built.Network), Proc: built.Proc, Programs: built.ProgramOf, Hostname: box.Hostname}
	network.NamesAllowed = built.RecordsPrograms()
	// What is left is the gateway's own failure, after which the record may lack something.
	c.ledger.fail(c.served.Serve(ctx, c.grant, network, func(ctx context.Context) error {
		c.attend(ctx)
		return nil
	}))
}

func (c *call) receive() (err error) {
	var files []*os.File
	c.asked, files, err = c.shim.Receive()
	wire.CloseAll(files)
	if err != nil {
		return err
	}
	c.tool = c.tools[c.asked.Tool]
	if c.tool == nil || slices.Contains(c.from.chain, c.asked.Tool) || len(c.asked.Command) == 0 {
		return errors.New("the call names no command, or no tool that this box can start")
	}
	c.number = c.started.Add(1)
	c.own = &caller{chain: append(slices.Clone(c.from.chain), c.tool.Name), variables: c.tool.variables}
	c.grant, err = c.served.Grant(c.own.chain...)
	if err == nil {
		c.own.placeholders = c.grant.Inspection.Placeholders()
	}
	return err
}

// build returns when the box has every layer, and takes calls of its own.
func (c *call) build(ctx context.Context) (err error) {
	spawned := make(chan error)
	go func() {
		var err error
		c.own.box, err = c.spare.take()
		spawned <- err
	}()
	config, err := c.configure()
	if config.Lender != nil {
		defer config.Lender.Close()
	}
	if err := errors.Join(err, <-spawned); err != nil {
		return err
	}
	built := c.own.box
	if err := built.Build(config); err != nil {
		return err
	}
	go discardLapses(built)
	c.spare.refill()
	observation, err := built.Observe()
	if err != nil {
		return err
	}
	if _, err := built.Layers(observation); err != nil {
		return err
	}
	if c.tool.Localhost == policy.LocalhostShared {
		shared, err := c.from.join(c.served.NewLocalhost())
		if err == nil {
			_, err = c.own.join(shared)
		}
		if err != nil {
			return err
		}
	}
	return c.listen(ctx, c.own)
}

func (c *call) configure() (config box.Config, err error) {
	run := c.site.Config
	config = box.Config{Bwrap: run.Bwrap, Room: run.Room, Cgroup: run.Cgroup}
	config.Recorder = c.from.box.RecorderForTool(c.tool.Name, c.socket.UnixConn, wire.Convert[string](c.asked.Env))
	if err := c.layOut(); err != nil {
		return config, err
	}
	config.Layout = c.borrowing
	config.Throwaway, err = c.makeHome()
	if err != nil {
		return config, err
	}
	config.Lender, err = c.from.box.LendMounts()
	return config, err
}

// discardLapses keeps the helper from waiting. The run's own helper reports the same paths.
func discardLapses(built *box.Box) {
	for {
		if _, err := built.NextLapse(); err != nil {
			return
		}
	}
}

// attend starts the program, and stays with it and with the shim until it has ended.
func (c *call) attend(ctx context.Context) {
	c.noteUnfollowed()
	task, err := c.task()
	if err != nil {
		c.refuse(err)
		return
	}
	_ = c.shim.Send(shim.Answer{Ready: true}) // Accept notices a lost shim
	remote, err := attend.Accept(c.socket)
	if err != nil {
		return
	}
	stopKilling := context.AfterFunc(ctx, func() { c.own.box.Signal(unix.SIGKILL) })
	defer stopKilling()
	status, err := c.runProgram(remote, task)
	if err != nil {
		remote.Finish(session.StatusFailed, err)
		return
	}
	c.warnOfNewSockets()
	remote.Finish(status, errors.Join(c.explainLeft(remote.Left()), c.explainFailure(status), c.handBack()))
}

// explainLeft returns nil if the tool has left no program running.
func (c *call) explainLeft(programs []string) error {
	if len(programs) == 0 {
		return nil
	}
	return cure.With(fmt.Errorf("the tool %s left %s running, which ended with the call", c.tool.Name, listSome(programs)),
		"To keep a server, run it in the foreground, and put the whole call in the background")
}

func (c *call) runProgram(remote *attend.Caller, task boxinit.Task) (int, error) {
	if slices.ContainsFunc(remote.Inherited, isFolder) {
		return 0, cure.With(errors.New("one of the tool's descriptors is a folder, through which it could reach its caller's files"),
			"Redirect it from a file or a pipe")
	}
	process, err := c.own.box.MainProcess()
	if err != nil {
		return 0, err
	}
	defer process.Close()
	task.Umask = remote.Asked.Umask
	task.Allowance = remote.Asked.Allowance
	if err := remote.Start(process, task); err != nil {
		return 0, err
	}
	return remote.Wait(unix.SIGKILL)
}

func isFolder(file *os.File) bool {
	raw, err := file.SyscallConn()
	if err != nil {
		return true
	}
	var info unix.Statx_t
	// The kernel knows the type, and must not ask the supervisor about a file in git's folder.
	const flags = unix.AT_EMPTY_PATH | unix.AT_STATX_DONT_SYNC
	closed := raw.Control(func(fd uintptr) { err = unix.Statx(int(fd), "", flags, unix.STATX_TYPE, &info) })
	return closed != nil || err != nil || info.Mode&unix.S_IFMT == unix.S_IFDIR
}

func (c *call) task() (boxinit.Task, error) {
	if !c.has(string(c.asked.Dir)) {
		return boxinit.Task{}, cure.With(fmt.Errorf("its box does not have the current folder, %s", c.asked.Dir),
			"Start it in the workspace or in /tmp, or grant the folder in the tool's `filesystem`")
	}
	task := boxinit.Task{Command: c.asked.Command, Dir: c.asked.Dir, Env: envOf(c.variables()), WindsDown: true}
	files := c.own.layout.HomeFiles
	for _, path := range slices.Sorted(maps.Keys(files)) {
		task.Files = append(task.Files, boxinit.File{Path: wire.Text(path), Content: files[path]})
	}
	return task, nil
}

// has reports whether the tool's box has something at a real path.
func (c *call) has(path string) bool {
	exists, _ := c.findAnywhere(c.own.files, path)
	return exists
}

// cleanUp runs once the call's context has ended.
func (c *call) cleanUp() {
	c.own.close()
	if c.own.box != nil {
		c.own.box.Close()
	}
	if c.own.disk != nil {
		c.clearHome()
	}
}

// note prints a line on the caller's stderr, once in a run.
func (c *call) note(text string) {
	if c.run.Session.Console.IsQuiet() {
		return
	}
	text = c.ledger.note(text)
	if text != "" {
		_ = c.shim.Send(shim.Answer{Note: safetext.Escape(text)}) // the next read notices a lost shim
	}
}

func (c *call) refuse(err error) {
	lines := strings.Split(cure.Explain(err), "\n")
	for i, line := range lines {
		lines[i] = safetext.Escape(line)
	}
	_ = c.shim.Send(shim.Answer{Error: strings.Join(lines, "\n")}) // the shim may have gone
}
