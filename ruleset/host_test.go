package ruleset

import (
	"strings"
	"testing"
)

func TestParseHost(t *testing.T) {
	for want, spellings := range map[string][]string{
		"example.com":           {"example.com", "EXAMPLE.Com.", "ｅｘａｍｐｌｅ。com", "exa\u00admple.com"},
		"xn--bcher-kva.example": {"bücher.example", "BÜCHER.example.", "xn--BCHER-kva.example"},
		"_dmarc.r3---sn.test":   {"_dmarc.r3---sn.test"},
		"1e100.0xg":             {"1e100.0xg"},
		"127.0.0.1": {
			"127.0.0.1", "127.0.0.1.", "127.1", "127.0.1", "2130706433", "0x7f000001", "0X7F.1", "0177.0.0.01", "017700000001",
			"::ffff:127.0.0.1", "[::ffff:7f00:1]", "１２７。０。０。１",
		},
		"0.0.0.0":     {"0", "0x", "00.0"},
		"2001:db8::1": {"2001:DB8:0::1", "[2001:db8::1]"},
	} {
		for _, spelling := range spellings {
			if host, err := ParseHost(spelling); err != nil || host.String() != want {
				t.Errorf("ParseHost(%q) = %v, %v; want %s", spelling, host, err, want)
			}
		}
	}
	for _, bad := range []string{
		"", ".", "a..b", ".a", "a.b..", "a b", "a/b", "a@b", "a\x00.b", `a\.b`, "*.a", "a:80", "a%2eb", "a／b", "\xff.test",
		"256.1.1.1", "1.2.3.4.5", "4294967296", "08.1.1.1", "a.1", "1.2.65536", "[1.2.3.4]", "[a.test]", "[::1", "fe80::1%eth0",
		strings.Repeat("a", 64) + ".test", strings.Repeat("a.", 127) + "a",
	} {
		if host, err := ParseHost(bad); err == nil {
			t.Errorf("ParseHost(%q) = %v; want an error", bad, host)
		}
	}
}

func TestParsePattern(t *testing.T) {
	for spelling, want := range map[string]string{
		"*.Example.org.": "*.example.org", "**.example.org:8443": "**.example.org:8443", "a.test:022": "a.test:22",
		"203.0.113.7/32": "203.0.113.7", "10.0.0.0/8:5432": "10.0.0.0/8:5432", "::ffff:10.0.0.0/104": "10.0.0.0/8",
		"2001:db8::/32": "2001:db8::/32", "[2001:db8::]/32:22": "[2001:db8::/32]:22", "2001:db8::/32:22": "[2001:db8::/32]:22",
		"[2001:db8::1]:22": "[2001:db8::1]:22", "2001:db8::1:22": "2001:db8::1:22",
	} {
		if p, err := ParsePattern(spelling); err != nil || p.String() != want {
			t.Errorf("ParsePattern(%q) = %v, %v; want %s", spelling, p, err, want)
		}
	}
	for _, bad := range []string{"*", "**", "*.", "a.*.b", "*a.b", ".a.b", "*.1.2.3.4", "a:0", "a:65536", "a:", "a:-1", "10.1.2.3/8", "10/8", "0/0", "10.0.0.0/33", "a.test/8"} {
		if p, err := ParsePattern(bad); err == nil {
			t.Errorf("ParsePattern(%q) = %v; want an error", bad, p)
		}
	}
}

func TestCovers(t *testing.T) {
	for _, c := range []struct {
		pattern, target string
		want            bool
	}{
		{"a.test", "a.test:22", true}, {"a.test:22", "a.test:22", true}, {"a.test:22", "a.test:443", false},
		{"*.a.test", "b.a.test:8443", true}, {"*.a.test", "a.test:443", false}, {"10.0.0.0/8", "10.1.2.3:1", true},
	} {
		pattern, patternErr := ParsePattern(c.pattern)
		target, targetErr := ParseTarget(c.target, 0)
		if got := pattern.Covers(target); got != c.want || patternErr != nil || targetErr != nil {
			t.Errorf("%+v: got %v, %v, %v", c, got, patternErr, targetErr)
		}
	}
}

func FuzzParseHost(f *testing.F) {
	for _, seed := range []string{"Example.COM.", "bücher.example", "0x7f.1", "[::ffff:1.2.3.4]", "a..b", "ß。。"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		host, err := ParseHost(text)
		if err != nil {
			return
		}
		if again, err := ParseHost(host.String()); again != host || err != nil || (host.Name() == "") != host.Addr().IsValid() {
			t.Errorf("%q is %#v, which reads back as %#v, %v", text, host, again, err)
		}
	})
}

func FuzzParsePattern(f *testing.F) {
	for _, seed := range []string{"**.a.test:22", "10.0.0.0/8:5432", "[2001:db8::/32]:443", "::ffff:0:0/96", "*.ü"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		pattern, err := ParsePattern(text)
		if err != nil {
			return
		}
		if again, err := ParsePattern(pattern.String()); again != pattern || err != nil {
			t.Errorf("%q is %v, which reads back as %v, %v", text, pattern, again, err)
		}
	})
}
