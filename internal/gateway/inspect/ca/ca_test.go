package ca

import (
	"crypto/ecdsa"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/postern/postern/ruleset"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newAuthority(t *testing.T, hosts ...string) *Authority {
	t.Helper()
	var patterns []ruleset.Pattern
	for _, host := range hosts {
		pattern, err := ruleset.ParsePattern(host)
		must(t, err)
		patterns = append(patterns, pattern)
	}
	a, err := New(patterns)
	must(t, err)
	return a
}

func issue(t *testing.T, a *Authority, name string) *tls.Certificate {
	t.Helper()
	host, err := ruleset.ParseHost(name)
	must(t, err)
	certificate, err := a.Certificate(host)
	must(t, err)
	return certificate
}

// verify checks a host's certificate as a client that trusts the authority would.
func verify(t *testing.T, a *Authority, name string) error {
	roots := x509.NewCertPool()
	roots.AddCert(a.cert)
	_, err := issue(t, a, name).Leaf.Verify(x509.VerifyOptions{DNSName: name, Roots: roots})
	return err
}

func TestAuthorityIsGoodOnlyForItsHosts(t *testing.T) {
	for _, c := range []struct{ hosts, good, bad []string }{
		{
			hosts: []string{"api.test:8443", "*.wild.test", "**.all.test"},
			good:  []string{"api.test", "a.b.wild.test", "under_score.wild.test", "all.test", "a.all.test"},
			bad:   []string{"other.test", "xapi.test", "api.test.other.test", "203.0.113.1", "2001:db8::1"},
		},
		{
			hosts: []string{"203.0.113.0/25", "2001:db8::1"},
			good:  []string{"203.0.113.127", "2001:db8::1"},
			bad:   []string{"203.0.113.128", "2001:db8::2", "api.test"},
		},
		{
			hosts: []string{"api.test", "203.0.113.1"},
			good:  []string{"api.test", "203.0.113.1"},
			bad:   []string{"other.test", "203.0.113.2", "2001:db8::1"},
		},
		{bad: []string{"api.test", "203.0.113.1"}},
	} {
		a := newAuthority(t, c.hosts...)
		for _, name := range c.good {
			if err := verify(t, a, name); err != nil {
				t.Errorf("%q, for %s: %v", c.hosts, name, err)
			}
		}
		for _, name := range c.bad {
			err := verify(t, a, name)
			invalid, ok := errors.AsType[x509.CertificateInvalidError](err)
			if !ok || invalid.Reason != x509.CANotAuthorizedForThisName {
				t.Errorf("%q, for %s: got %v, want a broken constraint", c.hosts, name, err)
			}
		}
	}
}

func TestCertificatesCanDoNoMoreThanServe(t *testing.T) {
	a := newAuthority(t, "api.test")
	if !a.cert.MaxPathLenZero || !a.cert.PermittedDNSDomainsCritical {
		t.Error("the authority may have others below it, or its constraints may be ignored")
	}
	issued := issue(t, a, "api.test")
	leaf := issued.Leaf
	if leaf.IsCA || len(leaf.ExtKeyUsage) != 1 || leaf.ExtKeyUsage[0] != x509.ExtKeyUsageServerAuth {
		t.Errorf("the certificate is a CA: %t, and has the uses %v", leaf.IsCA, leaf.ExtKeyUsage)
	}
	key, ok := issued.PrivateKey.(*ecdsa.PrivateKey)
	if !ok || !key.PublicKey.Equal(leaf.PublicKey) || key.Equal(a.key) {
		t.Error("the certificate has no key of its own")
	}
	if days := leaf.NotAfter.Sub(leaf.NotBefore) / (24 * time.Hour); days > 398 {
		t.Errorf("it is valid for %d days, which browsers refuse", days)
	}
	if another := newAuthority(t, "api.test"); leaf.CheckSignatureFrom(another.cert) == nil {
		t.Error("two authorities share a key")
	}
}

func TestCacheIsSharedAndBounded(t *testing.T) {
	a := newAuthority(t, "*.wild.test")
	host, err := ruleset.ParseHost("first.wild.test")
	must(t, err)
	var got [4]*tls.Certificate
	var clients sync.WaitGroup
	for i := range got {
		clients.Go(func() { got[i], _ = a.Certificate(host) })
	}
	clients.Wait()
	for _, certificate := range got {
		if certificate != issue(t, a, "first.wild.test") {
			t.Error("one host got two certificates")
		}
	}
	for i := range maxIssued {
		issue(t, a, fmt.Sprintf("n%d.wild.test", i))
	}
	if len(a.issued) > maxIssued {
		t.Errorf("%d certificates are kept", len(a.issued))
	}
	must(t, verify(t, a, "first.wild.test"))
}
