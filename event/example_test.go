package event_test

import (
	"encoding/json"
	"fmt"
	"log"
	"strings"

	"github.com/postern/postern/event"
)

// This example reads the lines of a record and adds them up by verdict.
func Example() {
	const record = `{"v":1,"seq":1,"verdict":"allow","proto":"tls","host":"example.com","port":443,"count":1}
{"v":1,"seq":2,"verdict":"deny","proto":"dns","host":"example.org","reason":"not_allowed","count":3}
{"v":1,"seq":3,"verdict":"allow","proto":"tls","host":"example.com","port":443,"count":0,"bytes_sent":517}
`
	var allowed event.Amounts
	for line := range strings.Lines(record) {
		var e event.Event
		if err := json.Unmarshal([]byte(line), &e); err != nil {
			log.Fatal(err)
		}
		switch e.Verdict {
		case event.Allow:
			allowed.Add(e.Amounts)
		case event.Deny:
			fmt.Printf("refused %q %d times: %s\n", e.Destination(), e.Count, e.Reason)
		}
	}
	fmt.Printf("allowed %d connection, which sent %d bytes\n", allowed.Count, allowed.BytesSent)
	// Output:
	// refused "example.org" 3 times: not_allowed
	// allowed 1 connection, which sent 517 bytes
}
