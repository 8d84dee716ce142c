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

// sidecarPatience is how long a gateway waits for a keeper that starts beside it.
const sidecarPatience = 30 * time.Second

func sidecarAddress(dir string) *net.UnixAddr {
	return &net.UnixAddr{Net: "unix", Name: filepath.Join(dir, "namespace.sock")}
}

// KeepOwn keeps the process's own namespace, which must have no link, until ctx
// ends. Gateways find it through a socket in dir.
func KeepOwn(ctx context.Context, dir string) error {
	links, err := netns.OpenLinks()
	if err != nil {
		return err
	}
	if len(links) > 0 {
		return cure.With(fmt.Errorf("this network namespace has a way out: %s", strings.Join(links, ", ")),
			"Give the service `network_mode: none`")
	}
	if err := netns.Seal(); err != nil {
		return cure.With(err, "Give the service `cap_add: [NET_ADMIN, NET_RAW]`")
	}
	d, err := newDesk(func(f func() error) error { return f() }, nil)
	if err != nil {
		return err
	}
	hostname, err := os.Hostname()
	if err != nil {
		return err
	}
	resolvConf, _ := os.ReadFile("/etc/resolv.conf") // without one, nothing is searched
	report := Report{Hostname: hostname, Search: dnsguard.SearchDomains(bytes.NewReader(resolvConf))}
	listener, err := listenIn(dir)
	if err != nil {
		return cure.With(err, "Mount a volume at %s, here and in the gateway", dir)
	}
	defer listener.Close()
	for visits := admit(listener); ; {
		select {
		case <-ctx.Done():
			d.recall(Stopped)
			return nil
		case v := <-visits:
			if v.Verb != verbServe || len(v.files) != 1 {
				v.finish(errors.New("a sidecar's namespace can only be served"))
			} else if !d.free(busyTimeout) {
				v.finish(cure.With(errors.New("another gateway serves this namespace"),
					"Give each pair of services a volume of its own"))
			} else if err := d.lend(v, report); err != nil {
				v.finish(err)
			}
		}
	}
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
	ctx, cancel := context.WithTimeout(ctx, sidecarPatience)
	defer cancel()
	for {
		socket, err := net.DialUnix("unix", nil, sidecarAddress(dir))
		if err == nil {
			if err := checkPeer(socket); err != nil {
				socket.Close()
				return nil, err
			}
			return borrow(socket, Ports{})
		}
		select {
		case <-ctx.Done():
			return nil, cure.With(fmt.Errorf("no namespace is offered: %w", err),
				"Run `postern sidecar namespace` in a service with the same volume")
		case <-time.After(20 * time.Millisecond):
		}
	}
}
