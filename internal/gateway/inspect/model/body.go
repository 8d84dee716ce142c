package model

import (
	"bytes"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strings"

	"golang.org/x/sync/semaphore"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/gateway/inspect/httpbody"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/proxy"
)

// MaxBody is the largest request that is judged, as sent and once decoded.
const MaxBody = 64 << 20

// Memory bounds the bytes of all the requests that are held at once. Others wait their turn.
type Memory struct {
	bytes *semaphore.Weighted
}

// NewMemory returns a Memory for all the Filters of a process to share.
func NewMemory() *Memory { return &Memory{bytes: semaphore.NewWeighted(6 * MaxBody)} }

// heldBody is a request's body, with its share of a Memory.
type heldBody struct {
	plain    []byte
	memory   *Memory
	reserved int64
}

func (b *heldBody) release() { b.keepOnly(0) }

func (b *heldBody) keepOnly(size int64) {
	b.memory.bytes.Release(b.reserved - size)
	b.reserved = size
}

// hold reads the whole body, and leaves the request ready to send it as it came.
func (m *Memory) hold(request *http.Request, api policy.API) (*heldBody, error) {
	// Ollama reads JSON whatever the type says, and its own examples send none.
	isJSON := api == policy.Ollama || declaresJSON(request.Header)
	if !isJSON || request.Body == nil {
		return nil, refuse(event.Malformed, "the request needs a body of type application/json")
	}
	if request.ContentLength > MaxBody {
		return nil, errTooLarge()
	}
	body := &heldBody{memory: m, reserved: mostNeeded(request)}
	if err := m.bytes.Acquire(request.Context(), body.reserved); err != nil {
		return nil, err
	}
	if err := body.read(request); err != nil {
		body.release()
		return nil, err
	}
	return body, nil
}

func declaresJSON(header http.Header) bool {
	kind, parameters, _ := mime.ParseMediaType(strings.Join(header["Content-Type"], ","))
	charset := parameters["charset"]
	return kind == "application/json" && (charset == "" || strings.EqualFold(charset, "utf-8"))
}

// mostNeeded returns the most that a request's body can take, as sent and decoded.
func mostNeeded(request *http.Request) int64 {
	size := request.ContentLength
	if size < 0 {
		size = MaxBody
	}
	if httpbody.IsEncoded(request.Header) {
		size += MaxBody
	}
	return size
}

// read also gives back the memory that turned out not to be needed.
func (b *heldBody) read(request *http.Request) error {
	sent, err := readBounded(request.Body)
	if err != nil {
		return err
	}
	b.plain = sent
	held := len(sent)
	if httpbody.IsEncoded(request.Header) {
		b.plain, err = decode(request.Header, sent)
		if err != nil {
			return err
		}
		held += len(b.plain)
	}
	b.keepOnly(min(b.reserved, int64(held)))
	request.Body = io.NopCloser(bytes.NewReader(sent))
	return nil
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
