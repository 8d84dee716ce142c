package monitor

import (
	"cmp"
	"net/netip"
	"strconv"
	"strings"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/record"
)

// count adds one line of a run's record to the metrics.
func (s *state) count(run *cursor, e event.Event) {
	add := func(n uint64, name string, values ...string) { s.add(run, e.Time, n, name, values...) }
	verdict := string(e.Verdict)
	host := e.Host
	if host == "" && e.IP.IsValid() {
		host = e.IP.String()
	}
	if e.Proto != event.DNS {
		add(e.Count, connections, verdict, string(e.Proto))
	} else {
		add(e.Count, dnsQueries, verdict)
		if s.isNewLongName(e.Host) {
			add(1, dnsLongNames, verdict)
		}
	}
	if e.Verdict == event.Deny {
		add(e.Count, denials, string(e.Reason), string(e.Proto), host)
		add(e.Count, programDenials, e.Process.Exe)
		if kind := addressKind(e); kind != "" {
			add(e.Count, addressDenials, kind)
		}
		switch e.Reason {
		case event.Model, event.HostedTool, event.Budget, event.Credential:
			add(e.Count, modelDenials, string(e.Reason), host, e.Model)
		}
	}
	if e.Tool != "" {
		add(e.Count, toolAttempts, e.Tool, verdict)
	}
	add(e.BytesSent, relayedBytes, "sent")
	add(e.BytesReceived, relayedBytes, "received")
	add(e.Tokens.Input, modelTokens, host, e.Model, "input")
	add(e.Tokens.Output, modelTokens, host, e.Model, "output")
	add(e.Tokens.CacheRead, modelTokens, host, e.Model, "cache_read")
	add(e.Tokens.CacheWrite, modelTokens, host, e.Model, "cache_write")
	s.Connect.observe(e.Dials, e.DialMicros)
}

// countActivity is as count, for a line of what ran.
func (s *state) countActivity(run *cursor, a record.Activity) {
	if a.Kind == record.FileActivity {
		s.add(run, a.Time, a.Count, fileAttempts, string(a.Target), strconv.FormatBool(a.Expected))
	}
	if a.IsSuspect() {
		s.add(run, a.Time, a.Count, credentialFiles, a.Process.Exe, cmp.Or(a.Tool, noTool))
	}
}

// addressKind says what kind of address a denial was aimed at, or "" for a
// name. The reason does not tell: a bare private address is a direct_ip too.
func addressKind(e event.Event) string {
	var bare netip.Addr
	if e.Host == "" {
		bare = e.IP.Unmap()
	}
	carrierNAT := netip.PrefixFrom(netip.AddrFrom4([4]byte{100, 64}), 10)
	switch {
	case e.Reason == event.Localhost, bare.IsLoopback(), bare.IsUnspecified():
		return "localhost"
	case e.Reason == event.PrivateAddress, bare.IsPrivate(), bare.IsLinkLocalUnicast(), carrierNAT.Contains(bare):
		return "private"
	case e.Reason == event.DirectIP, bare.IsGlobalUnicast():
		return "public"
	}
	return ""
}

// isNewLongName reports whether a name could carry data and was not seen
// lately. Some real hosts have long names, but only a tunnel keeps changing them.
func (s *state) isNewLongName(name string) bool {
	const longLabel, longName, remembered = 24, 80, 4096
	long := len(name) >= longName
	for label := range strings.SplitSeq(name, ".") {
		long = long || len(label) >= longLabel
	}
	if !long || s.longNames[name] {
		return false
	}
	if len(s.longNames) >= remembered {
		clear(s.longNames)
	}
	s.longNames[name] = true
	return true
}
