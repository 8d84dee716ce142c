package kubernetes

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/postern/postern/e2e/cases"
	"github.com/postern/postern/e2e/kubernetes/cluster"
	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/event"
)

// table holds a restricted pod, and then a root task with NET_RAW, to the cases of `postern run`.
func table(t *testing.T, c *cluster.Cluster) {
	world := cases.NewWorld(c.Net)
	restricted := c.NewNamespace("table-restricted", cluster.Restricted)
	restricted.Apply(c.Inject(task{name: "table"}.pod(), policyFlag(restricted, cases.PolicyWithoutHost)))
	root := c.NewNamespace("table-root")
	root.Apply(c.Inject(task{name: "table", root: true}.pod(), policyFlag(root, cases.PolicyWithoutHost)))

	for _, ns := range []*cluster.Namespace{restricted, root} {
		world.Follow(ns.AwaitReady("table").Addresses()...)
		run := startRunner(t, ns, "table")
		read := func() testnet.Events { return eventsOf(t, ns, "table") }
		for _, each := range slices.Concat(cases.Passes, cases.Refusals) {
			if each.NeedsHost {
				continue
			}
			each.Event.Process = event.Process{} // A gateway does not see the task's processes.
			earlier := read()
			output := run(each.Script)
			events := each.AwaitEvents(read, earlier)
			t.Run(ns.Name+": "+each.Name, func(t *testing.T) { world.Check(t, each, output, events) })
		}
	}
}

// runner answers each script on its input with what that printed. Both are JSON strings.
const runner = `
import json, subprocess, sys
for line in sys.stdin:
    done = subprocess.run(json.loads(line), shell=True, executable="/usr/bin/sh",
        stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=120)
    print(json.dumps(done.stdout.decode(errors="replace")), flush=True)`

// startRunner returns a function that runs a script in a pod's task. All share one kubectl exec, which is slow to start.
func startRunner(t *testing.T, ns *cluster.Namespace, pod string) func(script string) string {
	cmd := ns.KubectlCommand("exec", "--stdin", pod, "--container", "task", "--", "python3", "-c", runner)
	scripts, err := cmd.StdinPipe()
	testnet.Must(t, err)
	outputs, err := cmd.StdoutPipe()
	testnet.Must(t, err)
	process := ns.Net.Host.Start(cmd)
	decoder := json.NewDecoder(outputs)
	return func(script string) string {
		testnet.Must(t, json.NewEncoder(scripts).Encode(script))
		var output string
		if err := decoder.Decode(&output); err != nil {
			t.Fatalf("cannot run %s: %v\n%s", script, err, &process.Stderr)
		}
		return output
	}
}
