// Package ca is a run's certificate authority, and the files that make clients trust it.
package ca

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base32"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/postern/postern/ruleset"
)

const (
	// A run may last long, and its key dies with it. Browsers refuse more than 398 days.
	lifetime = 365 * 24 * time.Hour
	// maxIssued bounds the cache, since under a wildcard the task chooses the names.
	maxIssued = 1024
)

// Authority signs for the inspected hosts alone. It writes no key anywhere.
type Authority struct {
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
	// leafKey is the key of every certificate that the authority issues.
	leafKey *ecdsa.PrivateKey

	mu     sync.Mutex
	issued map[ruleset.Host]*tls.Certificate
}

// New makes an authority that is name-constrained to the patterns.
func New(hosts []ruleset.Pattern) (*Authority, error) {
	key, err := NewKey()
	if err != nil {
		return nil, err
	}
	return NewWithKey(hosts, key)
}

// NewWithKey is New for a task that outlives its gateway. A client that trusts
// one authority with this key also accepts what the next one issues.
func NewWithKey(hosts []ruleset.Pattern, key *ecdsa.PrivateKey) (*Authority, error) {
	leafKey, err := NewKey()
	if err != nil {
		return nil, err
	}
	public, err := key.PublicKey.Bytes()
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256(public)
	tag := base32.StdEncoding.EncodeToString(sum[:5])
	a := &Authority{key: key, leafKey: leafKey, issued: make(map[ruleset.Host]*tls.Certificate)}
	template := &x509.Certificate{
		Subject:               pkix.Name{Organization: []string{"Postern"}, CommonName: "Postern run CA " + tag},
		IsCA:                  true,
		BasicConstraintsValid: true,
		MaxPathLenZero:        true,
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
	}
	constrain(template, hosts)
	a.cert, err = a.sign(template, template, key)
	if err != nil {
		return nil, err
	}
	return a, nil
}

// NewKey returns a key for an authority.
func NewKey() (*ecdsa.PrivateKey, error) { return ecdsa.GenerateKey(elliptic.P256(), rand.Reader) }

// constrain covers both kinds of name, because a kind without a constraint is unlimited.
func constrain(template *x509.Certificate, hosts []ruleset.Pattern) {
	template.PermittedDNSDomainsCritical = true
	for _, host := range hosts {
		if prefix := host.Range(); prefix.IsValid() {
			template.PermittedIPRanges = append(template.PermittedIPRanges, ipNet(prefix))
		} else {
			template.PermittedDNSDomains = append(template.PermittedDNSDomains, host.Name())
		}
	}
	if len(template.PermittedDNSDomains) == 0 {
		template.PermittedDNSDomains = []string{"invalid"} // a domain that is reserved never to exist
	}
	if len(template.PermittedIPRanges) == 0 {
		template.ExcludedIPRanges = []*net.IPNet{
			ipNet(netip.MustParsePrefix("0.0.0.0/0")),
			ipNet(netip.MustParsePrefix("::/0")),
		}
	}
}

func ipNet(prefix netip.Prefix) *net.IPNet {
	addr := prefix.Addr()
	return &net.IPNet{IP: addr.AsSlice(), Mask: net.CIDRMask(prefix.Bits(), addr.BitLen())}
}

// Certificate returns what the task is shown for a host.
func (a *Authority) Certificate(host ruleset.Host) (*tls.Certificate, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if issued := a.issued[host]; issued != nil {
		return issued, nil
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{Organization: []string{"Postern"}},
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if host.Name() != "" {
		template.DNSNames = []string{host.Name()}
	} else {
		template.IPAddresses = []net.IP{host.Addr().AsSlice()}
	}
	leaf, err := a.sign(template, a.cert, a.leafKey)
	if err != nil {
		return nil, err
	}
	if len(a.issued) >= maxIssued {
		clear(a.issued)
	}
	a.issued[host] = &tls.Certificate{Certificate: [][]byte{leaf.Raw}, PrivateKey: a.leafKey, Leaf: leaf}
	return a.issued[host], nil
}

func (a *Authority) sign(template, parent *x509.Certificate, subject *ecdsa.PrivateKey) (*x509.Certificate, error) {
	now := time.Now()
	template.NotBefore = now.Add(-time.Hour)
	template.NotAfter = now.Add(lifetime)
	der, err := x509.CreateCertificate(rand.Reader, template, parent, &subject.PublicKey, a.key)
	if err != nil {
		return nil, err
	}
	return x509.ParseCertificate(der)
}
