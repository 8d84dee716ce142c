package publish

import (
	"errors"
	"io"
	"os"
	"strings"
)

// census tells when a namespace's servers may have changed, from how many TCP and UDP
// sockets are in use there. That costs far less than a list of the servers. It misses
// one socket that opens as another closes, so its user must still look now and then.
type census struct {
	files  []*os.File
	buffer [1024]byte
	last   string
}

// openCensus leaves out a file that is absent, as the second is without IPv6.
func openCensus() *census {
	c := new(census)
	for _, name := range []string{"/proc/net/sockstat", "/proc/net/sockstat6"} {
		file, err := os.Open(name)
		if err == nil {
			c.files = append(c.files, file)
		}
	}
	return c
}

// hasChanged compares the counts with those of the last call.
func (c *census) hasChanged() bool {
	var now string
	for _, file := range c.files {
		size, err := file.ReadAt(c.buffer[:], 0)
		if !errors.Is(err, io.EOF) {
			return true
		}
		now += socketsInUse(string(c.buffer[:size]))
	}
	changed := now != c.last
	c.last = now
	return changed
}

// socketsInUse keeps the number after each "inuse". Most of the others are the whole machine's.
func socketsInUse(sockstat string) string {
	var counts string
	for line := range strings.Lines(sockstat) {
		_, rest, _ := strings.Cut(line, " inuse ")
		count, _, _ := strings.Cut(rest, " ")
		counts += strings.TrimSpace(count) + ","
	}
	return counts
}

func (c *census) close() {
	for _, file := range c.files {
		file.Close()
	}
}
