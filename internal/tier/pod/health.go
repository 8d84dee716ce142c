package pod

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/miekg/dns"

	"github.com/postern/postern/internal/gateway/netns"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/localsocket"
)

const healthSocket = "health"

func notClosed(evidence error) error {
	return cure.With(fmt.Errorf("the pod's network is not closed: %w", evidence),
		"Delete the pod, since its network was made without Postern's CNI plugin. If the next one fails too, "+
			"check that the node agent runs on this node, and that the pod has no sandboxing runtime such as gVisor")
}

func checkNoLink() error {
	links, err := netns.OpenLinks()
	if err != nil {
		return fmt.Errorf("list the pod's links: %w", err)
	}
	if len(links) > 0 {
		return notClosed(fmt.Errorf("it has the link %s", strings.Join(links, ", ")))
	}
	return nil
}

// checkDiverted shows that this container's packets end at the sockets that it has borrowed.
// It asks an address that is reserved for documentation the one question that leaves no event.
func checkDiverted(ctx context.Context) error {
	const tries = 10 // The task's own queries may fill the queue.
	var err error
	for range tries {
		_, err = dns.ExchangeContext(ctx, new(dns.Msg).SetQuestion(".", dns.TypeSOA), "192.0.2.1:53")
		if err == nil {
			return nil
		}
	}
	return notClosed(fmt.Errorf("a lookup did not reach the gateway: %w", err))
}

// announceHealth makes CheckHealth succeed until the result is closed.
func announceHealth(stateDir string) (io.Closer, error) {
	path := filepath.Join(stateDir, healthSocket)
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return localsocket.Announce(path)
}

// CheckHealth succeeds if the gateway with this state folder serves its pod. It waits for one that is
// starting until ctx ends, since a failed probe would keep the task waiting for the probe's whole period.
func CheckHealth(ctx context.Context, stateDir string) error {
	const pause = 10 * time.Millisecond
	for {
		conn, err := new(net.Dialer).DialContext(ctx, "unix", filepath.Join(stateDir, healthSocket))
		if err == nil {
			return conn.Close()
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return cure.With(errors.New("no gateway in this container serves the pod"), "`kubectl logs POD -c postern` says why")
		}
	}
}
