package ca

import (
	"crypto/x509"
	"encoding/pem"
	"maps"
	"path/filepath"

	"software.sslmate.com/src/go-pkcs12"

	"github.com/postern/postern/internal/gateway/inspect/roots"
)

const (
	bundleFile = "bundle.pem"
	javaFile   = "truststore.p12"
)

// Variables returns what leads clients to the files of Authority.Trust in dir, on any machine.
func Variables(dir string) map[string]string {
	variables := map[string]string{"JAVA_TOOL_OPTIONS": "-Djavax.net.ssl.trustStore=" + filepath.Join(dir, javaFile)}
	for _, name := range roots.BundleVariables() {
		variables[name] = filepath.Join(dir, bundleFile)
	}
	return variables
}

// Trust is what makes the clients in a box accept the host's roots, and the run's authority if it has one.
type Trust struct {
	// Files go into one folder, by name.
	Files map[string][]byte
	// Replace holds the system's bundles, by path.
	Replace map[string][]byte
	// HomeFiles holds the NSS database, by its path from the home.
	HomeFiles map[string][]byte
	Env       map[string]string
}

// TrustRoots returns the files and variables for a task that sees Files in dir, and has no host inspected.
func TrustRoots(dir string, host *roots.Roots) Trust {
	return trustBundle(dir, host.All(), host)
}

func trustBundle(dir string, certificates []*x509.Certificate, host *roots.Roots) Trust {
	var bundle []byte
	for _, certificate := range certificates {
		bundle = append(bundle, encode(certificate)...)
	}
	t := Trust{Files: map[string][]byte{bundleFile: bundle}, Replace: make(map[string][]byte), Env: make(map[string]string)}
	for _, name := range host.Variables() {
		t.Env[name] = filepath.Join(dir, bundleFile)
	}
	for _, path := range host.SystemBundles() {
		t.Replace[path] = bundle
	}
	return t
}

// Trust is TrustRoots with the authority added, which Java and Chromium are told of too.
func (a *Authority) Trust(dir string, host *roots.Roots) (Trust, error) {
	certificates := append(host.All(), a.cert)
	store, err := pkcs12.Passwordless.EncodeTrustStore(certificates, "")
	if err != nil {
		return Trust{}, err
	}
	database, err := nssDatabase(a.cert)
	if err != nil {
		return Trust{}, err
	}
	t := trustBundle(dir, certificates, host)
	t.Files["ca.pem"] = encode(a.cert)
	t.Files[javaFile] = store
	t.HomeFiles = map[string][]byte{".pki/nssdb/cert9.db": database}
	maps.Copy(t.Env, Variables(dir))
	return t, nil
}

func encode(cert *x509.Certificate) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw})
}
