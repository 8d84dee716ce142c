package proxy

import (
	"bufio"
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/postern/postern/event"
)

// maxHead bounds a request line and its header fields together.
const maxHead = 128 << 10

// request is an HTTP/1 request head. net/http interprets it, but what goes on
// to the server is its own lines, so case, order and spelling are kept.
type request struct {
	*http.Request
	line   string
	fields []string
}

// readRequest consumes one request head. It refuses whatever a server could
// frame or address differently than net/http does.
func (s *stream) readRequest() (*request, error) {
	if err := s.fill(); err != nil {
		return nil, err
	}
	if s.pending[0] == recordHandshake {
		return nil, &openingError{event.Protocol, "TLS where HTTP is expected"}
	}
	if !httpguts.IsTokenRune(rune(s.pending[0])) {
		return nil, malformed("not an HTTP request")
	}
	budget := maxHead
	line, err := s.readLine(&budget)
	switch {
	case err != nil:
		return nil, err
	case line == "PRI * HTTP/2.0" || strings.HasPrefix(line, "SSH-"):
		return nil, &openingError{event.Protocol, "only HTTP/1 is carried here"}
	case !strings.HasSuffix(line, " HTTP/1.1") && !strings.HasSuffix(line, " HTTP/1.0"):
		return nil, malformed("not an HTTP request")
	}
	req := &request{line: line}
	req.fields, err = s.readFields(&budget)
	if err != nil {
		return nil, err
	}
	head := req.head()
	req.Request, err = http.ReadRequest(bufio.NewReaderSize(bytes.NewReader(head), len(head)))
	if err != nil {
		return nil, malformed("not a valid HTTP request")
	}
	_, chunked := req.field("Transfer-Encoding")
	_, sized := req.field("Content-Length")
	if chunked && (sized || !req.ProtoAtLeast(1, 1)) {
		return nil, malformed("the request's length is ambiguous")
	}
	return req, nil
}

// readLine consumes a line, which may end in a bare LF, and takes it off budget.
func (s *stream) readLine(budget *int) (string, error) {
	length, err := s.awaitLine(*budget)
	if err != nil {
		return "", err
	}
	line := strings.TrimSuffix(string(s.pending[:length-1]), "\r")
	s.consume(length)
	*budget -= length
	if !httpguts.ValidHeaderFieldValue(line) {
		return "", malformed("a control character in an HTTP request")
	}
	return line, nil
}

// awaitLine reads until a whole line is pending, and returns its length with the LF.
func (s *stream) awaitLine(limit int) (int, error) {
	searched := 0
	for {
		window := s.pending[:min(len(s.pending), limit)]
		if i := bytes.IndexByte(window[searched:], '\n'); i >= 0 {
			return searched + i + 1, nil
		}
		if len(window) == limit {
			return 0, &openingError{event.Limit, fmt.Sprintf("the request's header is over %d KiB", maxHead>>10)}
		}
		searched = len(window)
		if err := s.readMore(); err != nil {
			return 0, err
		}
	}
}

// readFields consumes header or trailer fields and the empty line after them.
func (s *stream) readFields(budget *int) ([]string, error) {
	var fields []string
	for {
		line, err := s.readLine(budget)
		if err != nil || line == "" {
			return fields, err
		}
		if name, _, found := strings.Cut(line, ":"); !found || !httpguts.ValidHeaderFieldName(name) {
			return nil, malformed("an HTTP header field is folded or badly named")
		}
		fields = append(fields, line)
	}
}

// head returns the request line and header as they go on to the server.
func (r *request) head() []byte { return appendFields([]byte(r.line+"\r\n"), r.fields) }

func appendFields(out []byte, fields []string) []byte {
	for _, field := range fields {
		out = append(out, field...)
		out = append(out, "\r\n"...)
	}
	return append(out, "\r\n"...)
}

func isField(field, name string) bool {
	return len(field) > len(name) && field[len(name)] == ':' && strings.EqualFold(field[:len(name)], name)
}

// field returns the value of the first field with this name.
func (r *request) field(name string) (string, bool) {
	for _, field := range r.fields {
		if isField(field, name) {
			return strings.Trim(field[len(name)+1:], " \t"), true
		}
	}
	return "", false
}

func (r *request) remove(names ...string) {
	for _, name := range names {
		r.fields = slices.DeleteFunc(r.fields, func(field string) bool { return isField(field, name) })
	}
}

// describe makes e an event about this request. The query is never recorded.
func (r *request) describe(e event.Event) event.Event {
	e.Proto = event.HTTP
	e.Method = r.Method
	e.Path = r.URL.EscapedPath()
	return e
}

// copyBody passes the request's body from src to dst.
func (r *request) copyBody(dst, src *stream) error {
	if len(r.TransferEncoding) == 0 {
		return src.copyTo(dst, r.ContentLength)
	}
	for {
		budget := maxHead
		line, err := src.readLine(&budget)
		if err != nil {
			return err
		}
		// Extensions are dropped: servers disagree on where they end.
		sizeText, _, _ := strings.Cut(line, ";")
		size, err := strconv.ParseUint(strings.TrimRight(sizeText, " \t"), 16, 62)
		if err != nil {
			return malformed("a bad chunk size")
		}
		if size == 0 {
			trailers, err := src.readFields(&budget)
			if err != nil {
				return err
			}
			return dst.write(appendFields([]byte("0\r\n"), trailers))
		}
		if err := copyChunk(dst, src, int64(size)); err != nil {
			return err
		}
	}
}

func copyChunk(dst, src *stream, size int64) error {
	if err := dst.write(fmt.Appendf(nil, "%x\r\n", size)); err != nil {
		return err
	}
	if err := src.copyTo(dst, size); err != nil {
		return err
	}
	budget := maxHead
	rest, err := src.readLine(&budget)
	if err != nil {
		return err
	}
	if rest != "" {
		return malformed("a chunk is longer than its size")
	}
	return dst.write([]byte("\r\n"))
}
