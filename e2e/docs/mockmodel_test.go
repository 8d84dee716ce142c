package docs

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
)

// mockModel plays Anthropic's Messages API. If the prompt mentions curl, it has the agent run
// one shell command. It answers any other prompt with a greeting.
type mockModel struct {
	key, command string

	mu      sync.Mutex
	results []contentBlock
}

type messagesRequest struct {
	Messages []struct {
		Content content `json:"content"`
	} `json:"messages"`
}

// content is a message's blocks. The API also takes a bare string for one block of text.
type content []contentBlock

type contentBlock struct {
	Type    string          `json:"type"`
	Text    string          `json:"text"`
	IsError bool            `json:"is_error"`
	Content json.RawMessage `json:"content"`
}

func (c *content) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) == nil {
		*c = content{{Type: "text", Text: text}}
		return nil
	}
	return json.Unmarshal(data, (*[]contentBlock)(c))
}

func (m *mockModel) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != "/v1/messages" {
		return // Claude Code checks that it is online.
	}
	if r.Header.Get("X-Api-Key") != m.key {
		http.Error(w, `{"error":{"message":"wrong key"}}`, http.StatusUnauthorized)
		return
	}
	var request messagesRequest
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	var blocks content
	for _, message := range request.Messages {
		blocks = append(blocks, message.Content...)
	}
	result := slices.IndexFunc(blocks, func(b contentBlock) bool { return b.Type == "tool_result" })
	asksForCurl := slices.ContainsFunc(blocks, func(b contentBlock) bool { return strings.Contains(b.Text, "with curl") })

	w.Header().Set("Content-Type", "text/event-stream")
	switch {
	case result >= 0:
		m.addResult(blocks[result])
		streamText(w, "I ran curl.")
	case asksForCurl:
		streamCommand(w, m.command)
	default:
		streamText(w, "Hello!")
	}
}

func (m *mockModel) addResult(result contentBlock) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.results = append(m.results, result)
}

// toolResults returns what the agent reported of each command that it ran.
func (m *mockModel) toolResults() []contentBlock {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.results)
}

func streamText(w io.Writer, text string) {
	delta := fmt.Sprintf(`{"type":"text_delta","text":%q}`, text)
	streamMessage(w, `{"type":"text","text":""}`, delta, "end_turn")
}

func streamCommand(w io.Writer, command string) {
	input := fmt.Sprintf(`{"command":%q}`, command)
	delta := fmt.Sprintf(`{"type":"input_json_delta","partial_json":%q}`, input)
	streamMessage(w, `{"type":"tool_use","id":"toolu_1","name":"Bash","input":{}}`, delta, "tool_use")
}

// streamMessage sends a reply of one block, as server-sent events.
func streamMessage(w io.Writer, block, delta, stopReason string) {
	send := func(name, fields string) {
		fmt.Fprintf(w, "event: %s\ndata: {\"type\":%q%s}\n\n", name, name, fields)
	}
	send("message_start", `,"message":{"id":"msg_1","type":"message","role":"assistant","content":[],"usage":{"input_tokens":11}}`)
	send("content_block_start", `,"index":0,"content_block":`+block)
	send("content_block_delta", `,"index":0,"delta":`+delta)
	send("content_block_stop", `,"index":0`)
	send("message_delta", `,"delta":{"stop_reason":"`+stopReason+`"},"usage":{"output_tokens":7}`)
	send("message_stop", "")
}
