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
	"slices"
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
	// readingTime bounds how long a round reads, so that costly files can neither fail a
	// scrape nor keep pods from ending. The files that it leaves wait for a later round.
	readingTime = time.Second
	// A pod's next turn comes later by costWeight times as long as its file took, so the cheap files go first.
	costWeight = 1000
	// Anyone can ask for the metrics, and each scrape holds its page in memory
	// until it has been read. So there are only a few at a time, and each must end.
	maxScrapes    = 4
	scrapeTimeout = 30 * time.Second
)

// Link is a confined pod with its link folder.
type Link struct {
	Pod kube.Pod
	Dir string
}

// Config tells the agent's Totals where things are.
type Config struct {
	// StateDir should outlast a reboot. Only one agent at a time may use it.
	StateDir string
	// Links lists the node's confined pods. Any goroutine may call it.
	Links func() []Link
	// Version is for the build info.
	Version string
	// Warn is told of problems that the agent carries on after, once each.
	Warn func(error)
}

// Totals adds up the counts of a node's pods, by namespace and workload. It is the handler of a scrape.
type Totals struct {
	config  Config
	clock   func() time.Time
	scrapes chan struct{}

	mu         sync.Mutex
	ledger     *ledger
	saveFailed bool
}

// Open resumes from the saved totals. Pods cannot start without the agent, so
// totals that it cannot decode are set aside, and it counts from zero.
func Open(config Config) (*Totals, error) {
	if err := os.MkdirAll(config.StateDir, 0o700); err != nil {
		return nil, stateError(err)
	}
	t := &Totals{config: config, clock: time.Now, scrapes: make(chan struct{}, maxScrapes), ledger: newLedger()}
	content, err := os.ReadFile(t.statePath())
	if errors.Is(err, fs.ErrNotExist) {
		return t, nil
	} else if err != nil {
		return nil, stateError(err)
	}
	saved, problem := decodeLedger(content)
	if problem == nil {
		t.ledger = saved
		return t, nil
	}
	aside := t.statePath() + ".unreadable"
	if err := os.Rename(t.statePath(), aside); err != nil {
		return nil, stateError(err)
	}
	config.Warn(fmt.Errorf("the node's metrics start from zero, and the old totals are kept as %s: %w", aside, problem))
	return t, nil
}

// Run keeps the totals current and saved until ctx ends.
func (t *Totals) Run(ctx context.Context) {
	ticks := time.Tick(roundInterval)
	for ended := false; !ended; {
		select {
		case <-ctx.Done():
			ended = true
		case <-ticks:
		}
		links := t.config.Links()
		t.mu.Lock()
		_ = t.round(links) // it has warned, and the next round tries again
		t.mu.Unlock()
	}
}

// Retire reads a pod's counts before its link folder goes. Repeating it counts nothing twice.
func (t *Totals) Retire(link Link) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ledger.setTime(t.clock())
	t.read(link)
	_ = t.save() // a full disk must not keep pods from ending; the next round tries again
}

func (t *Totals) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	select {
	case t.scrapes <- struct{}{}:
		defer func() { <-t.scrapes }()
	case <-r.Context().Done():
		http.Error(w, "too many scrapes are under way", http.StatusServiceUnavailable)
		return
	}
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(scrapeTimeout)) // every writer of net/http can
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
	links := t.config.Links()
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.round(links); err != nil {
		return nil, err
	}
	return t.ledger.page(t.config.Version), nil
}

// round reads the pods' counts and saves the totals.
func (t *Totals) round(links []Link) error {
	t.ledger.begin(t.clock(), links)
	byTurn := func(a, b Link) int { return t.ledger.cursorOf(a.Pod).turn.Compare(t.ledger.cursorOf(b.Pod).turn) }
	var spent time.Duration
	for _, link := range slices.SortedStableFunc(slices.Values(links), byTurn) {
		if spent >= readingTime {
			break
		}
		began := t.clock()
		t.read(link)
		cost := t.clock().Sub(began)
		t.ledger.cursorOf(link.Pod).turn = t.ledger.now.Add(costWeight * cost)
		spent += cost
	}
	return t.save()
}

// read counts what is new in a pod's file. It counts and names the pod's first problem.
func (t *Totals) read(link Link) {
	content, err := readCountsFile(link.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return // its gateway has not started yet, or the pod has just ended
	}
	if err == nil {
		err = t.ledger.count(link.Pod, content)
	}
	if err != nil && t.ledger.countProblem(link.Pod, err) {
		const maxText = 300
		text := safetext.Clip(safetext.Escape(err.Error()), maxText)
		t.config.Warn(fmt.Errorf("cannot read the counts of pod %s/%s: %s", link.Pod.Namespace, link.Pod.Name, text))
	}
}

// save warns once for each spell of failures.
func (t *Totals) save() error {
	if !t.ledger.dirty {
		return nil
	}
	content, err := json.Marshal(t.ledger)
	if err == nil {
		err = atomicfile.Write(t.statePath(), content, atomicfile.Options{Durable: true})
	}
	if err == nil {
		t.ledger.dirty = false
		t.saveFailed = false
		return nil
	}
	if !t.saveFailed {
		t.config.Warn(stateError(err))
	}
	t.saveFailed = true
	return stateError(err)
}

func (t *Totals) statePath() string { return filepath.Join(t.config.StateDir, stateFile) }

func stateError(err error) error { return fmt.Errorf("cannot keep the node's metrics: %w", err) }
