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
	sum := sha256.Sum256([]byte(name))
	filler := fmt.Sprintf("%xPosternPlaceholder", sum[:2])
	tooLong := publicPrefix(secret) + strings.Repeat(filler, len(secret)/len(filler)+1)
	return tooLong[:len(secret)]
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
