package guestinit

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
)

func TestRootsPathGainsOnlyWhatItLacks(t *testing.T) {
	got := withAdminPath([]string{"MANPATH=/man", "PATH=/usr/sbin:/usr/bin"})
	if want := []string{"MANPATH=/man", "PATH=/usr/sbin:/usr/bin:/usr/local/sbin:/sbin"}; !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func TestAClientThatUploadsLearnsWhyThereIsNoDaemon(t *testing.T) {
	client, server := net.Pipe()
	go refuseClient(server, "the reason")
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://docker/build", strings.NewReader(strings.Repeat("x", 1<<20)))
	if err := request.Write(client); err != nil {
		t.Fatal(err)
	}
	answer, err := http.ReadResponse(bufio.NewReader(client), request)
	if err != nil {
		t.Fatal(err)
	}
	defer answer.Body.Close()
	body, err := io.ReadAll(answer.Body)
	if answer.StatusCode != http.StatusServiceUnavailable || string(body) != "the reason" {
		t.Fatalf("got %s, %q (%v)", answer.Status, body, err)
	}
}
