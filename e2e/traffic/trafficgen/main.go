// Command trafficgen reads a traffic.Job from each line of its input, does it,
// and writes the traffic.Outcome. It is for the closed test network only.
package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/postern/postern/e2e/traffic"
)

// patience bounds any one operation.
const patience = time.Minute

// work is a job under way.
type work struct {
	traffic.Job
	start time.Time
	taken atomic.Int64

	mu      sync.Mutex
	outcome traffic.Outcome
}

func main() {
	var held tunnels
	kinds := map[traffic.Kind]func(*work) error{
		traffic.Bulk:      bulk,
		traffic.Connect:   connect,
		traffic.Exchange:  exchange,
		traffic.Hold:      held.hold,
		traffic.Stall:     held.hold,
		traffic.Ping:      held.ping,
		traffic.Release:   held.release,
		traffic.Datagrams: datagrams,
		traffic.Lookups:   lookups,
		traffic.Download:  download,
		traffic.Requests:  requests,
		traffic.Events:    events,
		traffic.Execute:   execute,
		traffic.Relay:     relay,
	}
	jobs := json.NewDecoder(os.Stdin)
	outcomes := json.NewEncoder(os.Stdout)
	for {
		w := new(work)
		if jobs.Decode(&w.Job) != nil {
			return
		}
		if err := w.run(kinds[w.Kind]); err != nil {
			w.outcome.Error = err.Error()
		}
		if outcomes.Encode(w.outcome) != nil {
			return
		}
	}
}

func (w *work) run(do func(*work) error) error {
	if do == nil {
		return fmt.Errorf("unknown kind %q", w.Kind)
	}
	var over atomic.Bool
	var besideErr error
	var beside sync.WaitGroup
	if w.Beside != "" {
		beside.Go(func() { besideErr = fetchUntil(&over, w.Beside) })
	}
	w.start = time.Now()
	err := do(w)
	w.outcome.Elapsed = time.Since(w.start)
	over.Store(true)
	beside.Wait()
	return cmp.Or(err, besideErr)
}

// next claims an operation and returns its serial number, unless the job is over.
func (w *work) next() (int, bool) {
	serial := int(w.taken.Add(1))
	if w.Count == 0 {
		return serial, time.Since(w.start) < w.For
	}
	return serial, serial <= w.Count
}

func (w *work) count(done int, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err == nil {
		w.outcome.Done += done
		return
	}
	w.outcome.Failed++
	w.outcome.Failure = cmp.Or(w.outcome.Failure, err.Error())
}

func (w *work) inParallel(worker func()) {
	var workers sync.WaitGroup
	for range max(w.Workers, 1) {
		workers.Go(worker)
	}
	workers.Wait()
}

// repeat has the workers do an operation until the job is over.
func (w *work) repeat(operation func() error) {
	w.inParallel(func() {
		for {
			if _, more := w.next(); !more {
				return
			}
			w.count(1, operation())
		}
	})
}

func execute(w *work) error {
	w.repeat(func() error {
		cmd := exec.Command(w.Command[0], w.Command[1:]...)
		cmd.Stderr = os.Stderr
		if err := cmd.Run(); err != nil {
			return err
		}
		if usage, ok := cmd.ProcessState.SysUsage().(*syscall.Rusage); ok {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.outcome.PeakBytes = max(w.outcome.PeakBytes, usage.Maxrss<<10)
		}
		return nil
	})
	return nil
}
