// Package event defines what Postern records about a task's network use.
//
// The proxy, the resolver and the capture describe each attempt as an [Event]
// and hand it to a [Sink]. To watch them, wrap a function in [SinkFunc]. To
// read a finished run, decode each line of its events.jsonl into an Event. That
// JSON form is a stored format, which docs/record.md describes.
//
// One event is not always one attempt. Equal events are folded into one line,
// and a connection's bytes follow in an event whose Count is 0. To count
// anything, add the events' [Amounts] up.
//
// Several fields hold text that the task chose. Escape them before display.
package event
