package main

import (
	"context"
	"errors"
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
	if err := disablePacing(listener); err != nil {
		return err
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go splice(client, w.Target)
		}
	}()
	return nil
}

// disablePacing spares loopback the host's congestion control, as a box does.
func disablePacing(listener net.Listener) error {
	tcp, _ := listener.(*net.TCPListener)
	raw, err := tcp.SyscallConn()
	if err != nil {
		return err
	}
	var optionErr error
	err = raw.Control(func(fd uintptr) {
		optionErr = unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno")
	})
	return errors.Join(err, optionErr)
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
