// Package dnsguard is the task's resolver. It is authoritative for every name
// and never forwards, so a query carries nothing out of the box.
//
// A name that the rules allow gets a synthetic address from a [Pool]. Any other
// name gets NXDOMAIN. When the task later connects to a synthetic address,
// [Pool.Name] tells the proxy which name was meant, and only then is the real
// address looked up.
//
// To use the package, make a Pool and fill in a [Guard]. Then run
// [Guard.ServePackets] for UDP and [Guard.ServeStreams] for TCP, each in a
// goroutine, and close their sockets to stop them.
package dnsguard
