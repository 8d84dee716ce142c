package main

import (
	"context"
	"io"
	"net"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/e2e/traffic"
)

// relay is about the least that a proxy can do: it splices, and checks and records nothing.
func relay(w *work) error {
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	listener, err := config.Listen(context.Background(), "tcp4", traffic.RelayAddress)
	if err != nil {
		return err
	}
	tcp, _ := listener.(*net.TCPListener)
	raw, err := tcp.SyscallConn()
	if err != nil {
		return err
	}
	// As in a box, loopback is spared the host's pacing.
	if controlErr := raw.Control(func(fd uintptr) { err = unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno") }); controlErr != nil {
		return controlErr
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go splice(client, w.Target)
		}
	}()
	return err
}

// splice ends both directions when either ends. The client sees any failure as that.
func splice(client net.Conn, target string) {
	defer client.Close()
	server, err := net.Dial("tcp4", target)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	_, _ = io.Copy(client, server)
}
