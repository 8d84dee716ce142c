package csi

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/postern/postern/internal/sys/cure"
)

// The kubelet makes only unary calls with small messages. This file has that much
// of gRPC, because the whole library would slow every start of the binary.

const (
	// A message follows one byte that says whether it is compressed, and four with its length.
	prefixSize = 5
	// maxRequest is above what the API server lets a volume's attributes be.
	maxRequest = 4 << 20
)

// gRPC's status codes. The kubelet takes both failures as final: the call has changed nothing.
const (
	statusOK                 = 0
	statusFailedPrecondition = 9
	statusUnimplemented      = 12
)

// methods serves calls by their path, which is /package.Service/Method.
type methods map[string]func(ctx context.Context, request fields) (message, error)

func (m methods) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/grpc")
	method, known := m[r.URL.Path]
	if !known {
		finish(w, statusUnimplemented, "Postern's driver has no "+r.URL.Path)
		return
	}
	var reply message
	request, err := readRequest(http.MaxBytesReader(w, r.Body, maxRequest))
	if err == nil {
		reply, err = method(r.Context(), request)
	}
	if err != nil {
		finish(w, statusFailedPrecondition, cure.Explain(err))
		return
	}
	prefix := binary.BigEndian.AppendUint32([]byte{0}, uint32(len(reply))) //nolint:gosec // A reply is a few names.
	_, _ = w.Write(append(prefix, reply...))                               // The kubelet calls again if it gets none.
	finish(w, statusOK, "")
}

func finish(w http.ResponseWriter, status int, text string) {
	w.Header().Set(http.TrailerPrefix+"Grpc-Status", strconv.Itoa(status))
	w.Header().Set(http.TrailerPrefix+"Grpc-Message", url.PathEscape(text))
}

func readRequest(body io.Reader) (fields, error) {
	frame, err := io.ReadAll(body)
	if err != nil {
		return nil, err
	}
	if len(frame) < prefixSize || frame[0] != 0 || int(binary.BigEndian.Uint32(frame[1:])) != len(frame)-prefixSize {
		return nil, errors.New("the request is not one uncompressed message")
	}
	return parse(frame[prefixSize:])
}

// message is an encoded protocol buffer.
type message []byte

func (m message) with(number protowire.Number, text string) message {
	return protowire.AppendString(protowire.AppendTag(m, number, protowire.BytesType), text)
}

// fields has each value of each field of a message. A number is left encoded.
type fields map[protowire.Number][][]byte

func parse(m message) (fields, error) {
	parsed := make(fields)
	for len(m) > 0 {
		number, kind, size := protowire.ConsumeField(m)
		if size < 0 {
			return nil, protowire.ParseError(size)
		}
		_, _, tagSize := protowire.ConsumeTag(m)
		value := m[tagSize:size]
		if kind == protowire.BytesType {
			value, _ = protowire.ConsumeBytes(value)
		}
		parsed[number] = append(parsed[number], value)
		m = m[size:]
	}
	return parsed, nil
}

func (f fields) text(number protowire.Number) string {
	values := f[number]
	if len(values) == 0 {
		return ""
	}
	return string(values[len(values)-1])
}

func (f fields) isTrue(number protowire.Number) bool {
	value, _ := protowire.ConsumeVarint([]byte(f.text(number)))
	return value != 0
}

func (f fields) textMap(number protowire.Number) (map[string]string, error) {
	const keyField, valueField = 1, 2
	texts := make(map[string]string)
	for _, encoded := range f[number] {
		pair, err := parse(encoded)
		if err != nil {
			return nil, err
		}
		texts[pair.text(keyField)] = pair.text(valueField)
	}
	return texts, nil
}
