package wire

import "encoding/base64"

// Text is a string that crosses a Conn byte for byte. JSON would replace what
// is not UTF-8 in a plain string, and arguments and paths need not be.
type Text string

// MarshalText encodes the bytes.
func (t Text) MarshalText() ([]byte, error) {
	return base64.StdEncoding.AppendEncode(nil, []byte(t)), nil
}

// UnmarshalText decodes them.
func (t *Text) UnmarshalText(encoded []byte) error {
	decoded, err := base64.StdEncoding.AppendDecode(nil, encoded)
	*t = Text(decoded)
	return err
}

// Convert turns strings into Texts, or back.
func Convert[To, From ~string](from []From) []To {
	to := make([]To, len(from))
	for i, s := range from {
		to[i] = To(s)
	}
	return to
}
