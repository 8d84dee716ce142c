package inspect

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/event"
)

// Each function posts its first argument to a path, or to the API's main route.
const askFunctions = `ask() { url=$1 key=$2 body=$3; shift 3; curl -sS -H "$key" --json "$body" "$@" "$url"; }
anthropic() { body=$1 path=${2:-/v1/messages}; shift; shift $(($# > 0)); ask https://api.anthropic.com$path "x-api-key: $ANTHROPIC_API_KEY" "$body" "$@"; }
openai() { ask https://api.openai.com${2:-/v1/responses} "Authorization: Bearer $OPENAI_API_KEY" "$1"; }
gemini() { ask https://generativelanguage.googleapis.com${2:-/v1beta/models/gemini-x:generateContent} "x-goog-api-key: $GEMINI_API_KEY" "$1"; }
`

const allPresets = "--preset=anthropic,openai,gemini"

func TestModelRefusals(t *testing.T) {
	t.Parallel()
	for reason, scripts := range map[event.Reason][]string{
		event.Model: {
			`anthropic '{"model":"other"}'`, `anthropic '{}'`, `anthropic '{"model":"other"}' /v1/messages/count_tokens`, `gemini '{}' /v1/models/other:generateContent`,
			`echo '{"model":"other"}' | gzip | anthropic @- /v1/messages -H 'Content-Encoding: gzip'`,
		},
		event.HostedTool: {
			`anthropic '{"model":"claude-x","tools":[{"type":"web_search_20250305"}]}'`, `anthropic '{"model":"claude-x","tools":[{"type":"code_execution_20250825"}]}'`,
			`anthropic '{"model":"claude-x","mcp_servers":[{"url":"https://bad.test"}]}'`,
			`anthropic '{"model":"claude-x","messages":[{"content":[{"source":{"type":"url","url":"https://bad.test"}}]}]}'`,
			`openai '{"model":"gpt-x","tools":[{"type":"mcp"}]}'`, `openai '{"model":"gpt-x","web_search_options":{}}' /v1/chat/completions`,
			`openai '{"model":"gpt-x","input":[{"content":[{"image_url":"https://bad.test"}]}]}'`, `gemini '{"tools":[{"url_context":{}}]}'`,
		},
		event.Path: {
			`anthropic '{}' /v1/files`, `anthropic '{}' /v1/messages/batches`, `anthropic '{"model":"claude-x"}' /v1/%6dessages`, `openai '{}' /v1/batches`,
			`gemini '{}' /v1beta/models/gemini-x:batchGenerateContent`, `gemini '{}' /upload/v1beta/files`,
		},
		event.Malformed: {
			`anthropic '{"model":"other","model":"claude-x"}'`, `anthropic '{"model":"claude-x"}{}'`,
			`anthropic '{"model":"claude-x"}' /v1/messages -H 'Content-Encoding: br'`, `anthropic '{"model":"claude-x"}' '/v1/messages?model=other'`,
		},
		event.Limit:    {`head -c 65M /dev/zero | gzip -1 | anthropic @- /v1/messages -H 'Content-Encoding: gzip'`},
		event.Protocol: {`curl -sS --http1.1 -H 'Connection: Upgrade' -H 'Upgrade: websocket' https://api.openai.com/v1/responses -w '%{http_code}' | grep 426$`},
		event.Credential: {
			`ANTHROPIC_API_KEY=sk-ant-strangers anthropic '{"model":"claude-x"}'`, `gemini '{}' '/v1/models/gemini-x:generateContent?key=AIzaStrangers'`,
		},
	} {
		t.Run(string(reason), func(t *testing.T) {
			t.Parallel()
			n := testnet.New(t)
			servers := newProviders(n)
			n.Policy(onlyGoodModels)
			for _, script := range scripts {
				n.Boxed(askFunctions+script, allPresets, "--quiet").Want(0, `"error":{`, "["+string(reason)+"]")
				n.Events().Want(t, event.Event{Verdict: event.Deny, Reason: reason})
				if requests := servers.requests(); len(requests) > 0 {
					t.Errorf("%s: the server saw %q", script, requests)
				}
			}
		})
	}
}

func TestHostedToolsBudgetAndLargeBodies(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	servers := newProviders(n)
	n.Policy("models: {endpoints: [{host: api.anthropic.com, hosted_tools: true, token_budget: 30}]}")
	n.Boxed(askFunctions+`anthropic '{"model":"m","tools":[{"type":"web_search_20250305"}]}'
		(printf '{"model":"m","system":"'; head -c 63M /dev/zero | tr '\0' x; printf '"}') | anthropic @-
		anthropic '{"model":"m"}'`, allPresets).Want(0, "stand-in reply", "the token budget is spent")
	if requests, tokens := servers.requests(), n.Events().Sum().Tokens; len(requests) != 2 || tokens.Output != 14 {
		t.Errorf("the server saw %q, and the record has %+v", requests, tokens)
	}
	n.Events().Want(t, event.Event{Verdict: event.Deny, Reason: event.Budget})
}

func TestEgress(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	servers := newProviders(n)
	local := new(testnet.Site)
	n.Serve(n.Host.Listen("127.0.0.1:11434"), nil, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		local.ServeHTTP(w, r)
		fmt.Fprintln(w, `{"done":true,"prompt_eval_count":4,"eval_count":2}`)
	}))
	const script = `curl -s https://api.anthropic.com/ https://api.openai.com/ || true; curl -s $OLLAMA_HOST/api/chat -d '{"model":"llama"}'
		curl -s $OLLAMA_HOST/api/pull -d '{"model":"bad.test/x"}'; curl -s $OLLAMA_HOST/api/chat -d '{"model":"big:120b-cloud"}'`
	for egress, arrivals := range map[string]int{"local": 1, "none": 0} {
		n.Policy("models: {egress: " + egress + "}")
		n.Boxed(script, "--preset=anthropic,ollama", "--allow=api.openai.com", "--audit").Want(0, "models.egress")
		if len(servers.requests()) != 0 || len(local.Requests()) != arrivals || n.Events().Sum().Tokens.Output != uint64(2*arrivals) {
			t.Errorf("egress %s: recorded %+v", egress, n.Events())
		}
		n.Postern("status").Want(0, "known model hosts are refused (models.egress: "+egress)
		n.Postern("check", "--allow=api.openai.com", "api.openai.com").Want(1)
	}
}

func TestStatusNamesNoRefusedHost(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	n.Policy("models: {egress: none}")
	n.Boxed("true", "--preset=claude-code", "--host-port=11434", "--allow=bad.test", "--deny=bad.test").Want(0)
	n.Postern("status").Want(0, "source code can go nowhere")
	n.Boxed("true", "--allow=*.a.test", "--allow=b.test", "--deny=b.test:80", "--publish=3001:3000").Want(0)
	n.Postern("status").Want(0, "the allowed hosts *.a.test, b.test, and to whoever connects to the published ports 3001")
}
