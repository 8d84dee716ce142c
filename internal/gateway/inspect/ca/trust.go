package ca

import (
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"slices"

	"software.sslmate.com/src/go-pkcs12"
)

// systemBundles are where distributions keep their roots.
var systemBundles = []string{
	"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem",
}

// bundleVariables are how clients that ignore the system's bundle are told of another.
var bundleVariables = []string{
	"SSL_CERT_FILE", "NIX_SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "PIP_CERT", "AWS_CA_BUNDLE",
	"CARGO_HTTP_CAINFO", "DENO_CERT", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "CODEX_CA_CERTIFICATE", "NODE_EXTRA_CA_CERTS",
}

// Trust is what makes clients accept the authority beside the host's own roots.
type Trust struct {
	// Files go into one folder, by name.
	Files map[string][]byte
	// Replace holds the system's bundles, by path.
	Replace map[string][]byte
	// HomeFiles holds the NSS database, by its path from the home.
	HomeFiles map[string][]byte
	Env       map[string]string
}

// Trust returns the files and variables for a task that sees Files in dir.
func (a *Authority) Trust(dir string) (Trust, error) {
	roots := append(hostRoots(), a.cert)
	var bundle []byte
	for _, root := range roots {
		bundle = append(bundle, encode(root)...)
	}
	store, err := pkcs12.Passwordless.EncodeTrustStore(roots, "")
	if err != nil {
		return Trust{}, err
	}
	database, err := nssDatabase(a.cert)
	if err != nil {
		return Trust{}, err
	}
	t := Trust{
		Files:     map[string][]byte{"ca.pem": encode(a.cert), "bundle.pem": bundle, "truststore.p12": store},
		Replace:   make(map[string][]byte),
		HomeFiles: map[string][]byte{".pki/nssdb/cert9.db": database},
		Env:       map[string]string{"JAVA_TOOL_OPTIONS": "-Djavax.net.ssl.trustStore=" + filepath.Join(dir, "truststore.p12")},
	}
	for _, name := range bundleVariables {
		t.Env[name] = filepath.Join(dir, "bundle.pem")
	}
	for _, path := range systemBundles {
		if _, err := os.Stat(path); err == nil {
			t.Replace[path] = bundle
		}
	}
	return t, nil
}

// hostRoots takes certificates alone: a user's bundle may have a key in it.
func hostRoots() []*x509.Certificate {
	var roots []*x509.Certificate
	seen := make(map[string]bool)
	usersBundles := []string{os.Getenv("SSL_CERT_FILE"), os.Getenv("NODE_EXTRA_CA_CERTS")}
	for _, path := range slices.Concat(systemBundles, usersBundles) {
		for _, der := range certificatesIn(path) {
			if seen[string(der)] {
				continue
			}
			seen[string(der)] = true
			if root, err := x509.ParseCertificate(der); err == nil {
				roots = append(roots, root)
			}
		}
	}
	return roots
}

// certificatesIn returns nothing for a file that cannot be read, since most bundles are absent.
func certificatesIn(path string) [][]byte {
	var certificates [][]byte
	content, _ := os.ReadFile(path)
	for {
		block, rest := pem.Decode(content)
		if block == nil {
			return certificates
		}
		if block.Type == "CERTIFICATE" {
			certificates = append(certificates, block.Bytes)
		}
		content = rest
	}
}

func encode(cert *x509.Certificate) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw})
}
