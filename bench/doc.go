// Package bench measures Postern, no proxy and other proxies on the same work.
// `make bench` runs it, and docs/performance.md gives the method.
package bench
