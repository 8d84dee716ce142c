package model

import (
	"bytes"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strings"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/gateway/inspect/httpbody"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/proxy"
)

// MaxBody is the largest request that is judged, as sent and once decoded.
const MaxBody = 64 << 20

// bodyMemory bounds the bytes of all requests that are held at once; others wait.
var bodyMemory = sync.OnceValue(func() *semaphore.Weighted { return semaphore.NewWeighted(6 * MaxBody) })

type heldBody struct {
	plain    []byte
	reserved int64
}

func (b *heldBody) release() { b.keepOnly(0) }

func (b *heldBody) keepOnly(size int64) {
	bodyMemory().Release(b.reserved - size)
	b.reserved = size
}

// readBody holds the whole body back, and leaves the request ready to send it as it came.
func readBody(request *http.Request, api policy.API) (*heldBody, error) {
	kind, parameters, _ := mime.ParseMediaType(strings.Join(request.Header["Content-Type"], ","))
	// Ollama reads JSON whatever the type says, and its own examples send none.
	if charset := parameters["charset"]; api != policy.Ollama && (kind != "application/json" || charset != "" && !strings.EqualFold(charset, "utf-8")) || request.Body == nil {
		return nil, refuse(event.Malformed, "the request needs a body of type application/json")
	}
	if request.ContentLength > MaxBody {
		return nil, errTooLarge()
	}
	body := &heldBody{reserved: request.ContentLength}
	if body.reserved < 0 {
		body.reserved = MaxBody
	}
	if httpbody.IsEncoded(request.Header) {
		body.reserved += MaxBody
	}
	if err := bodyMemory().Acquire(request.Context(), body.reserved); err != nil {
		return nil, err
	}
	sent, err := readBounded(request.Body)
	held := len(sent)
	if body.plain = sent; err == nil && httpbody.IsEncoded(request.Header) {
		body.plain, err = decode(request.Header, sent)
		held += len(body.plain)
	}
	if err != nil {
		body.release()
		return nil, err
	}
	body.keepOnly(min(body.reserved, int64(held)))
	request.Body = io.NopCloser(bytes.NewReader(sent))
	return body, nil
}

func decode(header http.Header, sent []byte) ([]byte, error) {
	plain, err := httpbody.Decoder(header, io.NopCloser(bytes.NewReader(sent)))
	if err != nil {
		return nil, refuse(event.Malformed, err.Error())
	}
	return readBounded(plain)
}

func readBounded(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxBody+1))
	if len(data) > MaxBody {
		return nil, errTooLarge()
	}
	if err != nil {
		return nil, refuse(event.Malformed, "the body is cut short or badly encoded")
	}
	return data, nil
}

func errTooLarge() error {
	return &proxy.Refusal{Reason: event.Limit, Detail: fmt.Sprintf("a model request may have %d MiB", MaxBody>>20), Status: http.StatusRequestEntityTooLarge}
}
