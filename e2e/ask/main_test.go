// Package ask tests --ask with real clients, a real D-Bus daemon and a real terminal.
package ask

import (
	"encoding/json"
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/internal/session/ask"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "6") // The tests mostly wait, and the flag is there.
	os.Exit(testnet.Main(m.Run, "github.com/postern/postern/e2e/ask/client"))
}

// user is somebody at a second terminal.
type user struct {
	*testnet.Net
	t *testing.T
}

func newUser(t *testing.T) *user {
	t.Parallel()
	return &user{Net: testnet.New(t), t: t}
}

// start runs a script under --ask, with questions that outlast any test.
func (u *user) start(script string, flags ...string) *testnet.Process {
	flags = slices.Concat([]string{"--ask", "--ask-timeout=10m", "--read", testnet.Root() + "/bin"}, flags)
	return u.Host.Start(u.BoxedCommand(script, flags...))
}

func (u *user) pending() []ask.Question {
	u.t.Helper()
	var questions []ask.Question
	for line := range strings.Lines(u.Postern("pending", "--json").Want(0).Stdout) {
		var q ask.Question
		testnet.Must(u.t, json.Unmarshal([]byte(line), &q))
		questions = append(questions, q)
	}
	return questions
}

// await returns the question about a destination, once so many connections wait for it.
func (u *user) await(destination string, waiting int) (found ask.Question) {
	u.t.Helper()
	testnet.Eventually(u.t, "a question about "+destination, func() bool {
		return slices.ContainsFunc(u.pending(), func(q ask.Question) bool {
			found = q
			return q.Destination() == destination && q.Waiting == waiting
		})
	})
	return found
}

// wantAnswers compares the last run's recorded questions, each as "HOST:PORT ANSWER".
func (u *user) wantAnswers(want ...string) {
	u.t.Helper()
	var got []string
	for _, q := range u.LastRun().Questions {
		got = append(got, q.Destination()+" "+string(q.Answer))
	}
	if !slices.Equal(got, want) {
		u.t.Errorf("the record has %q, want %q", got, want)
	}
}

func TestTheManual(t *testing.T) {
	u := newUser(t)
	u.Web("example.com", nil)
	u.FollowPage("docs/asking.md")
}
