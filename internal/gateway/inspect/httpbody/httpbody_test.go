package httpbody

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
)

const plain = "the plain text"

// fakeBody notes whether it was closed.
type fakeBody struct {
	*bytes.Reader
	closed bool
}

func newBody(content []byte) *fakeBody { return &fakeBody{Reader: bytes.NewReader(content)} }

func (b *fakeBody) Close() error {
	b.closed = true
	return nil
}

func pack(t *testing.T, coding string) []byte {
	var packed bytes.Buffer
	var writer io.WriteCloser
	var err error
	switch coding {
	case "gzip":
		writer = gzip.NewWriter(&packed)
	case "deflate":
		writer = zlib.NewWriter(&packed)
	case "zstd":
		writer, err = zstd.NewWriter(&packed)
	}
	if err != nil {
		t.Fatal(err)
	}
	_, err = io.WriteString(writer, plain)
	if err := errors.Join(err, writer.Close()); err != nil {
		t.Fatal(err)
	}
	return packed.Bytes()
}

func decode(t *testing.T, coding string, content []byte) io.Reader {
	reader, err := Decoder(http.Header{"Content-Encoding": {coding}}, newBody(content))
	if err != nil {
		t.Fatal(err)
	}
	return reader
}

func TestMakePlain(t *testing.T) {
	for name, coding := range map[string]string{"gzip": "gzip", " X-GZIP ": "gzip", "deflate": "deflate", "zstd": "zstd"} {
		packed := pack(t, coding)
		body := newBody(packed)
		reply := &http.Response{Header: http.Header{"Content-Encoding": {name}, "Content-Length": {"9"}}, ContentLength: 9, Body: body}
		if err := MakePlain(reply); err != nil {
			t.Fatal(err)
		}
		if body.Len() != len(packed) {
			t.Errorf("%s: the body was read early, which would hold back a stream's header", name)
		}
		got, err := io.ReadAll(reply.Body)
		if err != nil || string(got) != plain {
			t.Errorf("%s: read %q (%v)", name, got, err)
		}
		reply.Body.Close()
		if len(reply.Header) > 0 || reply.ContentLength != -1 || !body.closed {
			t.Errorf("%s: left %q and a length of %d; closed: %t", name, reply.Header, reply.ContentLength, body.closed)
		}
	}
}

func TestRepliesWithNothingToUndoStayAsTheyAre(t *testing.T) {
	coded := func(name string) http.Header { return http.Header{"Content-Encoding": {name}} }
	for name, reply := range map[string]*http.Response{
		"no coding": {Body: newBody(nil)},
		"identity":  {Header: coded("identity"), Body: newBody(nil)},
		"no body":   {Header: coded("br"), Body: http.NoBody},
		"upgraded":  {Header: coded("gzip"), Body: newBody(nil), StatusCode: http.StatusSwitchingProtocols},
	} {
		body := reply.Body
		if err := MakePlain(reply); err != nil || reply.Body != body || reply.ContentLength != 0 {
			t.Errorf("%s: got %+v (%v)", name, reply, err)
		}
	}
}

func TestUnknownAndStackedCodingsAreRefused(t *testing.T) {
	for _, codings := range [][]string{{"br"}, {"gzip, gzip"}, {"gzip", "gzip"}, {"identity", "br"}, {"", "br"}} {
		body := newBody(nil)
		err := MakePlain(&http.Response{Header: http.Header{"Content-Encoding": codings}, Body: body})
		if !errors.Is(err, ErrCoding) || !body.closed {
			t.Errorf("%q gives %v; closed: %t", codings, err, body.closed)
		}
	}
}

func TestCutBodyIsAnError(t *testing.T) {
	for _, coding := range []string{"gzip", "deflate", "zstd"} {
		packed := pack(t, coding)
		for size := 1; size < len(packed); size++ {
			if got, err := io.ReadAll(decode(t, coding, packed[:size])); err == nil {
				t.Errorf("%s: %d of %d bytes read as %q", coding, size, len(packed), got)
			}
		}
	}
}

// A second attempt would begin in the middle of the body, and might find a stream there.
func TestBadHeaderIsAnErrorForGood(t *testing.T) {
	const headerSize = 10
	reader := decode(t, "gzip", append([]byte(strings.Repeat("x", headerSize)), pack(t, "gzip")...))
	for range 2 {
		if got, err := io.ReadAll(reader); !errors.Is(err, gzip.ErrHeader) {
			t.Errorf("read %q (%v)", got, err)
		}
	}
}

func TestZstdWindowIsBounded(t *testing.T) {
	// The frame asks for a window of 2^log bytes, and holds one raw block of one byte.
	frame := func(log byte) []byte { return []byte{0x28, 0xb5, 0x2f, 0xfd, 0, (log - 10) << 3, 9, 0, 0, 'x'} }
	if got, err := io.ReadAll(decode(t, "zstd", frame(24))); err != nil || string(got) != "x" {
		t.Errorf("with 16 MiB, read %q (%v)", got, err)
	}
	if _, err := io.ReadAll(decode(t, "zstd", frame(25))); !errors.Is(err, zstd.ErrWindowSizeExceeded) {
		t.Errorf("32 MiB gives %v", err)
	}
}

func TestAskReadable(t *testing.T) {
	for accepted, want := range map[string]string{"br, gzip;q=0.5": "gzip", "br": "identity", "*": "identity", "": ""} {
		request := &http.Request{Header: http.Header{"Accept-Encoding": {accepted}}}
		AskReadable(request)
		if got := request.Header.Get("Accept-Encoding"); got != want {
			t.Errorf("%q became %q, want %q", accepted, got, want)
		}
	}
}
