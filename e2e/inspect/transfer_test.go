package inspect

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/event"
)

func transfers(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/count":
		size, _ := io.Copy(io.Discard, r.Body)
		fmt.Fprintf(w, "got %d of %d", size, r.ContentLength)
	case "/early":
		http.Error(w, "too big", http.StatusRequestEntityTooLarge)
	case "/moved":
		http.Redirect(w, r, "/count", http.StatusTemporaryRedirect)
	case "/unchanged":
		w.Header().Set("Content-Encoding", "gzip")
		w.WriteHeader(http.StatusNotModified)
	case "/zipped":
		w.Header().Set("Content-Encoding", "gzip")
		zipped := gzip.NewWriter(w)
		defer zipped.Close()
		fmt.Fprint(zipped, "unzipped")
	default:
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(make([]byte, 32<<20)))
	}
}

func TestTransfers(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	n.Web("api.test", http.HandlerFunc(transfers))
	n.Env = append(n.Env, "HOST_TOKEN="+token)
	n.Policy("network: {allow: [{host: api.test, methods: [GET, HEAD, POST, PUT]}]}\ncredentials: [{env: TOKEN, hosts: [api.test], from: {env: HOST_TOKEN}}]")
	n.Shell("head -c 32M /dev/zero >big").Want(0)
	for _, version := range []string{"--http1.1", "--http2"} {
		for _, c := range []struct{ arguments, want string }{
			{"$u/file | cmp - big && echo same", "same"},
			{"-I $u/file | tr A-Z a-z", "content-length: 33554432"},
			{"-r 5-9 $u/file | wc -c", "5"},
			{"--compressed $u/zipped", "unzipped"},
			{"-w '%{http_code}' $u/unchanged", "304"},
			{"-T big $u/count", "got 33554432 of 33554432"},
			{"-T - $u/count <big", "got 33554432 of -1"},
			{"-d '' $u/count", "got 0 of 0"},
			{"-H 'Expect: 100-continue' --expect100-timeout 600 -T big $u/count", "got 33554432 of 33554432"},
			{"-L -d abc $u/moved", "got 3 of 3"},
			{"-H 'Expect: 100-continue' --expect100-timeout 600 -T big $u/early", "too big"},
			{"-H 'Expect:' -X PATCH -T big $u/count", "[method]"},
		} {
			n.Boxed(`u=https://api.test; curl -sS -H "x-api-key: $TOKEN" `+version+" "+c.arguments, "--quiet").Want(0, c.want)
		}
	}
}

// Whether curl drops a refusal depends on how the packets fall, so this asks many times.
func TestRefusalOfAnHTTP2UploadAlwaysArrives(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	n.Policy("network: {allow: [{host: api.test, methods: [GET]}]}")
	n.Boxed(`head -c 32M /dev/zero >big
		for i in $(seq 60); do curl -sS --http2 -H Expect: -T big https://api.test/; done | grep -cF '[method]'`, "--quiet").Want(0, "60\n")
}

func TestRefusalReachesAClientThatSendsEverythingFirst(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	n.Policy("network: {allow: [{host: api.test, methods: [GET]}]}")
	n.Boxed(`for url in https://api.test/ http://api.test/ https://api.anthropic.com/v1/files https://api.anthropic.com/v1/messages; do
		python3 -c 'import requests, sys; print(requests.post(sys.argv[1], b"x" * (65 << 20), headers={"Content-Type": "application/json"}).status_code, end=" ")' $url
		done`, "--preset=anthropic", "--quiet").Want(0, "403 403 403 413")
}

func TestPackageManagersDownloadButCannotPublish(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	n.Write("~/served/package/package.json", `{"name":"pad","version":"1.0.0"}`)
	n.Shell("cd ~/served; tar czf pad.tgz package").Want(0)
	tarball := n.Read("~/served/pad.tgz")
	registry := n.Web("packages.test", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/@acme/pad":
			fmt.Fprint(w, `{"name":"@acme/pad","dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":{"version":"1.0.0","dist":{"tarball":"https://packages.test/pad.tgz"}}}}`)
		case "/pad.tgz":
			fmt.Fprint(w, tarball)
		case "/lib.test/pad/@v/v1.0.0.info":
			fmt.Fprint(w, `{"Version":"v1.0.0"}`)
		case "/lib.test/pad/@v/v1.0.0.mod":
			fmt.Fprint(w, "module lib.test/pad\n")
		case "/lib.test/pad/@v/v1.0.0.zip":
			archive := zip.NewWriter(w)
			defer archive.Close()
			_, _ = archive.Create("lib.test/pad@v1.0.0/pad.go")
		default:
			http.NotFound(w, r)
		}
	}))
	n.Write("~/.npmrc", "registry=https://packages.test/\n")
	n.Write("package.json", `{"name":"mine","version":"1.0.0"}`)
	n.Env = append(n.Env, "GOPROXY=https://packages.test", "GOSUMDB=off", "PATH="+testnet.GoRoot()+"/bin:"+filepath.Dir(testnet.Binary())+":/usr/bin:/bin")
	n.Boxed("go mod download -json lib.test/pad@v1.0.0", "--preset=go-download", "--read", testnet.GoRoot()).Want(0, `"Sum": "h1:`)
	n.Events().WantNoDenial(t)
	n.Boxed("npm install @acme/pad", "--preset=npm-download").Want(0, "added 1 package")
	n.Events().WantNoDenial(t)
	n.Boxed("npm publish --//packages.test/:_authToken=x", "--preset=npm-download").Want(1, "403")
	n.Events().Want(t, event.Event{Verdict: event.Deny, Reason: event.Method, Method: "PUT"})
	if seen := strings.Join(registry.Requests(), " "); strings.Contains(seen, "PUT") {
		t.Errorf("the registry saw %s", seen)
	}
}
