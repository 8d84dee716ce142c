package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/postern/postern/internal/kube"
	"github.com/postern/postern/internal/review/monitor"
	"github.com/postern/postern/internal/sys/atomicfile"
	"github.com/postern/postern/internal/sys/safetext"
)

const (
	stateFile = "totals.json"
	// roundInterval bounds what a power cut can lose when nobody scrapes.
	roundInterval = 10 * time.Second
)

// Config tells the agent's Totals where things are.
type Config struct {
	// StateDir should outlast a reboot. Only one agent at a time may use it.
	StateDir string
	// EndedDir is the folder that SaveLast is given.
	EndedDir string
	// Links lists the pods that are confined now. Any goroutine may call it.
	Links func() []Link
	// Version is for the build info.
	Version string
	// Warn is told of problems that the agent carries on after, once each.
	Warn func(error)
}

// Totals adds up the counts of a node's pods, by namespace and workload. It is the handler of a scrape.
type Totals struct {
	config Config
	clock  func() time.Time

	mu      sync.Mutex
	ledger  *ledger
	failing bool
}

// Open resumes from the saved totals. Pods cannot start without the agent, so
// totals that it cannot decode are set aside, and it counts from zero.
func Open(config Config) (*Totals, error) {
	if err := os.MkdirAll(config.StateDir, 0o700); err != nil {
		return nil, stateError(err)
	}
	t := &Totals{config: config, clock: time.Now, ledger: newLedger()}
	content, err := os.ReadFile(t.statePath())
	if errors.Is(err, fs.ErrNotExist) {
		return t, nil
	} else if err != nil {
		return nil, stateError(err)
	}
	saved, err := decodeLedger(content)
	if err != nil {
		return t, t.setAside(t.statePath(), err)
	}
	t.ledger = saved
	return t, nil
}

// Run keeps the totals current and saved until ctx ends.
func (t *Totals) Run(ctx context.Context) {
	ticks := time.Tick(roundInterval)
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-ticks:
		}
		t.mu.Lock()
		_ = t.catchUp() // it has warned, and the next round tries again
		t.mu.Unlock()
	}
}

func (t *Totals) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	page, err := t.collect()
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	page.ServeHTTP(w, r)
}

// collect shows only what is saved. Otherwise a restart could show a counter below
// a value once scraped, which Prometheus would take for a reset and count again.
func (t *Totals) collect() (*monitor.Page, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.catchUp(); err != nil {
		return nil, err
	}
	return t.ledger.page(t.config.Version), nil
}

// catchUp is a round that warns once for each spell of failures.
func (t *Totals) catchUp() error {
	err := t.round()
	if err != nil && !t.failing {
		t.config.Warn(err)
	}
	t.failing = err != nil
	return err
}

// round reads every pod's counts, saves the totals, and only then removes the files of ended pods.
func (t *Totals) round() error {
	links := t.config.Links()
	t.ledger.begin(t.clock(), links)
	for _, link := range links {
		t.countLive(link)
	}
	paths, err := listEnded(t.config.EndedDir)
	if err != nil {
		return stateError(err)
	}
	for _, path := range paths {
		if err := t.countEnded(path); err != nil {
			return err
		}
	}
	if err := t.save(); err != nil {
		return stateError(err)
	}
	for _, path := range paths {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return stateError(err)
		}
	}
	return nil
}

func (t *Totals) countLive(link Link) {
	content, err := readCountsFile(link.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return // its gateway has not started yet, or the pod has just ended
	}
	if err == nil {
		err = t.ledger.count(link.Pod, content)
	}
	t.report(link.Pod, err)
}

func (t *Totals) countEnded(path string) error {
	ended, err := readEnded(path)
	if err != nil {
		return t.setAside(path, err)
	}
	t.report(ended.Pod, t.ledger.count(ended.Pod, []byte(ended.Counts)))
	return nil
}

// report counts and names a pod's first problem.
func (t *Totals) report(pod kube.Pod, problem error) {
	if problem != nil && t.ledger.countProblem(pod, problem) {
		const maxText = 300
		text := safetext.Clip(safetext.Escape(problem.Error()), maxText)
		t.config.Warn(fmt.Errorf("cannot read the counts of pod %s/%s: %s", pod.Namespace, pod.Name, text))
	}
}

// setAside keeps one of the node's own files that cannot be used, under another name.
func (t *Totals) setAside(path string, problem error) error {
	aside := path + ".unreadable"
	if err := os.Rename(path, aside); err != nil {
		return stateError(err)
	}
	t.config.Warn(fmt.Errorf("the metrics go on without %s, which is kept as %s: %w", path, aside, problem))
	return nil
}

func (t *Totals) save() error {
	if !t.ledger.dirty {
		return nil
	}
	content, err := json.Marshal(t.ledger)
	if err == nil {
		err = atomicfile.Write(t.statePath(), content, atomicfile.Options{Durable: true})
	}
	t.ledger.dirty = err != nil
	return err
}

func (t *Totals) statePath() string { return filepath.Join(t.config.StateDir, stateFile) }

func stateError(err error) error { return fmt.Errorf("cannot keep the node's metrics: %w", err) }
