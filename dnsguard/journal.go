package dnsguard

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/postern/postern/ruleset"
)

// A journal is text. Its first line has the format's version and the range;
// then comes one line for each name in the order of the addresses, with the
// rule that admitted it, if any.
//
//	postern-addresses 1 c6120000 131070
//	example.com example.com:22
//	a.example.org *.example.org
const (
	journalFormat  = "postern-addresses 1 "
	maxJournalLine = 600 // two longest names and a port
)

type journal struct {
	file *os.File
	size int64
}

// Remember makes a new Pool give out the addresses that earlier pools wrote to
// file, and write its own there before it answers. A task that outlives its
// resolver can so keep the addresses it has cached. A file that is empty, or
// about another range, is started afresh. It stays the caller's to close.
func (p *Pool) Remember(file *os.File) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	data, err := io.ReadAll(io.NewSectionReader(file, 0, int64(p.capacity)*maxJournalLine))
	if err != nil {
		return err
	}
	text := string(data)
	text = text[:strings.LastIndexByte(text, '\n')+1] // a cut line was never answered
	if text != "" && !strings.HasPrefix(text, journalFormat) {
		return errors.New("the address map is in a format that this Postern cannot read")
	}
	header := fmt.Sprintf("%s%08x %d\n", journalFormat, p.base, p.capacity)
	lines, sameRange := strings.CutPrefix(text, header)
	if !sameRange {
		lines = ""
	}
	for line := range strings.Lines(lines) {
		if err := p.replay(strings.TrimSuffix(line, "\n")); err != nil {
			return fmt.Errorf("the address map is damaged at %.100q: %w", line, err)
		}
	}
	p.journal = &journal{file: file, size: int64(len(header) + len(lines))}
	if err := file.Truncate(p.journal.size); err != nil {
		return err
	}
	_, err = file.WriteAt([]byte(header), 0)
	return err
}

func (p *Pool) replay(line string) error {
	nameText, ruleText, _ := strings.Cut(line, " ")
	name, err := ruleset.ParseHost(nameText)
	if err != nil {
		return err
	}
	var rule ruleset.Pattern
	if ruleText != "" {
		rule, err = ruleset.ParsePattern(ruleText)
		if err != nil {
			return err
		}
	}
	if _, known := p.index[name]; known || len(p.names) >= p.capacity {
		return errors.New("a name too many")
	}
	p.assign(name, rule)
	return nil
}

// append does nothing on a nil journal.
func (j *journal) append(name ruleset.Host, rule ruleset.Pattern) error {
	if j == nil {
		return nil
	}
	n, err := j.file.WriteAt([]byte(name.String()+" "+rule.String()+"\n"), j.size)
	if err != nil {
		return fmt.Errorf("cannot write the address map: %w", err)
	}
	j.size += int64(n)
	return nil
}
