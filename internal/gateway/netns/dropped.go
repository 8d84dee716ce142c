package netns

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Under a flood the sockets' queues overflow. This file counts the attempts that
// nobody could read for that reason, and those still queued when a run ends.

// drainTimeout is how long StopListening waits for the queued connections to be taken, and again for the queries.
const drainTimeout = 2 * time.Second

// Dropped counts the task's attempts that will never reach the resolver or the proxy.
type Dropped struct {
	Queries uint64
	// Connections is known only after StopListening. Until then the task's kernel
	// may send a dropped SYN again, and the connection may yet be served.
	Connections uint64
	// Uncounted is set if something was dropped, and says why the counts may be too low.
	Uncounted error
}

// Dropped returns the counts so far. They only grow, and are final after StopListening.
func (c *Client) Dropped() Dropped {
	c.dropMu.Lock()
	defer c.dropMu.Unlock()
	if !c.stopped {
		c.addQueryDrops()
		c.noteBacklog()
	}
	return c.dropped
}

// addQueryDrops adds what the sockets have dropped since the last call. Their counters wrap.
func (c *Client) addQueryDrops() {
	for _, conn := range c.DNSPackets {
		drops, err := socketDrops(conn.queries)
		if err != nil {
			c.dropped.Uncounted = err
			continue
		}
		c.dropped.Queries += uint64(drops - conn.lastDrops)
		conn.lastDrops = drops
	}
}

// StopListening closes the proxy's and the resolver's sockets, once whoever
// serves them has taken what is queued: the last act of a task counts too.
func (c *Client) StopListening() {
	c.dropMu.Lock()
	defer c.dropMu.Unlock()
	c.stopped = true
	c.stopListeners()
	c.stopQueries()
	c.noteBacklog()
	c.noteUnreadCounters()
}

func (c *Client) stopListeners() {
	listeners := c.listeners()
	deadline := time.Now().Add(drainTimeout)
	var stuck []*net.TCPListener
	for _, listener := range listeners {
		if !waitUntilTaken(listener, deadline) {
			stuck = append(stuck, listener)
		}
	}
	drops := c.listenerDrops() - c.listenerDropsBefore
	if drops > 0 {
		c.addUnanswered(uint64(drops))
	}
	for _, listener := range stuck {
		c.dropped.Connections += queuedConnections(listener)
	}
	for _, listener := range listeners {
		listener.Close()
	}
}

// listenerDrops adds up the listeners' counters, which wrap.
func (c *Client) listenerDrops() (drops uint32) {
	for _, listener := range c.listeners() {
		count, err := socketDrops(listener)
		if err != nil {
			c.dropped.Uncounted = err
		}
		drops += count
	}
	return drops
}

// addUnanswered counts the connections that a full queue kept out for good. There are
// two upper bounds: the listeners' drops include SYNs that were sent again, and the
// connections without a reply include those to the task's own servers.
func (c *Client) addUnanswered(drops uint64) {
	reply, _, err := c.request(opUnanswered)
	if err != nil {
		c.dropped.Uncounted = fmt.Errorf("the queue of new connections overflowed, and the lost ones cannot be counted: %w", err)
	}
	c.dropped.Connections += min(drops, uint64(max(reply.Unanswered-c.baseline.Unanswered, 0)))
}

func (c *Client) stopQueries() {
	// A container goes on sending, so the count is read before the queues are emptied.
	sent := c.queriesSent()
	deadline := time.Now().Add(drainTimeout)
	for _, conn := range c.DNSPackets {
		if !waitUntilTaken(conn.queries, deadline) {
			c.dropped.Queries += discardQueued(conn.queries)
		}
	}
	c.addQueryDrops()
	for _, conn := range c.DNSPackets {
		conn.queries.Close()
	}
	// The rule's counter also covers what was lost before it reached a socket, as
	// when the kernel's backlog for lo is full. An older keeper has no such counter.
	c.dropped.Queries = max(c.dropped.Queries, sent-min(sent, c.queriesTaken()))
}

// queriesSent spares a run without lookups the request.
func (c *Client) queriesSent() uint64 {
	if c.queriesTaken() == 0 {
		return 0
	}
	reply, _, _ := c.request(opCounters) // If this fails, so does the capture's last request, which is reported.
	return reply.Queries - min(reply.Queries, c.baseline.Queries)
}

