package credential

import (
	"crypto/sha256"
	"fmt"
	"strings"
)

// publicPrefixes say what kind of token follows, and clients check them. Longer ones come first.
var publicPrefixes = []string{
	"sk-ant-api03-", "sk-ant-oat01-", "sk-ant-", "sk-proj-", "sk-svcacct-", "sk-or-v1-", "sk-", "AIza",
	"github_pat_", "ghp_", "gho_", "ghs_", "ghu_", "glpat-", "npm_", "hf_", "xoxb-", "xoxp-",
}

// placeholder has the secret's public prefix and its length, and nothing else
// of it. It is the same in every run, so an agent can remember having approved it.
func placeholder(name, secret string) string {
	return fill(name, publicPrefix(secret), len(secret))
}

// FixedPlaceholder is for a task that gets its variables before anyone has read the secret. It has
// the prefix that is usual for the variable. Users' manifests hold the result, so it must never change.
func FixedPlaceholder(name string) string {
	const length = 48
	return fill(name, usualPrefix(name), length)
}

func fill(name, prefix string, length int) string {
	sum := sha256.Sum256([]byte(name))
	filler := fmt.Sprintf("%xPosternPlaceholder", sum[:2])
	tooLong := prefix + strings.Repeat(filler, length/len(filler)+1)
	return tooLong[:length]
}

func usualPrefix(name string) string {
	switch name {
	case "ANTHROPIC_API_KEY":
		return "sk-ant-api03-"
	case "CLAUDE_CODE_OAUTH_TOKEN":
		return "sk-ant-oat01-"
	case "OPENAI_API_KEY", "CODEX_API_KEY":
		return "sk-"
	case "GEMINI_API_KEY", "GOOGLE_API_KEY":
		return "AIza"
	case "GH_TOKEN", "GITHUB_TOKEN":
		return "ghp_"
	case "HF_TOKEN":
		return "hf_"
	}
	return ""
}

// publicPrefix returns "" if there is none, or if too little would stay secret.
func publicPrefix(secret string) string {
	for _, prefix := range publicPrefixes {
		rest, ok := strings.CutPrefix(secret, prefix)
		if ok && len(rest) >= minSecret {
			return prefix
		}
	}
	return ""
}
