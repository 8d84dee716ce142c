package netns

import "github.com/postern/postern/event"

// operation is what a Client asks of a Holder. A container's Holder lives in a
// keeper, which may be of another release, so these messages and the order of
// their sockets are part of the keeper's protocol.
type operation string

const (
	// opSockets returns the log and diag sockets, and then one set of sockets for each family.
	opSockets operation = "sockets"
	// opCounters returns how many packets the rules have refused, and how many queries they have passed.
	opCounters operation = "counters"
	// opUnanswered returns how many connections got no reply at all. An older keeper does not know it.
	opUnanswered operation = "unanswered"
	// These return a new TCP socket in the namespace.
	opSocket4 operation = "socket4"
	opSocket6 operation = "socket6"
	// These return one where a container's links are.
	opOutside4 operation = "outside4"
	opOutside6 operation = "outside6"
	// These return a UDP socket there. Only a pod's keeper is sure to know them.
	opOutsideUDP4 operation = "outsideudp4"
	opOutsideUDP6 operation = "outsideudp6"
	// opHandover returns the counts from which a pod's gateway is to go on.
	opHandover operation = "handover"
	// opLinkGuest adds a guest's link to a box, and returns the socket for its frames.
	opLinkGuest operation = "linkguest"
)

// maxOperation bounds the size of an operation on the wire.
const maxOperation = 256

// These sockets come first in the answer to opSockets.
const (
	logSocket = iota
	diagSocket
	sharedSockets
)

// These make up the set of one family.
const (
	proxySocket = iota
	dnsStreamSocket
	dnsQuerySocket
	dnsReplySocket
	socketsPerFamily
)

type response struct {
	Error    string                 `json:"error,omitempty"`
	Rules    int                    `json:"rules,omitempty"`
	Counters map[event.Proto]uint64 `json:"counters,omitempty"`
	// Queries is absent if the keeper is an older one.
	Queries    uint64 `json:"queries,omitempty"`
	Unanswered int64  `json:"unanswered,omitempty"`

	// The rest is for opHandover. Drops has each socket's count of drops, in the order of opSockets.
	Drops []uint32 `json:"drops,omitempty"`
	// Backlog says that the log socket had packets which Counters includes.
	Backlog bool `json:"backlog,omitempty"`
	// Gap says that the sockets were gone for a time in which the task could run.
	Gap bool `json:"gap,omitempty"`
}
