package testnet

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"sync"
	"time"
)

// CAFile is the system's bundle, which in the test network holds the test CA alone.
const CAFile = "/etc/ssl/certs/ca-certificates.crt"

// Authority issues the world's certificates.
type Authority struct {
	PEM  []byte
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

// CA returns the authority that the test network's system trusts.
var CA = sync.OnceValue(NewAuthority)

// NewAuthority returns one that nothing trusts.
func NewAuthority() *Authority {
	issued := new(Authority).issue(&x509.Certificate{
		Subject:               pkix.Name{CommonName: "Postern test CA"},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	})
	key, _ := issued.PrivateKey.(*ecdsa.PrivateKey)
	encoded := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issued.Leaf.Raw})
	return &Authority{PEM: encoded, cert: issued.Leaf, key: key}
}

// TLS returns a server configuration that is valid for the names.
func (a *Authority) TLS(names ...string) *tls.Config {
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: names[0]},
		DNSNames:    names,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	return &tls.Config{Certificates: []tls.Certificate{a.issue(template)}, MinVersion: tls.VersionTLS12}
}

// issue signs a certificate for a new key. The zero Authority has it sign itself.
func (a *Authority) issue(template *x509.Certificate) tls.Certificate {
	template.NotBefore = time.Now().Add(-time.Hour)
	template.NotAfter = time.Now().Add(24 * time.Hour)
	key := orPanic(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	parent, signer := a.cert, a.key
	if parent == nil {
		parent, signer = template, key
	}
	der := orPanic(x509.CreateCertificate(rand.Reader, template, parent, &key.PublicKey, signer))
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: orPanic(x509.ParseCertificate(der))}
}

func orPanic[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
