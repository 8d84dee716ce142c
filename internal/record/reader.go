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

// LineError is a complete line that holds no readable event. Reading can go on after it.
type LineError struct {
	Path   string
	Offset int64
	Err    error
}

func (e *LineError) Error() string {
	return fmt.Sprintf("%s: the line at byte %d is unreadable: %v", e.Path, e.Offset, e.Err)
}

func (e *LineError) Unwrap() error { return e.Err }

// Reader streams a record's events in constant memory.
type Reader struct {
	file   *os.File
	lines  *bufio.Reader
	offset int64
}

// OpenEvents starts reading at offset, which is 0 or an earlier Reader's Offset.
func OpenEvents(dir string, offset int64) (*Reader, error) {
	file, err := openRegular(filepath.Join(dir, EventsFile))
	if err != nil {
		return nil, err
	}
	r := &Reader{file: file, lines: bufio.NewReaderSize(file, maxLine), offset: offset}
	if err := r.rewind(); err != nil {
		file.Close()
		return nil, err
	}
	return r, nil
}

// Next returns the next event, a *LineError, or io.EOF. A last line without
// its newline is left unread, so Next may be called again once the file grows.
func (r *Reader) Next() (event.Event, error) {
	line, err := r.lines.ReadSlice('\n')
	length := len(line)
	for errors.Is(err, bufio.ErrBufferFull) {
		line, err = r.lines.ReadSlice('\n')
		length += len(line)
	}
	if err != nil {
		if rewindErr := r.rewind(); rewindErr != nil {
			return event.Event{}, rewindErr
		}
		return event.Event{}, err
	}
	start := r.offset
	r.offset += int64(length)
	e, err := decodeEvent(line, length)
	if err != nil {
		return event.Event{}, &LineError{Path: r.file.Name(), Offset: start, Err: err}
	}
	return e, nil
}

func decodeEvent(line []byte, length int) (event.Event, error) {
	var e event.Event
	if length > maxLine {
		return e, errors.New("it is too long")
	}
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
func (r *Reader) Offset() int64 { return r.offset }

// Close closes the file.
func (r *Reader) Close() error { return r.file.Close() }

func (r *Reader) rewind() error {
	r.lines.Reset(r.file)
	_, err := r.file.Seek(r.offset, io.SeekStart)
	return err
}

// Events yields the events written so far. It goes on after a *LineError and
// ends after any other error.
func Events(dir string) iter.Seq2[event.Event, error] {
	return stream(dir, func() bool { return false })
}

// Follow is Events that waits for more until the run or ctx ends. It calls
// idle whenever it has caught up.
func Follow(ctx context.Context, dir string, idle func()) iter.Seq2[event.Event, error] {
	const pollInterval = 100 * time.Millisecond
	live := true
	return stream(dir, func() bool {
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
	})
}

// stream calls retry at the end of the file, to ask whether to read on.
func stream(dir string, retry func() bool) iter.Seq2[event.Event, error] {
	return func(yield func(event.Event, error) bool) {
		r, err := OpenEvents(dir, 0)
		if err != nil {
			yield(event.Event{}, err)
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
