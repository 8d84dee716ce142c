#!/bin/sh
# Puts the real agents, and a client of each provider's Go SDK, under .tools/agents.
set -eu
cd "$(dirname "$0")/../.."
target=$PWD/.tools/agents
claude=2.1.358
codex=0.177.3
if [ ! -e "$target/$claude-$codex" ]; then
	mkdir -p "$target"
	npm install --silent --prefix "$target" --no-save --no-audit --no-fund --ignore-scripts "@anthropic-ai/claude-code@$claude" "@openai/codex@$codex"
	node "$target/node_modules/@anthropic-ai/claude-code/install.cjs" # links its binary into place
	touch "$target/$claude-$codex"
fi
# The SDKs are very large; without optimisation they compile sooner.
CGO_ENABLED=0 go -C e2e/inspect/testdata/sdks build -buildvcs=false -trimpath -gcflags "github.com/anthropics/...=-N -l -dwarf=false" \
	-gcflags "github.com/openai/...=-N -l -dwarf=false" -ldflags=-s -o "$target/node_modules/.bin/sdks" .
