package secrettext

import (
	"path"
	"slices"
	"strings"
)

// removed stands for what is kept out of an argument.
const removed = "[removed]"

// InEnvironment returns the values in an environment that look secret, or have the name of a secret.
func InEnvironment(env []string) []string {
	var values []string
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		if IsLabel(name) && IsLiteral(value) || IsRandom(value) {
			values = append(values, value)
		}
	}
	return values
}

// CleanArguments removes the known values, what looks like a secret, and the queries of URLs.
// It reads the arguments as one line, since a flag says what the next one is.
func CleanArguments(args, known []string) []string {
	line := strings.Join(args, " ")
	isSecret := make([]bool, len(line)+1)
	headers := secretHeaders(strings.Join(args, argumentEnd))
	for _, secret := range slices.Concat(InSetting(line), occurrences(line, known), secretWords(line), headers) {
		for i := secret.Start; i < secret.End; i++ {
			isSecret[i] = true
		}
	}
	cleaned := make([]string, len(args))
	for i, arg := range args {
		cleaned[i] = removeMarked(arg, isSecret)
		isSecret = isSecret[len(arg)+1:]
	}
	return cleaned
}

func removeMarked(text string, isMarked []bool) string {
	var kept strings.Builder
	for i := range len(text) {
		if !isMarked[i] {
			kept.WriteByte(text[i])
		} else if i == 0 || !isMarked[i-1] {
			kept.WriteString(removed)
		}
	}
	return kept.String()
}

func occurrences(line string, values []string) []Secret {
	var found []Secret
	for _, value := range values {
		for done := 0; strings.Contains(line[done:], value); {
			start := done + strings.Index(line[done:], value)
			done = start + len(value)
			found = append(found, Secret{Start: start, End: done})
		}
	}
	return found
}

// secretWords finds what only its place marks as a secret. It goes word by word, so it also sees into `sh -c`.
func secretWords(line string) []Secret {
	var found []Secret
	var previous string
	// A program's name may be a mere word in another's argument, so every earlier word counts.
	named := make(map[string]bool)
	end := 0
	for word := range strings.FieldsSeq(line) {
		start := end + strings.Index(line[end:], word)
		end = start + len(word)
		offset := secretOffset(named, previous, word)
		if named["set"] && IsLabel(previous) && IsLiteral(word) { // as in `npm config set _authToken`
			offset = 0
		}
		if offset >= 0 {
			found = append(found, Secret{Start: start + offset, End: start + len(strings.TrimRight(word, `"';)`))})
		}
		named[path.Base(strings.TrimLeft(word, quotes+"$("))] = true
		previous = word
	}
	return found
}

// secretOffset returns where the secret starts that fills the rest of a word, or -1.
// named has the programs and subcommands before it, since some have their own way to take a secret.
func secretOffset(named map[string]bool, previous, word string) int {
	after := func(separator string) int {
		if before, _, found := strings.Cut(word, separator); found {
			return len(before) + len(separator)
		}
		return -1
	}
	name, value, _ := strings.Cut(word, "=")
	isMySQL := named["mysql"] || named["mysqldump"] || named["mariadb"]
	switch {
	case strings.HasPrefix(previous, "-") && IsPasswordLabel(previous) && IsPassword(word):
		return 0
	case previous == "-p" && (named["sshpass"] || named["login"]):
		return 0
	case previous == "-a" && named["redis-cli"], previous == "--pass", previous == "--oauth2-bearer":
		return 0
	case named["openssl"] && strings.HasPrefix(word, "pass:"), previous == "--auth", name == "--auth":
		return after(":")
	case isMySQL && strings.HasPrefix(word, "-p"):
		return len("-p")
	case named["curl"] && (isCurlUserFlag(previous) || isCurlUserFlag(name) || strings.HasPrefix(word, "-u")):
		return after(":")
	case strings.Contains(word, "http://") || strings.Contains(word, "https://"):
		return after("?")
	case IsPasswordLabel(name) && IsPassword(value):
		return after("=")
	}
	return -1
}

func isCurlUserFlag(word string) bool {
	return word == "--user" || word == "--proxy-user" || endsInShortFlag(strings.ToLower(word), "u")
}
