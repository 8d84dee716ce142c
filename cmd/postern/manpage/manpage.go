// Package manpage writes one manual page for a whole tree of commands. It is
// not cobra/doc, whose Markdown parser would be set up at every start.
package manpage

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// Render returns the page in roff.
func Render(root *cobra.Command, version string) string {
	var page strings.Builder
	name := root.Name()
	fmt.Fprintf(&page, ".TH %s 1 \"\" \"%s %s\" \"User Commands\"\n.nh\n.ad l\n", strings.ToUpper(name), name, escape(version))
	fmt.Fprintf(&page, ".SH NAME\n%s \\- %s\n", name, escape(root.Short))
	fmt.Fprintf(&page, ".SH SYNOPSIS\n.B %s\n.I COMMAND\n[flags]\n.SH DESCRIPTION\n", name)
	writeText(&page, root.Long)
	page.WriteString(".SH COMMANDS\n")
	writeCommands(&page, root)
	return page.String()
}

func writeCommands(page *strings.Builder, parent *cobra.Command) {
	for _, cmd := range parent.Commands() {
		if !cmd.IsAvailableCommand() {
			continue
		}
		fmt.Fprintf(page, ".SS\n%s\n", escape(cmd.UseLine()))
		writeText(page, cmd.Short+".\n\n"+cmd.Long+"\n\n"+cmd.Example)
		cmd.NonInheritedFlags().VisitAll(func(flag *pflag.Flag) { writeFlag(page, flag) })
		writeCommands(page, cmd)
	}
}

func writeFlag(page *strings.Builder, flag *pflag.Flag) {
	if flag.Hidden || flag.Name == "help" {
		return
	}
	names := "--" + flag.Name
	if flag.Shorthand != "" {
		names = "-" + flag.Shorthand + ", " + names
	}
	value, usage := pflag.UnquoteUsage(flag)
	switch {
	case value == "":
	case flag.NoOptDefVal != "":
		value = `[=\fI` + escape(value) + `\fR]`
	default:
		value = ` \fI` + escape(value) + `\fR`
	}
	switch flag.DefValue {
	case "", "[]", "false", "0", "0s":
	default:
		usage += " (default " + flag.DefValue + ")"
	}
	fmt.Fprintf(page, ".TP\n\\fB%s\\fR%s\n%s\n", escape(names), value, escape(usage))
}

// writeText fills paragraphs, but keeps the lines of one that has indented lines.
func writeText(page *strings.Builder, text string) {
	for paragraph := range strings.SplitSeq(text, "\n\n") {
		paragraph = strings.Trim(paragraph, "\n")
		switch lines := "\n" + paragraph; {
		case paragraph == "":
		case strings.Contains(lines, "\n ") || strings.Contains(lines, "\n\t"):
			fmt.Fprintf(page, ".PP\n.nf\n%s\n.fi\n", escape(paragraph))
		default:
			fmt.Fprintf(page, ".PP\n%s\n", escape(paragraph))
		}
	}
}

// escape keeps roff from reading text as requests, or prettifying what is meant to be typed.
func escape(text string) string {
	text = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "~", `\(ti`, "\n.", "\n\\&.").Replace("\n" + text)
	return text[1:]
}
