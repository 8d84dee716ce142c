package fleet

import (
	"bytes"
	"fmt"
	"path/filepath"
	"time"

	"github.com/postern/postern/internal/kube"
	"github.com/postern/postern/internal/review/monitor"
	"github.com/postern/postern/internal/sys/atomicfile"
)

// countInterval is how far the counts file may lag behind the record.
const countInterval = time.Second

// PodConfig tells a gateway's Counter where things are.
type PodConfig struct {
	// Records has a record for each start of this pod's gateway, and none of another pod.
	Records string
	// StateDir outlasts a restart of the gateway.
	StateDir string
	LinkDir  string
	// Warn is told of problems. The Counter keeps trying.
	Warn func(error)
}

// Counter keeps a pod's counts file current. It counts from the records, so it
// makes up for what a gateway that was killed had not yet written.
type Counter struct {
	config  PodConfig
	stop    chan struct{}
	stopped chan struct{}

	monitor *monitor.Monitor
	written []byte
	failing bool
}

// StartCounting returns at once, so that old records do not delay the pod's start.
func StartCounting(config PodConfig) *Counter {
	c := &Counter{config: config, stop: make(chan struct{}), stopped: make(chan struct{})}
	go c.run()
	return c
}

// Stop writes the last counts. Call it once, after the record is closed.
func (c *Counter) Stop() {
	close(c.stop)
	<-c.stopped
}

func (c *Counter) run() {
	defer close(c.stopped)
	ticks := time.Tick(countInterval)
	for {
		c.report(c.update())
		select {
		case <-ticks:
		case <-c.stop:
			c.report(c.update())
			if c.monitor != nil {
				c.report(c.monitor.Close())
			}
			return
		}
	}
}

// report warns once for each spell of failures.
func (c *Counter) report(err error) {
	if err != nil && !c.failing {
		c.config.Warn(fmt.Errorf("cannot pass this pod's metrics to the node: %w", err))
	}
	c.failing = err != nil
}

func (c *Counter) update() error {
	if c.monitor == nil {
		opened, err := monitor.Open(monitor.Config{
			Folders:   []string{c.config.Records},
			StateFile: filepath.Join(c.config.StateDir, "monitor.json"),
			MaxNamed:  maxNamed,
			Warn:      c.config.Warn,
		})
		if err != nil {
			return err
		}
		c.monitor = opened
	}
	content, err := encodeCounts(c.monitor.Counts())
	if err != nil || bytes.Equal(content, c.written) {
		return err
	}
	// The file is public so that the agent needs no capability to read it.
	err = atomicfile.Write(filepath.Join(c.config.LinkDir, kube.CountsFile), content, atomicfile.Options{Public: true})
	if err == nil {
		c.written = content
	}
	return err
}
