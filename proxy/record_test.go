package proxy

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/netip"
	"testing"

	"github.com/postern/postern/ruleset"
)

const explicitProxy = ruleset.ProxyName + ":3128"

func withAudit(rules ...ruleset.Rule) func(*Config) {
	return withRules(ruleset.Config{Allow: rules, Audit: true})
}

func withDialError(err error) func(*Config) {
	return func(config *Config) {
		config.Siblings.Dial = func(context.Context, netip.AddrPort) (*net.TCPConn, error) { return nil, err }
	}
}

func TestAuditedAttemptIsRecordedOnceWhateverHappens(t *testing.T) {
	const audited = "audit not_allowed"
	const refused = audited + ": connection refused"
	for name, c := range map[string]struct {
		target, sent string
		dialErr      error
		recorded     string
	}{
		"a refused connection":  {"203.0.113.1:81", "", errRefused, "audit direct_ip: connection refused"},
		"a timeout":             {"bad.test:81", "", context.DeadlineExceeded, audited + ": timed out"},
		"HTTP":                  {"bad.test:80", getBad, errRefused, refused},
		"no request":            {"bad.test:80", "", errRefused, audited},
		"no hello":              {"bad.test:443", "", errRefused, audited},
		"CONNECT":               {explicitProxy, "CONNECT bad.test:81 HTTP/1.1\r\n\r\n", errRefused, refused},
		"CONNECT, and no hello": {explicitProxy, "CONNECT bad.test:443 HTTP/1.1\r\n\r\n", errRefused, audited},
		"a proxy request":       {explicitProxy, "GET http://bad.test/ HTTP/1.1\r\n\r\n", errRefused, refused},
		// A denial stands for the attempt.
		"half a hello": {"bad.test:443", "\x16\x03\x01", errRefused, "deny malformed: the opening message was cut short"},
	} {
		t.Run(name, func(t *testing.T) {
			rig := newLoopbackRig(t, withAudit(), withDialError(c.dialErr))
			client := rig.connect(c.target, c.sent)
			_ = client.CloseWrite()
			_, _ = io.Copy(io.Discard, client)
			rig.wantAttempts(c.recorded)
		})
	}
}

func TestAuditedSuccessIsRecordedOnce(t *testing.T) {
	rig := newLoopbackRig(t, withAudit())
	client := rig.connect(explicitProxy, "CONNECT bad.test:80 HTTP/1.1\r\n\r\n"+getBad)
	expectBytes(t, <-rig.dialed, getBad)
	client.Close()
	rig.wantAttempts("audit not_allowed")
}

func TestAuditedInspectedRequestThatFails(t *testing.T) {
	inBothVersions(t, func(t *testing.T, proto string) {
		rig := newInspectRig(t, proto, withAudit(apiRule()), withDialError(errRefused))
		rig.wantReply(newRequest("DELETE", "/api/x", ""), "502 postern: error method")
		rig.wantReply(newRequest("GET", "/api/x", ""), "502 postern: error")
		rig.wantEnd(0, "audit method: connection refused", refusedByServer)

		rig = newInspectRig(t, proto, withAudit(apiRule()), withFilters(failingWith(&Refusal{Detail: "withheld"})))
		rig.wantReply(newRequest("GET", "/admin", ""), "502 postern: error path")
		rig.wantEnd(0, "audit path: withheld")
	})
}

func TestAuditedInspectedHandshakeThatFails(t *testing.T) {
	opensAll := func(config *Config) { config.Inspection.Opens = func(ruleset.Target) bool { return true } }
	rig := newInspectRig(t, "HTTP/1.1", withAudit(), opensAll)
	rig.transport.TLSClientConfig.RootCAs = x509.NewCertPool()
	rig.wantReply(newRequest("GET", "/", ""), "failed")
	rig.wantEnd(0, "audit not_allowed: "+authorityRejected)

	rig = newInspectRig(t, "HTTP/1.1", withAudit(), opensAll, func(config *Config) {
		config.Inspection.Certificate = func(ruleset.Host) (*tls.Certificate, error) { return nil, errors.New("no key") }
	})
	rig.wantReply(newRequest("GET", "/", ""), "failed")
	rig.wantEnd(0, "audit not_allowed: no key")
}
