package control

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/localsocket"
	"github.com/postern/postern/internal/sys/wire"
)

var (
	shout = Operation[string, string]{Name: "shout", Purpose: "shout"}
	chat  = Conversation[string]{Name: "chat", Purpose: "chat"}
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// listen starts a run that shouts, and whose chat lasts until either end leaves.
func listen(t *testing.T, allow func(string) error) (string, *Server) {
	t.Helper()
	id := rand.Text()
	server, err := Listen(id, allow)
	must(t, err)
	t.Cleanup(server.Close)
	shout.Handle(server, func(_ context.Context, text string) (string, error) {
		if text == "" {
			return "", cure.With(errors.New("no text"), "Give one")
		}
		return strings.ToUpper(text), nil
	})
	chat.Handle(server, func(_ context.Context, o Opening[string]) error {
		for _, file := range o.Files {
			_, _ = file.WriteString(o.Request)
		}
		socket, err := o.Accept()
		if err != nil {
			return err
		}
		_, _ = io.Copy(io.Discard, socket)
		_, err = io.WriteString(socket, "goodbye")
		return err
	})
	return id, server
}

func TestOperations(t *testing.T) {
	id, server := listen(t, nil)
	if got, err := shout.Call(id, "a"); got != "A" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := shout.Call(id, ""); err == nil || err.Error() != "no text\nGive one" {
		t.Errorf("got %v", err)
	}
	if _, err := Budgets.Call(id, struct{}{}); !errors.Is(err, ErrUnsupported) {
		t.Errorf("an operation that the run lacks gave %v", err)
	}
	server.Close()
	if _, err := shout.Call(id, "a"); !errors.Is(err, ErrUnreachable) {
		t.Errorf("an ended run gave %v", err)
	}
}

// exchangeText sends one message as it is written here, so that these tests pin the form on the wire.
func exchangeText(t *testing.T, id, text string) string {
	t.Helper()
	socket, err := dial(id)
	must(t, err)
	defer socket.Close()
	conn := wire.New[json.RawMessage, json.RawMessage](socket)
	must(t, conn.Send(json.RawMessage(text)))
	reply, _, err := conn.Receive()
	must(t, err)
	return string(reply)
}

func TestRequestsOfOtherReleases(t *testing.T) {
	id, server := listen(t, func(rule string) error { return errors.New("seen " + rule) })
	Widen.Handle(server, func(_ context.Context, c Change) (Outcome, error) { return Outcome{SavedFor: c.Allow[0]}, nil })
	for request, want := range map[string]string{
		`{"allow":"a.test"}`: `"error":"seen a.test"`,
		`{"v":1,"op":"change","args":{"allow":["a.test"],"save":true}}`:       `{"v":1,"result":{"saved_for":"a.test"}}`,
		`{"v":1,"op":"change","args":{"allow":["a.test"],"methods":["GET"]}}`: `"unsupported":true`,
		`{"v":2,"op":"change","args":{"allow":["a.test"]}}`:                   `"unsupported":true`,
	} {
		if got := exchangeText(t, id, request); !strings.Contains(got, want) {
			t.Errorf("%s got %s, want %s", request, got, want)
		}
	}
}

func TestARunWithoutAVersion(t *testing.T) {
	id := rand.Text()
	listener, err := net.ListenUnix("unix", address(id))
	must(t, err)
	var allowed []string
	var old sync.WaitGroup
	old.Go(func() {
		for socket := range localsocket.Each(listener) {
			conn := wire.New[map[string]string, struct{ Allow string }](socket)
			request, _, _ := conn.Receive()
			reply := map[string]string{"error": "the host is empty"}
			if request.Allow != "" {
				allowed = append(allowed, request.Allow)
				clear(reply)
			}
			_ = conn.Send(reply)
			conn.Close()
		}
	})
	_, err = Apply(id, Change{Allow: []string{"https://A.test/"}})
	must(t, err)
	one := []string{"b.test"}
	for _, change := range []Change{{Allow: []string{"b.test,c.test"}}, {Allow: one, Save: true}, {Allow: one, Tool: "t"}, {Publish: []string{"80"}}} {
		if _, err := Apply(id, change); !errors.Is(err, ErrOldRun) {
			t.Errorf("%+v gave %v", change, err)
		}
	}
	if _, err := chat.Open(id, ""); !errors.Is(err, ErrOldRun) {
		t.Errorf("a conversation gave %v", err)
	}
	listener.Close()
	old.Wait()
	if !slices.Equal(allowed, []string{"a.test"}) {
		t.Errorf("the run took %v", allowed)
	}
}

func TestAConversationTakesFilesAndHasTheLastWord(t *testing.T) {
	id, server := listen(t, nil)
	reader, writer, err := os.Pipe()
	must(t, err)
	defer reader.Close()
	socket, err := chat.Open(id, "hello", int(writer.Fd()))
	must(t, err)
	defer socket.Close()
	writer.Close()
	server.Close()
	for want, from := range map[string]io.Reader{"hello": reader, "goodbye": socket} {
		if got, err := io.ReadAll(from); string(got) != want || err != nil {
			t.Errorf("got %q (%v), want %q", got, err, want)
		}
	}
}

func TestConversationsAndSilentClientsLeaveRoomForOperations(t *testing.T) {
	id, _ := listen(t, nil)
	for range maxConversations {
		socket, err := chat.Open(id, "")
		must(t, err)
		defer socket.Close()
	}
	silent, err := dial(id)
	must(t, err)
	defer silent.Close()
	if _, err := chat.Open(id, ""); err == nil || !strings.Contains(err.Error(), "the most that it takes") {
		t.Errorf("one conversation too many gave %v", err)
	}
	_, err = shout.Call(id, "a")
	must(t, err)
}

func TestTheRequestOfAClientThatGaveUpIsDropped(t *testing.T) {
	listener, err := net.ListenUnix("unix", address(rand.Text()))
	must(t, err)
	defer listener.Close()
	client, err := net.DialUnix("unix", nil, listener.Addr().(*net.UnixAddr))
	must(t, err)
	must(t, wire.New[request, response](client).Send(request{Allow: "a.test"}))
	client.Close()
	socket, err := listener.AcceptUnix()
	must(t, err)
	server := Server{allow: func(rule string) error {
		t.Errorf("%s was allowed", rule)
		return nil
	}}
	server.serve(t.Context(), socket)
}
