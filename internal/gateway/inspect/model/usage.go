package model

import (
	"encoding/json"

	"github.com/postern/postern/event"
)

// usageScanner finds usage in JSON, server-sent events or JSON lines, in
// constant memory. Streams repeat running totals, so the highest of each kind
// counts; text that a model writes can thus never lower them.
type usageScanner struct {
	tokens event.Tokens
	lines  uint64

	inString, escaped bool
	word              []byte // the start of the latest string
	// value collects `{"KEY":` and that key's value, while depth counts its open braces.
	value []byte
	depth int
}

const (
	longestKey = 20
	maxUsage   = 16 << 10
)

func (s *usageScanner) scan(data []byte) {
	for _, c := range data {
		if s.value != nil {
			s.collect(c)
		}
		switch {
		case c == '\n': // never part of a string, so a stray quote in a comment line ends here
			s.inString = false
			s.escaped = false
			s.lines++
		case s.inString:
			s.inString = s.escaped || c != '"'
			if s.inString && len(s.word) < longestKey {
				s.word = append(s.word, c)
			}
			s.escaped = !s.escaped && c == '\\'
		case c == '"':
			s.inString = true
			s.word = s.word[:0]
		case c == ':' && s.value == nil:
			switch string(s.word) {
			case "usage", "usageMetadata", "prompt_eval_count", "eval_count":
				s.value = []byte(`{"` + string(s.word) + `":`)
				s.depth = 0
			}
			s.word = s.word[:0]
		}
	}
}

func (s *usageScanner) collect(c byte) {
	switch {
	case len(s.value) > maxUsage:
		s.value = nil
		return
	case s.inString:
	case s.depth == 0 && (c == ',' || c == '}'):
		s.take(append(s.value, '}'))
		s.value = nil
		return
	case c == '{':
		s.depth++
	case c == '}':
		s.depth--
	}
	s.value = append(s.value, c)
}

// report has every provider's names for usage. The counts are 32 bits, so no sum overflows.
type report struct {
	Usage struct {
		counts
		Prompt        uint32 `json:"prompt_tokens"`
		Completion    uint32 `json:"completion_tokens"`
		InputDetails  cached `json:"input_tokens_details"`
		PromptDetails cached `json:"prompt_tokens_details"`
		// Iterations are each of Anthropic's samplings. Its totals leave some out, such as a compaction.
		Iterations []counts
	}
	UsageMetadata struct {
		PromptTokenCount, ToolUsePromptTokenCount, CachedContentTokenCount, CandidatesTokenCount, ThoughtsTokenCount uint32
	}
	OllamaInput  uint32 `json:"prompt_eval_count"`
	OllamaOutput uint32 `json:"eval_count"`
}

type counts struct {
	Input      uint32 `json:"input_tokens"`
	Output     uint32 `json:"output_tokens"`
	CacheRead  uint32 `json:"cache_read_input_tokens"`
	CacheWrite uint32 `json:"cache_creation_input_tokens"`
}

type cached struct {
	Read    uint32 `json:"cached_tokens"`
	Written uint32 `json:"cache_write_tokens"`
}

func (s *usageScanner) take(value []byte) {
	var r report
	_ = json.Unmarshal(value, &r) // what can be read counts
	u := r.Usage
	g := r.UsageMetadata
	var all event.Tokens
	for _, step := range u.Iterations {
		all.Input += uint64(step.Input)
		all.Output += uint64(step.Output)
		all.CacheRead += uint64(step.CacheRead)
		all.CacheWrite += uint64(step.CacheWrite)
	}
	// OpenAI and Gemini count cached tokens among the input; Anthropic does not.
	input := uint64(max(u.Input, u.Prompt, g.PromptTokenCount, r.OllamaInput))
	read := min(input, uint64(max(u.InputDetails.Read, u.PromptDetails.Read, g.CachedContentTokenCount)))
	written := min(input-read, uint64(max(u.InputDetails.Written, u.PromptDetails.Written)))
	t := &s.tokens
	t.CacheRead = max(t.CacheRead, all.CacheRead, read, uint64(u.CacheRead))
	t.CacheWrite = max(t.CacheWrite, all.CacheWrite, written, uint64(u.CacheWrite))
	t.Input = max(t.Input, all.Input, input-read-written+uint64(g.ToolUsePromptTokenCount))
	t.Output = max(t.Output, all.Output, uint64(max(u.Output, u.Completion, r.OllamaOutput)), uint64(g.CandidatesTokenCount)+uint64(g.ThoughtsTokenCount))
}
