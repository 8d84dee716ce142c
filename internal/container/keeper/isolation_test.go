package keeper

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/postern/postern/internal/sys/cure"
)

// fakeNetwork records its steps, and fails those that are named in failing.
type fakeNetwork struct {
	failing, steps []string
}

func (n *fakeNetwork) step(name string) error {
	n.steps = append(n.steps, name)
	if slices.Contains(n.failing, name) {
		return errors.New(name + " failed")
	}
	return nil
}

func (n *fakeNetwork) Take() (int, error) { return 0, n.step("take") }
func (n *fakeNetwork) Seal() error        { return n.step("seal") }
func (n *fakeNetwork) GiveBack() error    { return n.step("giveback") }
func (n *fakeNetwork) Unseal() error      { return n.step("unseal") }

type isolationCase struct {
	before  isolation
	failing string
	// These say what must happen.
	steps, message string
	closed         bool
}

func (test isolationCase) check(t *testing.T, act func(*isolation, *fakeNetwork) error) {
	t.Helper()
	network := &fakeNetwork{failing: strings.Fields(test.failing)}
	i := test.before
	i.network = network
	message := ""
	if err := act(&i, network); err != nil {
		message = cure.Explain(err)
	}
	if steps := strings.Join(network.steps, " "); steps != test.steps || i.closed != test.closed {
		t.Errorf("%+v: did %q, and closed is %v", test, steps, i.closed)
	}
	if !strings.Contains(message, test.message) || (message == "") != (test.message == "") {
		t.Errorf("%+v: said %q", test, message)
	}
}

func TestClosingDoesAllOrNothing(t *testing.T) {
	for _, test := range []isolationCase{
		{steps: "take seal", closed: true},
		{failing: "take", steps: "take giveback unseal", message: "as it was, and open"},
		{failing: "seal", steps: "take seal giveback unseal", message: "as it was, and open"},
		{failing: "seal giveback", steps: "take seal giveback", message: "may be open", closed: true},
		{before: isolation{linksLost: true}, failing: "seal", steps: "take seal", message: "keeps the rules"},
	} {
		test.check(t, func(i *isolation, _ *fakeNetwork) error { return i.close() })
	}
}

func TestOpeningFailsClosed(t *testing.T) {
	closed := isolation{closed: true}
	for _, test := range []isolationCase{
		{before: closed, steps: "before giveback unseal"},
		{before: closed, failing: "giveback", steps: "before giveback take seal", message: "stays closed", closed: true},
		{before: closed, failing: "unseal", steps: "before giveback unseal take seal", message: "stays closed", closed: true},
		{before: closed, failing: "unseal take", steps: "before giveback unseal take", message: "may be open", closed: true},
		{before: isolation{closed: true, linksLost: true}, message: "links were lost", closed: true},
		{message: "not attached"},
	} {
		test.check(t, func(i *isolation, network *fakeNetwork) error {
			return i.open(func() { network.steps = append(network.steps, "before") })
		})
	}
}
