package policy

import (
	"fmt"
	"strings"
)

// sectionOf names the section of a key that people tend to put at the wrong level, or returns "".
func sectionOf(key string) string {
	switch key {
	case "allow", "deny", "host_ports", "publish":
		return "network"
	case "read", "write", "hide", "keep":
		return "filesystem"
	case "pass", "set":
		return "environment"
	}
	return ""
}

// suggestKey gives the fix for an unknown key.
func suggestKey(name string, known []string) string {
	if strings.Contains(name, "\u00a0") {
		return "replace the no-break spaces with plain ones"
	}
	if section := sectionOf(name); section != "" {
		return fmt.Sprintf("indent it under %q", section+":")
	}
	if section, key, _ := strings.Cut(name, "."); section != "" && sectionOf(key) == section {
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
	best := ""
	bestDistance := 3 // more than two slips make another word
	for _, word := range known {
		if distance := editDistance(name, word); distance < bestDistance {
			best = word
			bestDistance = distance
		}
	}
	return best
}

// editDistance is the Levenshtein distance, computed with one row of its table.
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
			above := row[j+1]
			row[j+1] = min(diagonal, row[j]+1, above+1)
			diagonal = above
		}
	}
	return row[len(b)]
}
