package proxy

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/postern/postern/ruleset"
)

// Upstream is an HTTP proxy that allowed connections are tunnelled through
// with CONNECT. Nothing of its own replies reaches the task.
type Upstream struct {
	Address        string // HOST:PORT
	User, Password string
	// Except lists what is dialled directly, on every port unless one is named.
	Except []ruleset.Pattern
}

// carries reports whether connections to t go through the upstream proxy.
func (u Upstream) carries(t ruleset.Target) bool {
	if u.Address == "" || t.Host.Name() == ruleset.HostName {
		return false
	}
	return !slices.ContainsFunc(u.Except, func(p ruleset.Pattern) bool { return p.Covers(t) })
}

// connect opens a tunnel to t. Its errors wrap no other, so that they are recorded as
// the proxy's and not the server's.
func (u Upstream) connect(ctx context.Context, t ruleset.Target) (*serverConn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", u.Address)
	tcp, ok := conn.(*net.TCPConn)
	if err != nil || !ok {
		return nil, fmt.Errorf("cannot reach the upstream proxy %s", u.Address)
	}
	s := newStream(tcp, nil)
	stop := context.AfterFunc(ctx, s.close)
	err = u.handshake(s, t)
	if !stop() {
		err = errors.New("the upstream proxy did not answer in time")
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return &serverConn{TCPConn: tcp, early: s.pending}, nil
}

func (u Upstream) handshake(s *stream, t ruleset.Target) error {
	req := request{line: "CONNECT " + t.String() + " HTTP/1.1", fields: []string{"Host: " + t.String()}}
	if u.User != "" {
		credentials := base64.StdEncoding.EncodeToString([]byte(u.User + ":" + u.Password))
		req.fields = append(req.fields, "Proxy-Authorization: Basic "+credentials)
	}
	errBadReply := errors.New("the upstream proxy gave no valid answer to CONNECT")
	if s.write(req.head()) != nil {
		return errBadReply
	}
	budget := maxHead
	line, err := s.readLine(&budget)
	words := strings.Fields(line)
	if err != nil || len(words) < 2 || !strings.HasPrefix(words[0], "HTTP/1.") {
		return errBadReply
	}
	status, _ := strconv.Atoi(words[1])
	switch {
	case status == http.StatusProxyAuthRequired:
		return errors.New("the upstream proxy wants other credentials (407)")
	case status/100 != 2:
		return fmt.Errorf("the upstream proxy refused CONNECT to this host and port (%d)", status)
	}
	if _, err := s.readFields(&budget); err != nil {
		return errBadReply
	}
	return nil
}
