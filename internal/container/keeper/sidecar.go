package keeper

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/postern/postern/dnsguard"
	"github.com/postern/postern/internal/gateway/netns"
	"github.com/postern/postern/internal/sys/cure"
)

const (
	// sidecarTimeout is how long a gateway waits for a keeper that starts beside it.
	sidecarTimeout = 30 * time.Second
	sidecarRetry   = 20 * time.Millisecond
)

func sidecarAddress(dir string) *net.UnixAddr {
	return &net.UnixAddr{Net: "unix", Name: filepath.Join(dir, "namespace.sock")}
}

// KeepOwn keeps the process's own namespace, which must have no link, until ctx
// ends. Gateways find it through a socket in dir.
func KeepOwn(ctx context.Context, dir string) error {
	if err := sealOwn(); err != nil {
		return err
	}
	alreadyInside := func(f func() error) error { return f() }
	lender, err := newLender(alreadyInside, nil)
	if err != nil {
		return err
	}
	report, err := describeOwn()
	if err != nil {
		return err
	}
	listener, err := listenIn(dir)
	if err != nil {
		return cure.With(err, "Mount a volume at %s, here and in the gateway", dir)
	}
	defer listener.Close()
	calls := acceptCalls(listener)
	for {
		select {
		case <-ctx.Done():
			lender.endLease(Stopped)
			return nil
		case c := <-calls:
			if err := serveGateway(lender, c, report); err != nil {
				c.finish(err)
			}
		}
	}
}

func sealOwn() error {
	links, err := netns.OpenLinks()
	if err != nil {
		return err
	}
	if len(links) > 0 {
		return cure.With(fmt.Errorf("this network namespace has a way out: %s", strings.Join(links, ", ")),
			"Give the service `network_mode: none`")
	}
	return cure.With(netns.Seal(), "Give the service `cap_add: [NET_ADMIN, NET_RAW]`")
}

func describeOwn() (Report, error) {
	hostname, err := os.Hostname()
	if err != nil {
		return Report{}, err
	}
	resolvConf, _ := os.ReadFile("/etc/resolv.conf") // Without one, nothing is searched.
	return Report{Hostname: hostname, Search: dnsguard.SearchDomains(bytes.NewReader(resolvConf))}, nil
}

func serveGateway(lender *lender, c *call, report Report) error {
	if c.Verb != verbServe || len(c.files) != 1 {
		return errors.New("a sidecar's namespace can only be served")
	}
	if !lender.awaitIdle(busyTimeout) {
		return cure.With(errors.New("another gateway serves this namespace"), "Give each pair of services a volume of its own")
	}
	return lender.lend(c, report)
}

// listenIn replaces the socket of a keeper that was killed, but not a live one's.
func listenIn(dir string) (*net.UnixListener, error) {
	address := sidecarAddress(dir)
	if socket, err := net.DialUnix("unix", nil, address); err == nil {
		socket.Close()
		return nil, fmt.Errorf("another namespace is offered at %s", address.Name)
	}
	if err := os.Remove(address.Name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return net.ListenUnix("unix", address)
}

// BorrowSidecar borrows the namespace that KeepOwn offers in dir.
func BorrowSidecar(ctx context.Context, dir string) (*Lease, error) {
	if _, err := os.Stat(dir); err != nil {
		return nil, cure.With(err, "Mount there the volume that `postern sidecar namespace` has")
	}
	socket, err := awaitSidecar(ctx, dir)
	if err != nil {
		return nil, cure.With(fmt.Errorf("no namespace is offered: %w", err),
			"Run `postern sidecar namespace` in a service with the same volume")
	}
	if err := checkPeer(socket); err != nil {
		socket.Close()
		return nil, err
	}
	return borrow(socket, Ports{})
}

// awaitSidecar returns the last attempt's error if no keeper comes.
func awaitSidecar(ctx context.Context, dir string) (*net.UnixConn, error) {
	ctx, cancel := context.WithTimeout(ctx, sidecarTimeout)
	defer cancel()
	for {
		socket, err := net.DialUnix("unix", nil, sidecarAddress(dir))
		if err == nil {
			return socket, nil
		}
		select {
		case <-ctx.Done():
			return nil, err
		case <-time.After(sidecarRetry):
		}
	}
}
