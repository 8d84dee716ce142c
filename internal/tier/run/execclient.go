package run

import (
	"context"
	"fmt"
	"os"

	"github.com/postern/postern/internal/box/boxinit"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/session/control"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/wire"
	"github.com/postern/postern/internal/tier/attend"
)

// Exec runs a command in a live run's box, on this process's standard streams. With no command, it runs
// the task's shell. The command starts in folder if that lies in the run's workspace, and else in the workspace.
func Exec(rec record.Record, command []string, folder string) (attend.Outcome, error) {
	if rec.Mode != record.ModeRun {
		return attend.Outcome{}, cure.With(fmt.Errorf("run %s is `postern %s` for a container, and has no box", rec.ID, rec.Mode),
			"Use the engine's own command, such as `docker exec`; the container's network stays under Postern")
	}
	if _, suspended := control.FindSuspended(rec.ID); suspended {
		return attend.Outcome{}, cure.With(fmt.Errorf("run %s is suspended, so its box has no network and takes no process", rec.ID),
			"Continue it with `fg` or `bg` in its terminal")
	}
	socket, err := control.Exec.Open(rec.ID, struct{}{})
	if err != nil {
		return attend.Outcome{}, err
	}
	process := boxinit.Converse(socket, func(error) (boxinit.Report, error) {
		return boxinit.Report{}, fmt.Errorf("run %s has gone, and every process of its box with it", rec.ID)
	})
	defer process.Close()
	if _, _, err := wire.New[struct{}, struct{}](socket).Receive(); err != nil { // see awaitTask
		return attend.Outcome{}, fmt.Errorf("run %s ended before its task had started", rec.ID)
	}
	task := boxinit.Task{Command: wire.Convert[wire.Text](command), Dir: wire.Text(folder)}
	for _, name := range terminalVariables {
		task.Env = withVariable(task.Env, name, wire.Text(os.Getenv(name)))
	}
	client := attend.Client{Signals: attend.CatchSignals(), Stderr: os.Stderr}
	attend.CatchJobControl(client.Signals)
	return client.Attend(context.Background(), process, task)
}
