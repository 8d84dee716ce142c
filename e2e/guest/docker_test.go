package guest

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"path"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/event"
)

// docker is the distribution's client, which suits its daemon.
const docker = "/usr/bin/docker"

// serveImage offers registry.test/small. That image holds one file, since a guest takes long to unpack a program.
func serveImage(t *testing.T, n *testnet.Net) {
	t.Helper()
	const page = "from the image"
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	testnet.Must(t, archive.WriteHeader(&tar.Header{Name: "page", Mode: 0o644, Size: int64(len(page))}))
	_, err := archive.Write([]byte(page))
	testnet.Must(t, errors.Join(err, archive.Close()))

	const manifestType = "application/vnd.oci.image.manifest.v1+json"
	blobs := make(map[string][]byte)
	add := func(kind string, content []byte) (digest, descriptor string) {
		digest = fmt.Sprintf("sha256:%x", sha256.Sum256(content))
		blobs[digest] = content
		return digest, fmt.Sprintf(`{"mediaType":"application/vnd.oci.image.%s","digest":%q,"size":%d}`, kind, digest, len(content))
	}
	layerDigest, layers := add("layer.v1.tar", layer.Bytes())
	_, config := add("config.v1+json",
		fmt.Appendf(nil, `{"architecture":"amd64","os":"linux","config":{},"rootfs":{"type":"layers","diff_ids":[%q]}}`, layerDigest))
	manifestDigest, _ := add("manifest.v1+json",
		fmt.Appendf(nil, `{"schemaVersion":2,"mediaType":%q,"config":%s,"layers":[%s]}`, manifestType, config, layers))
	blobs["latest"] = blobs[manifestDigest]
	n.Web("registry.test", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		content := blobs[path.Base(r.URL.Path)]
		w.Header().Set("Content-Type", manifestType)
		w.Header().Set("Content-Length", strconv.Itoa(len(content)))
		_, _ = w.Write(content)
	}))
}

// lacksDocker takes the daemon away for a moment. The next step shows that it starts once it is there.
func lacksDocker(g rootGuest) {
	g.sh(`dockerd=$(command -v dockerd); mount --bind /dev/null $dockerd
		curl -sS --unix-socket /var/run/docker.sock http://docker/version; umount $dockerd`).
		Want(0, "Docker is not installed", "apt-get install docker.io")
}

func runsContainers(g rootGuest) {
	defer func() {
		if g.t.Failed() {
			g.t.Log(g.Postern("log").Stdout, g.sh("tail /var/log/docker.log").Stdout)
		}
	}()
	g.Shell("cp " + filepath.Join(filepath.Dir(testnet.Binary()), "fetch") + " .").Want(0)
	const run = docker + ` run -d --name web -p 8080:80 -e API_TOKEN -v "$PWD:/src" registry.test/small ` +
		"/src/fetch https://api.test/run http://unlisted.test/ http://" + unlistedAddr + ":8080/ serve"
	// The daemon gives a handshake 10 seconds, and its first may take longer on a busy machine.
	g.sh("for try in 1 2 3 4; do " + run + " && exit; done; false").Want(0)
	g.awaitEvent(event.Event{Verdict: event.Allow, Host: "registry.test"})
	g.awaitEvent(event.Event{Verdict: event.Allow, Host: "api.test", Path: "/run"})
	g.awaitEvent(event.Event{Verdict: event.Deny, Proto: event.DNS, Host: "unlisted.test"})
	g.awaitEvent(event.Event{Verdict: event.Deny, Port: 8080, Reason: event.DirectIP})
	g.Shell("until curl -s http://127.0.0.1:8080/page; do sleep 0.2; done").Want(0, "from the image")
}
