package inspect

import (
	"testing"

	"github.com/postern/postern/e2e/testnet"
)

// Postern writes the NSS database itself, so NSS's own tool must be able to read, use and change it.
func TestCertutilAcceptsTheNSSDatabase(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	n.Web("good.test", nil)
	n.Policy(inspectGood)
	n.Write("other.pem", string(testnet.NewAuthority().PEM))
	n.Write("fetch.py", `import ssl; print(ssl.get_server_certificate(("good.test", 443)))`)
	n.Boxed(`nss() { certutil -d sql:$HOME/.pki/nssdb "$@"; }
		python3 -c 'import sqlite3, sys; print("integrity:", *sqlite3.connect(sys.argv[1]).execute("PRAGMA integrity_check").fetchone())' ~/.pki/nssdb/cert9.db
		python3 fetch.py >leaf.pem
		nss -A -n leaf -t ,, -i leaf.pem
		nss -A -n other -t C,, -i other.pem
		nss -L | tr -s ' '
		nss -V -e -u V -n leaf`).
		Want(0, "integrity: ok", "Postern C,,", "other C,,", "certificate is valid")
}
