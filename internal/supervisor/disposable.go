package supervisor

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/postern/postern/internal/box"
	"github.com/postern/postern/internal/git/ignore"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/record/notice"
	"github.com/postern/postern/internal/review/workspace"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/internal/sys/safetext"
	"github.com/postern/postern/internal/sys/wire"
)

// disposable keeps the task's writes away from the workspace.
type disposable struct{ *Session }

// prepareDisposable puts an overlay or a copy over the workspace and its git folder.
func (r *run) prepareDisposable() (*disposable, error) {
	method, err := workspace.ParseMethod(r.task.Disposable)
	if err != nil {
		return nil, err
	}
	if err := r.planDirectWrites(); err != nil {
		return nil, err
	}
	// Signals wait for the task, but a long copy must end at Ctrl-C.
	ctx, stop := signal.NotifyContext(context.Background(), slices.DeleteFunc([]os.Signal{unix.SIGINT, unix.SIGTERM, unix.SIGHUP}, signal.Ignored)...)
	defer stop()
	progress := &copyProgress{out: r.chatter(), last: time.Now(), inPlace: term.IsTerminal(int(os.Stderr.Fd()))}
	setup, err := workspace.Prepare(ctx, workspace.Spec{
		Method: method, Record: hostpath.Real(r.Record.Dir()), Workspace: r.Workspace, Progress: progress.update,
		Repository: ignore.Repository(r.git.Repository), GlobalIgnore: r.globalIgnore(), Hidden: r.hiddenPaths(),
	})
	progress.end()
	if err != nil {
		return nil, err
	}
	layer := record.Layer{Name: "workspace", Enforced: true, Detail: fmt.Sprintf("disposable (%s): writes go to the record, not to the checkout", setup.Method)}
	if setup.Method == workspace.Copy {
		done := fmt.Sprintf("copied %s", progress)
		if setup.NoOverlay != nil {
			done += fmt.Sprintf("; no overlay: %v", setup.NoOverlay)
		}
		layer.Detail += "; " + done
		fmt.Fprintln(r.chatter(), "postern:", safetext.Escape(done))
	}
	for _, m := range setup.Mounts {
		layer.Items = append(layer.Items, m.Target)
		r.config.Underlays = append(r.config.Underlays, box.Underlay{
			Source: wire.Text(m.Source), Target: wire.Text(m.Target), Type: m.Type, Flags: m.Flags, Data: wire.Text(m.Data),
		})
	}
	r.layers = append(r.layers, layer)
	if top := r.git.Repository.Top; top != "" && top != r.Workspace {
		// The workspace is now a file system of its own, where git would stop looking for the repository.
		variables := map[string]string{"GIT_DISCOVERY_ACROSS_FILESYSTEM": "1"}
		maps.Copy(variables, r.Policy.Environment.Set)
		r.Policy.Environment.Set = variables
	}
	return &disposable{r.Session}, r.Record.Update(func(run *record.Run) { run.Disposable = string(setup.Method) })
}

// planDirectWrites deals with the write grants outside the disposable folders, which stay real.
func (r *run) planDirectWrites() error {
	roots := []string{r.Workspace}
	if dir := r.git.Repository.CommonDir; dir != "" {
		roots = append(roots, dir)
	}
	for _, grant := range r.writable {
		if hostpath.WithinAny(grant, roots) {
			continue
		}
		if i := slices.IndexFunc(roots, func(root string) bool { return hostpath.Within(root, grant) }); i >= 0 {
			return cure.With(fmt.Errorf("the write grant %s holds %s, which --disposable must keep untouched", grant, roots[i]),
				"Grant a folder beside it, or start in %s", grant)
		}
		r.spec.Freeze = append(r.spec.Freeze, filepath.Join(grant, ".git"))
		r.layers = append(r.layers, record.Layer{Name: "write grant", Detail: grant + " is not disposable: writes there are real, and in no patch"})
	}
	return nil
}

func (r *run) hiddenPaths() []string {
	hidden := slices.Concat(r.spec.Hide, []string{r.Dirs.Cache})
	for i, path := range hidden {
		hidden[i] = hostpath.Real(path)
	}
	// What does not exist is not guarded, so the task may create it.
	return slices.DeleteFunc(hidden, func(path string) bool { return unix.Access(path, unix.F_OK) != nil })
}

// globalIgnore returns the user's ignore file: core.excludesFile, or else git's default.
func (r *run) globalIgnore() string {
	text, _ := hostpath.ReadFile(r.git.Offer[len(r.git.Offer)-1], 1<<20) // most users have none
	return string(text)
}

// finish runs when no process of the task is left, before the record is finished.
func (d *disposable) finish() error {
	summary, err := workspace.Collect(d.Record.Dir())
	if err != nil {
		return cure.With(fmt.Errorf("cannot write the patch: %w", err),
			"The task's files are kept; `postern diff %s` tries again", d.Ref())
	}
	for _, warning := range summary.Warnings() {
		fmt.Fprintln(d.Stderr, "postern: warning:", warning)
	}
	changed := notice.Count(summary.Files, "file") + " changed"
	if summary.Ignored.Count > 0 {
		changed += fmt.Sprintf(", and %d ignored", summary.Ignored.Count)
	}
	fmt.Fprintf(d.chatter(), "postern: %s; read `postern diff %s`, then `postern apply` or `postern discard`\n", changed, d.Ref())
	return nil
}

// copyProgress shows how far a copy has got: in place on a terminal, and now and then in a log.
type copyProgress struct {
	out            io.Writer
	inPlace, shown bool
	last           time.Time
	files, bytes   uint64
}

func (p *copyProgress) String() string {
	return notice.Count(p.files, "file") + ", " + workspace.Size(p.bytes)
}

func (p *copyProgress) update(size uint64) {
	p.files, p.bytes = p.files+1, p.bytes+size
	interval, format := 2*time.Second, "postern: copying: %s\n"
	if p.inPlace {
		interval, format = 100*time.Millisecond, "\rpostern: copying: %s\x1b[K"
	}
	if time.Since(p.last) >= interval {
		p.last, p.shown = time.Now(), true
		fmt.Fprintf(p.out, format, p)
	}
}

func (p *copyProgress) end() {
	if p.inPlace && p.shown {
		fmt.Fprint(p.out, "\r\x1b[K")
	}
}
