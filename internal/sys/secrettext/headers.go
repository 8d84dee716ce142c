package secrettext

import "strings"

// The value of a header can have several words, and any looks. So it is removed as a whole, by its name.

const (
	// argumentEnd parts the arguments in the line that secretHeaders reads.
	argumentEnd = "\x00"
	quotes      = `"'`
	blanks      = " \t\n" + argumentEnd
)

// secretHeaders finds the values of headers such as Cookie, and of the flags that stand for that one.
func secretHeaders(line string) []Secret {
	var found []Secret
	for i := 0; i < len(line); i++ {
		if !isInName(line[i]) {
			continue
		}
		start := i
		for i < len(line) && isInName(line[i]) {
			i++
		}
		before, name := line[:start], line[start:i]
		var value Secret
		switch {
		case strings.HasPrefix(line[i:], ":") && isSecretHeader(before, name):
			value = valueIn(line, start, skip(line, i+1, " "))
		case name == "--cookie" || name == "--cookies" || isCurlFlag(before, name, "b"):
			start = skip(line, i, blanks+quotes+`\=`)
			value = valueIn(line, start, start)
			if !strings.Contains(line[value.Start:value.End], "=") { // it names a file
				continue
			}
		}
		if value.End > value.Start && !isVariable(line[value.Start:value.End]) {
			found = append(found, value)
			i = value.End
		}
	}
	return found
}

func isInName(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' || c == '_'
}

func skip(line string, from int, skipped string) int {
	return len(line) - len(strings.TrimLeft(line[from:], skipped))
}

// isSecretHeader wants a flag before a name that prose has too, as in the commit message "auth: fix the login".
func isSecretHeader(before, name string) bool {
	if strings.HasSuffix(name, "Cookie") || strings.HasSuffix(name, "Authorization") {
		return true
	}
	lower := strings.ToLower(name)
	if !IsLabel(name) && !strings.Contains(lower, "session") && !strings.Contains(lower, "signature") {
		return false
	}
	flag := strings.TrimRight(before, blanks+quotes+`\=`)
	flag = flag[strings.LastIndexAny(flag, blanks)+1:]
	return endsInShortFlag(flag, "H") || strings.HasPrefix(name, "-H") || strings.HasSuffix(strings.ToLower(flag), "header")
}

func isCurlFlag(before, word, letter string) bool {
	return endsInShortFlag(word, letter) && strings.Contains(before[strings.LastIndexAny(before, "|\n")+1:], "curl")
}

// endsInShortFlag knows a cluster too, such as -su for -u.
func endsInShortFlag(word, letter string) bool {
	return strings.HasPrefix(word, "-") && !strings.HasPrefix(word, "--") && strings.HasSuffix(word, letter)
}

// valueIn returns the value that starts at start, in a phrase that starts at phrase. It ends with the quotes
// around the phrase, or with the argument if the phrase is in its first word, or else at the next blank.
func valueIn(line string, phrase, start int) Secret {
	argument := line[strings.LastIndex(line[:phrase], argumentEnd)+1 : phrase]
	ends := blanks + quotes
	if last := len(argument) - 1; last >= 0 && strings.Contains(quotes, argument[last:]) {
		ends = argument[last:] + "\n" + argumentEnd
	} else if !strings.ContainsAny(argument, blanks) {
		ends = argumentEnd
	}
	length := strings.IndexAny(line[start:]+argumentEnd, ends)
	return Secret{Start: start, End: start + len(strings.TrimRight(line[start:start+length], `\`))}
}

// isVariable is true of a value such as "Bearer $TOKEN" in a script, which tells a reviewer what was sent.
func isVariable(value string) bool {
	scheme, name, found := strings.Cut(value, "$")
	const longestScheme = len("Bearer ")
	return found && len(scheme) <= longestScheme && (scheme == "" || strings.HasSuffix(scheme, " ")) &&
		strings.Trim(name, "{}_ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789") == ""
}
