package doctor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/postern/postern/internal/record/notice"
	"github.com/postern/postern/internal/sys/reexec"
)

const udpPort = 9999

// runClient is the task of the trial. It fails unless each attempt ends as it should.
func runClient(out io.Writer) error {
	if os.Getenv("POSTERN_DENIALS") != notice.DenialsURL {
		return reexec.ErrStartedByHand
	}
	udpTarget := net.JoinHostPort(serverIP, strconv.Itoa(udpPort))
	for i, attempt := range []struct {
		title   string
		try     func(string) (string, error)
		target  string
		allowed bool
	}{
		{"the allowed name: GET", get, "http://" + allowedName + "/", true},
		{"an unlisted name: GET", get, "http://" + unlistedName + "/", false},
		{"the bare address: GET", get, "http://" + serverIP + "/", false},
		{"UDP: a packet to", send, udpTarget, false},
	} {
		fmt.Fprintf(out, "\n%d. %s %s\n", i+1, attempt.title, attempt.target)
		answer, err := attempt.try(attempt.target)
		if err != nil {
			answer = "failed: " + rootCause(err)
			time.Sleep(50 * time.Millisecond) // so that Postern's notice is shown beside its attempt
		}
		fmt.Fprintf(out, "   the client sees: %s\n", answer)
		if attempt.allowed != (err == nil) {
			return fmt.Errorf("attempt %d did not end as the policy says", i+1)
		}
	}
	return nil
}

func get(url string) (string, error) {
	// One family, so that one attempt is one lookup in the log.
	dial := func(ctx context.Context, _, address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp4", address)
	}
	client := &http.Client{Timeout: time.Minute, Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}
	response, err := client.Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", errors.New(response.Status)
	}
	body, err := io.ReadAll(response.Body)
	return response.Status + ", " + strings.TrimSpace(string(body)), err
}

func send(address string) (string, error) {
	conn, err := net.Dial("udp", address)
	if err != nil {
		return "", err
	}
	// The socket stays open, so that Postern can still tell whose it is.
	if _, err := conn.Write([]byte("hello")); err != nil {
		return "", err
	}
	// A guest's kernel sends the packet, and hears of the refusal afterwards.
	const patience = 20 * time.Second
	_ = conn.SetReadDeadline(time.Now().Add(patience)) // the socket is open
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		return "answered", err
	}
	return "sent", nil
}

func rootCause(err error) string {
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return lookup.Err
	}
	if call, ok := errors.AsType[*os.SyscallError](err); ok {
		return call.Err.Error()
	}
	return err.Error()
}
