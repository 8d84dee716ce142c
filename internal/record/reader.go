package record

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"time"

	"github.com/postern/postern/event"
)

// maxLine is far above the longest line that a Writer makes.
const maxLine = 64 << 10

// LineError is a complete line that cannot be decoded. Reading can go on after it.
type LineError struct {
	Path   string
	Offset int64
	Err    error
}

func (e *LineError) Error() string {
	return fmt.Sprintf("%s: the line at byte %d is unreadable: %v", e.Path, e.Offset, e.Err)
}

func (e *LineError) Unwrap() error { return e.Err }

// Reader reads one stream of a record in constant memory.
type Reader[T any] struct {
	decode func(line []byte) (T, error)
	file   *os.File
	lines  *bufio.Reader
	offset int64
}

// OpenEvents starts reading at offset, which is 0 or an earlier Reader's Offset.
func OpenEvents(dir string, offset int64) (*Reader[event.Event], error) {
	return openStream(dir, EventsFile, offset, decodeEvent)
}

func openStream[T any](dir, name string, offset int64, decode func([]byte) (T, error)) (*Reader[T], error) {
	file, err := openRegular(filepath.Join(dir, name))
	if err != nil {
		return nil, err
	}
	r := &Reader[T]{decode: decode, file: file, lines: bufio.NewReaderSize(file, maxLine), offset: offset}
	if err := r.rewind(); err != nil {
		file.Close()
		return nil, err
	}
	return r, nil
}

// Next returns the next line, a *LineError, or io.EOF. A last line without
// its newline is left unread, so Next may be called again once the file grows.
func (r *Reader[T]) Next() (T, error) {
	var none T
	line, err := r.lines.ReadSlice('\n')
	length := len(line)
	for errors.Is(err, bufio.ErrBufferFull) {
		line, err = r.lines.ReadSlice('\n')
		length += len(line)
	}
	if err != nil {
		if rewindErr := r.rewind(); rewindErr != nil {
			return none, rewindErr
		}
		return none, err
	}
	start := r.offset
	r.offset += int64(length)
	if length > maxLine {
		return none, &LineError{Path: r.file.Name(), Offset: start, Err: errors.New("it is too long")}
	}
	decoded, err := r.decode(line)
	if err != nil {
		return none, &LineError{Path: r.file.Name(), Offset: start, Err: err}
	}
	return decoded, nil
}

func decodeEvent(line []byte) (event.Event, error) {
	var e event.Event
	err := json.Unmarshal(line, &e)
	switch {
	case e.V > event.Version:
		return e, ErrNewer
	case err == nil && (e.V < 1 || e.Verdict == ""):
		return e, errors.New("it is not an event")
	}
	return e, err
}

// Offset is the position after the last complete line read.
func (r *Reader[T]) Offset() int64 { return r.offset }

// Close closes the file.
func (r *Reader[T]) Close() error { return r.file.Close() }

func (r *Reader[T]) rewind() error {
	r.lines.Reset(r.file)
	_, err := r.file.Seek(r.offset, io.SeekStart)
	return err
}

// Events yields the events written so far. It goes on after a *LineError and
// ends after any other error.
func Events(dir string) iter.Seq2[event.Event, error] {
	return stream(dir, OpenEvents, func() bool { return false })
}

// Follow is Events that waits for more until the run or ctx ends. It calls
// idle whenever it has caught up.
func Follow(ctx context.Context, dir string, idle func()) iter.Seq2[event.Event, error] {
	return stream(dir, OpenEvents, whileLive(ctx, dir, idle))
}

// whileLive returns a retry for stream, which waits a moment.
func whileLive(ctx context.Context, dir string, idle func()) func() bool {
	const pollInterval = 100 * time.Millisecond
	live := true
	return func() bool {
		idle()
		if !live {
			return false
		}
		// Once the writer is gone, read one more time for its last lines.
		live = IsLive(dir)
		if !live {
			return true
		}
		select {
		case <-ctx.Done():
			return false
		case <-time.After(pollInterval):
			return true
		}
	}
}

// stream calls retry at the end of the file, to ask whether to read on.
func stream[T any](dir string, open func(dir string, offset int64) (*Reader[T], error), retry func() bool) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		r, err := open(dir, 0)
		if err != nil {
			var none T
			yield(none, err)
			return
		}
		defer r.Close()
		for {
			e, err := r.Next()
			if errors.Is(err, io.EOF) {
				if retry() {
					continue
				}
				return
			}
			_, badLine := errors.AsType[*LineError](err)
			canGoOn := err == nil || badLine
			if !yield(e, err) || !canGoOn {
				return
			}
		}
	}
}
