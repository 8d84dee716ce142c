package cure

import (
	"fmt"
	"io"
	"strings"

	"github.com/postern/postern/internal/sys/safetext"
)

// Print shows an error as a message of Postern's, with its cures below it.
func Print(out io.Writer, err error) {
	const prefix = "postern: "
	text := safetext.EscapeLines(strings.TrimSpace(Explain(err)))
	indent := strings.Repeat(" ", len(prefix))
	fmt.Fprintln(out, prefix+strings.ReplaceAll(text, "\n", "\n"+indent))
}
