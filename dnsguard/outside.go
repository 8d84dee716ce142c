package dnsguard

import (
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/miekg/dns"
)

const (
	// outsideTimeout is within the five seconds for which most clients wait.
	outsideTimeout = 4 * time.Second
	// serverTimeout leaves time for the other name servers, or for a second try.
	serverTimeout = 1500 * time.Millisecond
)

// These name no address or port, so that equal failures fold into one line of the record.
var (
	errNoResolver     = errors.New("the host's /etc/resolv.conf names no resolver")
	errResolverFailed = errors.New("the host's resolver failed")
	errEnded          = errors.New("the run ended first")
)

// hostNameServers reads the file for each lookup, since a laptop changes networks.
func hostNameServers() ([]string, error) {
	config, err := dns.ClientConfigFromFile("/etc/resolv.conf")
	if err != nil || len(config.Servers) == 0 {
		return nil, errNoResolver
	}
	var servers []string
	for _, server := range config.Servers {
		servers = append(servers, net.JoinHostPort(server, config.Port))
	}
	return servers, nil
}

// askOutside returns a name server's reply, whose code is NOERROR or NXDOMAIN.
// The query is made anew, so only the name and the type are the task's.
func (g *Guard) askOutside(run context.Context, limits *Limits, name string, recordType uint16) (*dns.Msg, error) {
	ctx, cancel := context.WithTimeout(run, outsideTimeout)
	defer cancel()
	query := new(dns.Msg).SetQuestion(name+".", recordType).SetEdns0(ednsSize, false)
	var reply *dns.Msg
	err := errResolverFailed
	select {
	case limits.asking <- struct{}{}:
		defer func() { <-limits.asking }()
		reply, err = g.askEachServer(ctx, query)
	case <-ctx.Done():
	}
	if err != nil && run.Err() != nil {
		return nil, errEnded
	}
	return reply, err
}

// askEachServer goes through the name servers twice, until one has an answer.
func (g *Guard) askEachServer(ctx context.Context, query *dns.Msg) (*dns.Msg, error) {
	if g.Outside != nil {
		return g.Outside.askEachServer(ctx, query)
	}
	nameServers := g.nameServers
	if nameServers == nil {
		nameServers = hostNameServers
	}
	servers, err := nameServers()
	if err != nil {
		return nil, err
	}
	for _, server := range slices.Repeat(servers, 2) {
		reply, err := askServer(ctx, "udp", server, query)
		// A reply that was cut in the middle of a record comes with an error.
		if reply != nil && reply.Truncated {
			reply, err = askServer(ctx, "tcp", server, query)
		}
		if err == nil && isAnswerTo(query, reply) {
			return reply, nil
		}
	}
	return nil, errResolverFailed
}

func (o *Outside) askEachServer(ctx context.Context, query *dns.Msg) (*dns.Msg, error) {
	for _, server := range o.Servers {
		conn, err := o.Dial(ctx, server)
		if err != nil {
			continue
		}
		reply, err := askOver(ctx, &dns.Conn{Conn: conn}, query)
		if err == nil && isAnswerTo(query, reply) {
			return reply, nil
		}
	}
	return nil, errResolverFailed
}

func askServer(ctx context.Context, network, server string, query *dns.Msg) (*dns.Msg, error) {
	client := dns.Client{Net: network, Timeout: serverTimeout}
	conn, err := client.DialContext(ctx, server)
	if err != nil {
		return nil, err
	}
	return askOver(ctx, conn, query)
}

// askOver closes conn.
func askOver(ctx context.Context, conn *dns.Conn, query *dns.Msg) (*dns.Msg, error) {
	client := dns.Client{Timeout: serverTimeout}
	defer conn.Close()
	unwatch := context.AfterFunc(ctx, func() { conn.Close() })
	defer unwatch()
	reply, _, err := client.ExchangeWithConnContext(ctx, query, conn)
	return reply, err
}

func isAnswerTo(query, reply *dns.Msg) bool {
	if !reply.Response || len(reply.Question) != 1 {
		return false
	}
	echoed := reply.Question[0]
	echoed.Name = dns.CanonicalName(echoed.Name)
	settled := reply.Rcode == dns.RcodeSuccess || reply.Rcode == dns.RcodeNameError
	return settled && echoed == query.Question[0]
}
