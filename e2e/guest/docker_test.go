package guest

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/event"
)

// docker is the distribution's client, which can build without a plug-in.
const docker = "/usr/bin/docker"

// serveImage offers registry.test/fetch. That image holds one program, and no certificates.
func serveImage(t *testing.T, n *testnet.Net) {
	t.Helper()
	program, err := os.ReadFile(filepath.Join(filepath.Dir(testnet.Binary()), "fetch"))
	testnet.Must(t, err)
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	testnet.Must(t, archive.WriteHeader(&tar.Header{Name: "fetch", Mode: 0o755, Size: int64(len(program))}))
	_, err = archive.Write(program)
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
	// The daemon gives a handshake 10 seconds, and its first may take longer on a busy machine.
	g.sh("for try in 1 2 3 4; do " + docker + " pull registry.test/fetch && exit; done; false").Want(0)
	g.Write("image/Dockerfile", `FROM registry.test/fetch
		RUN ["/fetch", "https://api.test/build", "http://from-build.test/"]`)
	g.sh(docker+" build -t built image").Want(0, "/build is authorised: false", "lookup from-build.test", "Successfully tagged")
	g.awaitEvent(event.Event{Verdict: event.Allow, Host: "registry.test"})
	g.awaitEvent(event.Event{Verdict: event.Deny, Proto: event.DNS, Host: "from-build.test"})

	g.sh(docker + " run -d --name web -e API_TOKEN built /fetch https://api.test/run http://" + unlistedAddr + ":8080/ stay").Want(0)
	g.awaitEvent(event.Event{Verdict: event.Allow, Host: "api.test", Path: "/run"})
	g.awaitEvent(event.Event{Verdict: event.Deny, Port: 8080, Reason: event.DirectIP})
	g.sh(docker+" exec web /fetch https://api.test/exec").Want(0, "/exec is authorised: true").Without(secret)
}
