package toolbox

import (
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/tier/shim"
)

// unlistedInstalls returns commands that may install, and that policy.InstallsPreset leaves with the task. Most go on
// to run a program that needs the task's localhost or keys. That is another process, so theirs uses the network only to download.
func unlistedInstalls() shim.Commands {
	commands := []string{
		"npx", "npm exec", "pnpx", "pnpm dlx", "yarn dlx", "uvx", "uv run", "uv tool run", "uv tool uvx",
		"cargo run", "cargo test", "cargo bench",
		"corepack npm install", "corepack pnpm install", "corepack yarn install",
		"bun install", "bun add", "poetry install", "poetry add", "pdm install", "pdm add",
	}
	var named []policy.Tool // each under its own name, so that a match says which it is
	for _, command := range commands {
		named = append(named, policy.Tool{Name: command, Commands: []string{command}})
	}
	return shim.CommandsOf(named)
}
