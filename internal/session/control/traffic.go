package control

import "github.com/postern/postern/event"

// OpenTraffic returns, by destination, the bytes of a run's open connections, which its record does not have yet.
var OpenTraffic = Operation[struct{}, map[string]event.Amounts]{Name: "open-traffic", Purpose: "count the bytes of its open connections"}
