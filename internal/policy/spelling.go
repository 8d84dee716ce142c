package policy

import (
	"fmt"
	"strings"
)

// sectionOf names the section of each key that people tend to put at the wrong level.
var sectionOf = map[string]string{
	"allow": "network", "deny": "network", "host_ports": "network", "publish": "network",
	"read": "filesystem", "write": "filesystem", "hide": "filesystem", "keep": "filesystem",
	"pass": "environment", "set": "environment",
}

// suggestKey gives the fix for an unknown key.
func suggestKey(name string, known []string) string {
	if strings.Contains(name, "\u00a0") {
		return "replace the no-break spaces with plain ones"
	}
	if section, ok := sectionOf[name]; ok {
		return fmt.Sprintf("indent it under %q", section+":")
	}
	if section, key, _ := strings.Cut(name, "."); section != "" && sectionOf[key] == section {
		return fmt.Sprintf("indent %q under %q", key+":", section+":")
	}
	if strings.Contains(name, ".") && !strings.HasPrefix(name, "network.") {
		return "a host and its port are written without a space, as in example.com:22"
	}
	if closest := Closest(name, known); closest != "" {
		return fmt.Sprintf("did you mean %q?", closest)
	}
	return "the keys here are " + strings.Join(known, ", ")
}

// Closest returns the known word that name is most likely a misspelling of, or "".
func Closest(name string, known []string) string {
	const longestWord = 40
	if len(name) > longestWord {
		return ""
	}
	best, bestDistance := "", 3
	for _, word := range known {
		if distance := editDistance(name, word); distance < bestDistance {
			best, bestDistance = word, distance
		}
	}
	return best
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
