// Package tools tests the boxes of a policy's tools, through the real binary.
package tools

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"testing"

	"github.com/postern/postern/e2e/testnet"
)

func TestMain(m *testing.M) { os.Exit(testnet.Main(m.Run)) }

const (
	modelKey = "sk-ant-api03-0123456789abcdefghij"
	token    = "token-0123456789abcdefghij"
)

// twoTools has the programs `inner` and `outer`, which are shells, as tools. Only both.test is common to them.
const twoTools = `
network:
  allow: [model.test, inner.test, outer.test, both.test]
credentials:
  - {env: MODEL_KEY, from: {env: MODEL_KEY}, hosts: [model.test, inner.test]}
  - {env: TOKEN, from: {env: TOKEN}, hosts: [both.test]}
tools:
  - name: inner
    commands: [inner]
    network: {allow: [inner.test, both.test]}
    credentials: [TOKEN]
    filesystem: {hide: [private]}
  - name: outer
    commands: [outer, pm install]
    network: {allow: [outer.test, both.test]}
`

// newNet has the policy twoTools, with more lines after it. Each host says whether it got a real secret.
func newNet(t *testing.T, more string) *testnet.Net {
	t.Parallel()
	n := testnet.New(t)
	for _, name := range []string{"model", "inner", "outer", "both"} {
		n.Web(name+".test", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			key := r.Header.Get("X-Api-Key")
			fmt.Fprintf(w, "%s says real=%t\n", name, key == modelKey || key == token)
		}))
	}
	n.Write("~/bin/inner", "#!/bin/sh\nexec sh -ec \"$@\"\n")
	n.Write("~/bin/outer", "#!/bin/sh\nexec sh -ec \"$@\"\n")
	n.Write("~/bin/pm", "#!/bin/sh\necho \"pm $* in $(where)\"\n")
	n.Write("~/bin/where", "#!/bin/sh\ngrep -o '\"Inside\":[^}]*' /.postern/tools.json | cut -d: -f2 | tr -d '\"[]' | sed s/null/run/\n")
	n.Env = append(n.Env, "MODEL_KEY="+modelKey, "TOKEN="+token, "PATH="+n.Path("~/bin")+":"+pathOf(n))
	n.Policy(twoTools + more)
	return n
}

func pathOf(n *testnet.Net) string { return n.Shell(`printf %s "$PATH"`).Want(0).Stdout }
