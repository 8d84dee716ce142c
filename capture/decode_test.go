package capture

import (
	"bytes"
	"encoding/hex"
	"testing"
)

var samples = map[string]string{
	"udp 203.0.113.9:443 ":          "450000200000400040110000c0000002cb007109" + "9c4001bb000c0000" + "53454352",
	"icmp 203.0.113.9 ":             "450000200000400040010000c0000002cb007109" + "0800000000070001" + "53454352",
	"ip 203.0.113.9 IP protocol 47": "4500001800004000402f0000c0000002cb007109" + "53454352",
	"ip 203.0.113.9 IP protocol 17": "4500001c0000001040110000c0000002cb007109" + "5345435253454352", // a later fragment
	"udp [2001:db8::9]:443 ":        "60000000000c1140" + "fd706f73746500000000000000000002" + "20010db8000000000000000000000009" + "9c4001bb000c0000" + "53454352",
}

func TestDecodeKeepsHeadersOnly(t *testing.T) {
	for want, encoded := range samples {
		data, _ := hex.DecodeString(encoded)
		p, ok := decode(data)
		if e := p.event(); !ok || string(e.Proto)+" "+e.Destination()+" "+e.Detail != want || p.length != len(data) || bytes.Contains(p.headers, []byte("SECR")) {
			t.Errorf("want %s, got %+v", want, p)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, encoded := range samples {
		data, _ := hex.DecodeString(encoded)
		f.Add(data)
		f.Add(data[:21])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		const longestHeaders = 60 + 8
		p, ok := decode(data)
		if ok && (!bytes.HasPrefix(data, p.headers) || len(p.headers) > min(longestHeaders, p.length) || !p.event().IP.IsValid()) {
			t.Errorf("decoded as %+v", p)
		}
	})
}
