package traffic

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/postern/postern/e2e/testnet"
)

// Client drives a running trafficgen.
type Client struct {
	*testnet.Process
	tb            testing.TB
	jobs, replies *os.File
	outcomes      *json.Decoder
}

// Start runs a command on the host that is, or ends in, Program, and waits until that answers.
func Start(tb testing.TB, n *testnet.Net, cmd *exec.Cmd) *Client {
	tb.Helper()
	stdin, jobs, err := os.Pipe()
	testnet.Must(tb, err)
	replies, stdout, err := os.Pipe()
	testnet.Must(tb, err)
	tb.Cleanup(func() {
		jobs.Close()
		replies.Close()
	})
	cmd.Stdin = stdin
	cmd.Stdout = stdout
	c := &Client{Process: n.Host.Start(cmd), tb: tb, jobs: jobs, replies: replies, outcomes: json.NewDecoder(replies)}
	stdin.Close()
	stdout.Close()
	c.Do(Job{Kind: Release})
	return c
}

// Boxed prepares Program under `postern run` with these flags.
func Boxed(n *testnet.Net, flags ...string) *exec.Cmd {
	run := []string{"run", "--read", filepath.Dir(testnet.Binary())}
	return n.Command("postern", slices.Concat(run, flags, []string{"--", Program})...)
}

// Send starts a job and does not wait for it.
func (c *Client) Send(job Job) {
	c.tb.Helper()
	testnet.Must(c.tb, json.NewEncoder(c.jobs).Encode(job))
}

// Try does a job whose operations may fail.
func (c *Client) Try(job Job) Outcome {
	c.tb.Helper()
	c.Send(job)
	return c.Receive(job)
}

// Receive waits for the outcome of the job that was sent.
func (c *Client) Receive(job Job) Outcome {
	c.tb.Helper()
	testnet.Must(c.tb, c.replies.SetReadDeadline(time.Now().Add(maxStream)))
	var outcome Outcome
	if err := c.outcomes.Decode(&outcome); err != nil {
		outcome.Error = err.Error()
	}
	if outcome.Error != "" {
		c.tb.Fatalf("%s %s: %s\n%q said: %s", job.Kind, job.Target, outcome.Error, c.Cmd.Args[1:], &c.Stderr)
	}
	return outcome
}

// Do does a job, and ends the test if any of its operations fails.
func (c *Client) Do(job Job) Outcome {
	c.tb.Helper()
	outcome := c.Try(job)
	if outcome.Failed > 0 {
		c.tb.Fatalf("%s %s %s: %d done, %d failed: %s\n%q said: %s",
			job.Kind, job.Target, job.Proxy, outcome.Done, outcome.Failed, outcome.Failure, c.Cmd.Args[1:], &c.Stderr)
	}
	return outcome
}

// Finish ends the generator's input, and waits for the command.
func (c *Client) Finish() testnet.Result {
	c.tb.Helper()
	c.jobs.Close()
	return c.Wait()
}
