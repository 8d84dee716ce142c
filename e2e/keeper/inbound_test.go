package keeper

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/postern/postern/e2e/testnet"
)

func (p *pod) refuses(addr netip.Addr, port uint16) bool {
	conn, err := p.World.DialContext(p.context(), "tcp", netip.AddrPortFrom(addr, port).String())
	if err == nil {
		conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}

func (p *pod) serveUDPEcho(address string) {
	var socket net.PacketConn
	testnet.Must(p.t, p.Host.Do(func() (err error) {
		socket, err = net.ListenPacket("udp", address)
		return err
	}))
	p.t.Cleanup(func() { socket.Close() })
	go func() {
		buffer := make([]byte, 100)
		for {
			n, client, err := socket.ReadFrom(buffer)
			if err != nil {
				return
			}
			_, _ = socket.WriteTo(buffer[:n], client)
		}
	}()
}

func TestServersAreReachedAsInAnOrdinaryPod(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	stopKeeper := p.startKeeper()
	program := p.Path("gateway")
	testnet.Must(t, exec.Command("install", fmt.Sprintf("/proc/%d/exe", os.Getpid()), program).Run())
	cmd := p.Command(program)
	cmd.Env = append(cmd.Env, relayVariable+"="+p.LinkDir)
	gateway := p.Host.Start(cmd)
	gateway.Await("borrowed")

	p.Host.Listen("127.0.0.1:81")
	p.Host.Listen("[::1]:81")
	p.Host.Listen(":53")
	p.serveUDPEcho(":514")
	uploads := p.Host.Listen(":83")
	web := p.Host.Listen(":80")
	serveEcho(web)
	gateway.Await("port 53 cannot be reached")
	addrs := []netip.Addr{testnet.HostAddr, testnet.HostAddr6}
	testnet.Eventually(t, "the server is offered", func() bool { return !p.refuses(addrs[0], 80) && !p.refuses(addrs[1], 80) })
	// A scan that began before the last server did may have missed the others.
	p.Host.Listen(":82")
	testnet.Eventually(t, "the next scan", func() bool { return !p.refuses(addrs[1], 82) })

	stopKeeper()
	var open net.Conn
	for _, addr := range addrs {
		open = p.dial(p.World, "tcp", netip.AddrPortFrom(addr, 80).String())
		wantText(t, open, addr.Prev().String()+"\n")
		wantEcho(t, open)
		wantEcho(t, p.dial(p.World, "udp", netip.AddrPortFrom(addr, 514).String()))
		for _, port := range []uint16{4, 6, 53, 81, 8080} {
			if !p.refuses(addr, port) {
				t.Errorf("port %d of %s does not refuse", port, addr)
			}
		}
	}

	p.Host.Listen(":8080")
	web.Close()
	testnet.Eventually(t, "the closed port refuses", func() bool { return p.refuses(addrs[0], 80) && p.refuses(addrs[1], 80) })
	wantEcho(t, open)
	p.startKeeper()
	testnet.Eventually(t, "the new server is offered", func() bool { return !p.refuses(addrs[0], 8080) })

	// Neither end may take a gateway's death for the end of the stream.
	client := p.dial(p.World, "tcp", netip.AddrPortFrom(addrs[0], 83).String())
	server, err := uploads.Accept()
	testnet.Must(t, err)
	defer server.Close()
	fmt.Fprint(client, "half")
	wantText(t, server, "half")
	testnet.Must(t, cmd.Process.Kill())
	for _, end := range []net.Conn{client, server} {
		_, err := io.ReadAll(end)
		wantError(t, err, "reset")
	}
}
