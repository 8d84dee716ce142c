package toolbox

import (
	"strings"
	"testing"

	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/policy/preset"
	"github.com/postern/postern/internal/tier/shim"
)

func installCommands(t *testing.T) shim.Commands {
	t.Helper()
	t.Setenv("HOME", t.TempDir())
	p, err := preset.Load(policy.InstallsPreset, nil)
	if err != nil {
		t.Fatal(err)
	}
	return shim.CommandsOf(p.Tools)
}

func TestWhichCallsThePresetIsolates(t *testing.T) {
	commands := installCommands(t)
	for want, calls := range map[string]string{
		policy.InstallTool: `npm i -D x; npm add x; npm ci; npm --prefix web install; npm -w app i; npm create vite; npm audit fix; npm it;
			pnpm i; pnpm -r up; pnpm --filter app add x; yarn; yarn --immutable; yarn workspace app add x; yarn global add x;
			pip3 install -r r.txt; python -m pip install -e .; python3.12 -m pip download x; uv sync; uv --directory a add x; uv pip install x;
			cargo +nightly b; cargo fetch; cargo install x; go -C a mod download; go get x; go install x@latest`,
		"": `npm run dev; npm test; npm start; npm -s run ci; npm publish; npm audit; npx vite; pnpm dev; pnpm -r run update; yarn dev;
			yarn workspace app test; pip list; python -m pytest; uv run pytest; uv -q run build; cargo test; cargo run -- build; go test; go run . get`,
	} {
		for call := range strings.SplitSeq(calls, ";") {
			words := strings.Fields(call)
			if got := commands.Match(words[0], words[1:]); got != want {
				t.Errorf("%q goes to %q, not %q", words, got, want)
			}
		}
	}
}

func TestWhichUsesOfTheNetworkGetAWarning(t *testing.T) {
	listed := installCommands(t)
	for call, want := range map[string]string{
		"/p/.venv/bin/python3 .venv/bin/pip install x": ".venv/bin/pip ran outside the tool install",
		"npm exec cowsay":          "`npm exec` used the network",
		"node /usr/bin/pnpm dlx x": "`pnpm dlx` used the network",
		"uv run pytest":            "`uv run` used the network",
		"/rust/bin/cargo t":        "`cargo test` used the network",
		"npm view left-pad":        "",
		"node server.js":           "",
	} {
		got := warningFor(strings.Fields(call), listed, unlistedInstalls())
		if !strings.HasPrefix(got, want) || want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", call, got, want)
		}
	}
}
