package main

import (
	"bytes"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/postern/postern/e2e/traffic"
)

// route is a way to a target, looked up once.
type route struct {
	address string
	request []byte // the CONNECT, if there is a proxy
	hello   []byte
}

func newRoute(target, proxy string) (*route, error) {
	r := new(route)
	if target == traffic.OriginTLS || target == traffic.RelayAddress {
		r.hello = originHello()
	}
	if proxy != "" {
		via, err := url.Parse(os.ExpandEnv(proxy))
		if err != nil {
			return nil, err
		}
		r.request = fmt.Appendf(nil, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n", target)
		if password, ok := via.User.Password(); ok {
			login := base64.StdEncoding.EncodeToString([]byte(via.User.Username() + ":" + password))
			r.request = fmt.Appendf(r.request, "Proxy-Authorization: Basic %s\r\n", login)
		}
		r.request = append(r.request, "\r\n"...)
		target = via.Host
	}
	address, err := net.ResolveTCPAddr("tcp4", target)
	r.address = address.String()
	return r, err
}

// open connects and sends the first message.
func (r *route) open(message ...byte) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: patience, KeepAlive: -1}).Dial("tcp4", r.address)
	if err != nil {
		return nil, err
	}
	if err := r.begin(conn, message); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

func (r *route) begin(conn net.Conn, message []byte) error {
	if err := conn.SetDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	if r.request != nil {
		if err := r.tunnel(conn); err != nil {
			return err
		}
	}
	_, err := conn.Write(slices.Concat(r.hello, message))
	return err
}

// tunnel cannot read past the proxy's reply, because the origin never speaks first.
func (r *route) tunnel(conn net.Conn) error {
	if _, err := conn.Write(r.request); err != nil {
		return err
	}
	var buffer [512]byte
	reply := buffer[:0]
	for !bytes.HasSuffix(reply, []byte("\r\n\r\n")) {
		n, err := io.ReadAtLeast(conn, buffer[len(reply):], 1)
		reply = buffer[:len(reply)+n]
		if err != nil {
			return fmt.Errorf("the proxy said %q: %w", reply, err)
		}
	}
	if _, status, _ := bytes.Cut(reply, []byte(" ")); !bytes.HasPrefix(status, []byte("200")) {
		return fmt.Errorf("the proxy said %q", reply)
	}
	return nil
}

// originHello is the first record that crypto/tls would send to the origin.
var originHello = sync.OnceValue(func() []byte {
	var sent helloCatcher
	_ = tls.Client(&sent, &tls.Config{ServerName: traffic.OriginName}).Handshake()
	return sent.hello
})

type helloCatcher struct {
	net.Conn
	hello []byte
}

func (h *helloCatcher) Write(p []byte) (int, error) {
	h.hello = append(h.hello, p...)
	return 0, errors.ErrUnsupported
}
