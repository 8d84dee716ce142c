// Package httpbody undoes content codings, so that filters see what a body says.
package httpbody

import (
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/klauspost/compress/zstd"
)

// ErrCoding marks a coding that cannot be undone.
var ErrCoding = errors.New("its Content-Encoding is not gzip, deflate or zstd")

// Decoder returns a reader of the plain body. It reads nothing until it is read itself.
func Decoder(header http.Header, body io.ReadCloser) (io.ReadCloser, error) {
	d := &decoder{body: body}
	switch coding(header) {
	case "", "identity":
		return body, nil
	case "gzip", "x-gzip":
		d.open = func() (io.ReadCloser, error) { return gzip.NewReader(body) }
	case "deflate":
		d.open = func() (io.ReadCloser, error) { return zlib.NewReader(body) }
	case "zstd":
		d.open = func() (io.ReadCloser, error) { return openZstd(body) }
	default:
		return nil, ErrCoding
	}
	return d, nil
}

// IsEncoded reports whether the header names a coding.
func IsEncoded(header http.Header) bool { return coding(header) != "" && coding(header) != "identity" }

func coding(header http.Header) string {
	return strings.ToLower(strings.TrimSpace(strings.Join(header["Content-Encoding"], ",")))
}

func openZstd(body io.Reader) (io.ReadCloser, error) {
	const maxWindow = 16 << 20
	reader, err := zstd.NewReader(body, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
	if err != nil {
		return nil, err
	}
	return reader.IOReadCloser(), nil
}

type decoder struct {
	body  io.ReadCloser
	open  func() (io.ReadCloser, error)
	plain io.ReadCloser
}

func (d *decoder) Read(p []byte) (int, error) {
	if d.plain == nil {
		plain, err := d.open()
		if err != nil {
			return 0, err
		}
		d.plain = plain
	}
	return d.plain.Read(p)
}

// Close leaves the plain reader alone: it holds only memory, and may be in a Read.
func (d *decoder) Close() error { return d.body.Close() }

// AskReadable limits a request to the codings that MakePlain can undo.
func AskReadable(request *http.Request) {
	if accepted := request.Header.Get("Accept-Encoding"); strings.Contains(accepted, "gzip") {
		request.Header.Set("Accept-Encoding", "gzip")
	} else if accepted != "" {
		request.Header.Set("Accept-Encoding", "identity")
	}
}

// MakePlain turns a reply into the same without a coding. On error it closes the body.
func MakePlain(reply *http.Response) error {
	if !IsEncoded(reply.Header) || reply.Body == http.NoBody || reply.StatusCode == http.StatusSwitchingProtocols {
		return nil
	}
	plain, err := Decoder(reply.Header, reply.Body)
	if err != nil {
		reply.Body.Close()
		return err
	}
	reply.Body, reply.ContentLength = plain, -1
	reply.Header.Del("Content-Encoding")
	reply.Header.Del("Content-Length")
	return nil
}