func (c *Client) queriesTaken() uint64 {
	var taken uint64
	for _, conn := range c.DNSPackets {
		taken += conn.taken.Load()
	}
	return taken
}

// control calls f with a socket's descriptor, unless the socket is closed.
func control(socket syscall.Conn, f func(fd uintptr)) {
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(f)
	}
}

func isReadable(fd uintptr) bool {
	ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
	return ready > 0 || err != nil
}

// waitUntilTaken returns false if the socket's queue did not run empty in time.
func waitUntilTaken(socket syscall.Conn, deadline time.Time) bool {
	taken := true
	control(socket, func(fd uintptr) {
		for taken && isReadable(fd) {
			time.Sleep(time.Millisecond)
			taken = time.Now().Before(deadline)
		}
	})
	return taken
}

// discardQueued empties a socket's queue, and returns how many datagrams were in it.
func discardQueued(socket *net.UDPConn) (count uint64) {
	// More than the socket can queue, so that a flood cannot keep this loop going.
	const maxQueued = 2 * queryBuffer / 256
	control(socket, func(fd uintptr) {
		for ; count < maxQueued; count++ {
			if _, _, err := unix.Recvfrom(int(fd), nil, unix.MSG_DONTWAIT); err != nil {
				return
			}
		}
	})
	return count
}

// queuedConnections returns how many connections wait to be accepted.
func queuedConnections(listener *net.TCPListener) (count uint64) {
	control(listener, func(fd uintptr) {
		if info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
			count = uint64(info.Unacked) // For a listener, the kernel puts the length of the queue there.
		}
	})
	return count
}

// socketDrops returns how many packets the kernel could not queue for a socket.
func socketDrops(socket syscall.Conn) (drops uint32, err error) {
	control(socket, func(fd uintptr) { drops, err = descriptorDrops(fd) })
	return drops, err
}

func descriptorDrops(fd uintptr) (uint32, error) {
	var info [unix.SK_MEMINFO_VARS]uint32
	size := uint32(unsafe.Sizeof(info))
	_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, fd, unix.SOL_SOCKET, unix.SO_MEMINFO,
		uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0)
	if errno != 0 {
		return 0, fmt.Errorf("read a socket's count of drops: %w", errno)
	}
	return info[unix.SK_MEMINFO_DROPS], nil
}

// unansweredConnections returns how many of the connections that were begun in the
// calling thread's namespace have been neither set up by a listener nor reset.
func unansweredConnections() (int64, error) {
	table, err := os.ReadFile("/proc/thread-self/net/snmp")
	if err != nil {
		return 0, err
	}
	return parseUnanswered(string(table))
}

func parseUnanswered(table string) (int64, error) {
	return sumCounters(table, "Tcp:", map[string]int64{"ActiveOpens": 1, "PassiveOpens": -1, "AttemptFails": -1})
}

// checkNoOverflow stands in for unansweredConnections where connections begin in a guest, which keeps their count.
func checkNoOverflow() error {
	table, err := os.ReadFile("/proc/thread-self/net/netstat")
	if err != nil {
		return err
	}
	overflows, err := sumCounters(string(table), "TcpExt:", map[string]int64{"ListenOverflows": 1, "TCPReqQFullDrop": 1})
	if overflows > 0 {
		return errors.New("they were begun in a guest")
	}
	return err
}

// sumCounters reads a table in which each protocol has a line of names and then one of values.
func sumCounters(table, protocol string, signs map[string]int64) (int64, error) {
	var rows [][]string
	for line := range strings.Lines(table) {
		if strings.HasPrefix(line, protocol) {
			rows = append(rows, strings.Fields(line))
		}
	}
	errFormat := errors.New("the kernel's TCP counters are in an unknown format")
	if len(rows) != 2 || len(rows[0]) != len(rows[1]) {
		return 0, errFormat
	}
	var sum int64
	for name, sign := range signs {
		column := slices.Index(rows[0], name)
		if column < 0 {
			return 0, errFormat
		}
		count, err := strconv.ParseInt(rows[1][column], 10, 64)
		if err != nil {
			return 0, errFormat
		}
		sum += sign * count
	}
	return sum, nil
}
