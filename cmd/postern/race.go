//go:build race && linux

// The race detector needs cgo, which would bring in the C library's resolver.
// The directive keeps Go's own, as the released binary has.
//
//go:debug netdns=go
package main
