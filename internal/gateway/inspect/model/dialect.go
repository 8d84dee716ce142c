package model

import (
	"slices"
	"strings"
)

// dialect is one format of request body. Tools go by a list of those that the
// client runs itself, so one that a provider adds later counts as hosted.
type dialect struct {
	opaque []string
	// hosted names what makes the provider reach out, or returns "".
	hosted func(member) string
}

func hasPrefixIn(text string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}

var anthropicClientTools = []string{"bash_2", "text_editor_2", "computer_2", "computer_toolset_2", "browser_toolset_2", "memory_2", "tool_search_tool_"}

var anthropic = &dialect{
	opaque: []string{"inputschema", "inputexamples", "input", "schema", "metadata"},
	hosted: func(m member) string {
		// A tool_addition block defines a tool in the middle of a conversation.
		isTool := m.endsIn("tools", "type") || m.endsIn("definition", "type")
		switch {
		case isTool && m.text != "custom" && !hasPrefixIn(m.text, anthropicClientTools...):
			return "the tool " + m.text
		case m.endsIn("mcpservers"):
			return "a remote MCP server"
		case m.endsIn("container"):
			return "a hosted container"
		case m.endsIn("source", "url"), m.endsIn("source", "type") && m.text == "url":
			return "a URL source"
		}
		return ""
	},
}

var clientTools = []string{"function", "custom", "namespace", "local_shell", "shell", "apply_patch", "computer", "computer_use_preview", "tool_search"}

// searchesTheWeb goes by whole words, since many a vendor has "research" in its name.
func searchesTheWeb(model string) bool {
	words := strings.FieldsFunc(strings.ToLower(model), func(r rune) bool { return r < 'a' || r > 'z' })
	return slices.Contains(words, "search") || slices.Contains(words, "online") || strings.Contains(strings.Join(words, ""), "deepresearch")
}

var openAI = &dialect{
	opaque: []string{"parameters", "outputschema", "schema", "format", "arguments", "metadata", "clientmetadata", "logitbias"},
	hosted: func(m member) string {
		isURL := m.endsIn("imageurl") || m.endsIn("fileurl") || m.endsIn("imageurl", "url") || m.endsIn("videourl", "url") || m.endsIn("audiourl", "url")
		switch {
		case m.endsIn("tools", "type") && !slices.Contains(clientTools, m.text):
			return "the tool " + m.text
		case m.endsIn("tools", "environment", "type") && m.text != "local":
			return "a hosted shell"
		case m.endsIn("websearchoptions"), m.endsIn("searchparameters"), m.endsIn("plugins"):
			return "web search"
		case m.endsIn("model") && searchesTheWeb(m.text):
			return "a model that searches the web"
		case isURL && m.text != "" && !strings.HasPrefix(m.text, "data:"):
			return "a URL source"
		case m.endsIn("prompt", "id"):
			return "a stored prompt, which can bring tools"
		}
		return ""
	},
}

var gemini = &dialect{
	opaque: []string{"functiondeclarations", "args", "response", "responseschema", "responsejsonschema", "labels", "partmetadata"},
	hosted: func(m member) string {
		switch last := len(m.path) - 1; {
		case last > 0 && m.path[last-1] == "tools" && m.path[last] != "computeruse":
			return "the tool " + m.path[last]
		case m.endsIn("fileuri") && !strings.HasPrefix(m.text, "https://generativelanguage.googleapis.com/"):
			return "a URL source"
		case m.endsIn("cachedcontent"):
			return "cached content, which can bring tools"
		}
		return ""
	},
}
