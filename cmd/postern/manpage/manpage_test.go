package manpage

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestRender(t *testing.T) {
	run := func(*cobra.Command, []string) {}
	root := &cobra.Command{Use: "tool", Short: "Do things"}
	cmd := &cobra.Command{Use: "go ARG", Short: "Go", Long: ".git is kept,\n.env too", Example: `  tool go 'a\b'`, Run: run}
	cmd.Flags().StringP("to", "t", "home", "go to `PLACE`")
	root.AddCommand(cmd, &cobra.Command{Use: "secret", Hidden: true, Run: run})
	page := Render(root, "1.0")
	for _, want := range []string{
		".SH NAME\ntool \\- Do things\n",
		".SS\ntool go ARG [flags]\n",
		".PP\n\\&.git is kept,\n\\&.env too\n",
		".nf\n  tool go \\(aqa\\eb\\(aq\n.fi\n",
		".TP\n\\fB\\-t, \\-\\-to\\fR \\fIPLACE\\fR\ngo to PLACE (default home)\n",
	} {
		if !strings.Contains(page, want) {
			t.Errorf("want %q in\n%s", want, page)
		}
	}
	if strings.Contains(page, "secret") {
		t.Errorf("a hidden command is in\n%s", page)
	}
}
