package credential

import (
	"io"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestMaskingIgnoresHowDataIsSplit(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for _, secret := range []string{"sk-SECRETsk-SECRET1", "ababababac"} {
		shown := placeholder("KEY", secret)
		for range 500 {
			var text strings.Builder
			for range 6 {
				text.WriteString([]string{secret, secret[:random.IntN(len(secret))], " ", "s"}[random.IntN(4)])
			}
			var pieces []io.Reader
			for rest := text.String(); rest != ""; {
				n := 1 + random.IntN(min(len(rest), 12))
				pieces, rest = append(pieces, strings.NewReader(rest[:n])), rest[n:]
			}
			got, err := io.ReadAll(&maskedBody{ReadCloser: io.NopCloser(io.MultiReader(pieces...)), masks: []mask{newMask(secret, shown)}, atEnd: func() {}})
			if want := strings.ReplaceAll(text.String(), secret, shown); err != nil || string(got) != want {
				t.Fatalf("%q became %q, want %q", &text, got, want)
			}
		}
	}
}

func TestPlaceholderTellsOnlyKindAndLength(t *testing.T) {
	one, other := placeholder("KEY", "sk-ant-api03-one-secret-1"), placeholder("KEY", "sk-ant-api03-another-0002")
	if one != other || !strings.HasPrefix(one, "sk-ant-api03-") || len(one) != 25 || one == placeholder("OTHER", "sk-ant-api03-one-secret-1") {
		t.Errorf("%s and %s", one, other)
	}
}
