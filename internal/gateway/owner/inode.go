package owner

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/event"
)

// diagRequest is a netlink header and struct inet_diag_req_v2.
type diagRequest struct {
	Header                 unix.NlMsghdr
	Family, Protocol, _, _ uint8
	States                 uint32
	SourcePort, Port       [2]byte
	Source, Destination    [16]byte
	Interface              uint32
	Cookie                 uint64
}

// Offsets in the reply: a netlink header and struct inet_diag_msg.
const (
	replyType, replySequence = 4, 8
	replyState               = unix.SizeofNlMsghdr + 1
	replyInode               = unix.SizeofNlMsghdr + 68
)

// inode returns the inode of the flow's socket, or 0.
func (f *Finder) inode(flow event.Flow) uint64 {
	switch flow.Proto {
	case event.TCP:
		return f.askKernel(flow, unix.IPPROTO_TCP)
	case event.UDP:
		// For UDP the kernel finds the socket that would receive the flow it is given.
		flow.Source, flow.Destination = flow.Destination, flow.Source
		return f.askKernel(flow, unix.IPPROTO_UDP)
	case event.ICMP:
		return f.pingInode(flow)
	}
	return 0
}

func (f *Finder) askKernel(flow event.Flow, protocol uint8) uint64 {
	f.sequence++
	request := diagRequest{Family: unix.AF_INET6, Protocol: protocol, States: ^uint32(0), Cookie: ^uint64(0)}
	request.Header = unix.NlMsghdr{Len: uint32(binary.Size(request)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST, Seq: f.sequence}
	if flow.Source.Addr().Is4() {
		request.Family = unix.AF_INET
	}
	binary.BigEndian.PutUint16(request.SourcePort[:], flow.Source.Port())
	binary.BigEndian.PutUint16(request.Port[:], flow.Destination.Port())
	copy(request.Source[:], flow.Source.Addr().AsSlice())
	copy(request.Destination[:], flow.Destination.Addr().AsSlice())
	message, err := binary.Append(nil, binary.NativeEndian, request)
	if err != nil {
		return 0
	}
	if _, err := f.diag.Write(message); err != nil {
		return 0
	}
	// The kernel has answered by the time the write returns.
	var reply [1024]byte
	for {
		n, err := unix.Read(int(f.diag.Fd()), reply[:])
		if err != nil {
			return 0
		}
		if binary.NativeEndian.Uint32(reply[replySequence:]) != f.sequence {
			continue
		}
		// For a connection that is gone, the kernel offers a listener on its port.
		if n < replyInode+4 || binary.NativeEndian.Uint16(reply[replyType:]) != unix.SOCK_DIAG_BY_FAMILY || reply[replyState] == unix.BPF_TCP_LISTEN {
			return 0
		}
		return uint64(binary.NativeEndian.Uint32(reply[replyInode:]))
	}
}

// pingInode reads /proc, because sock_diag does not know ping sockets.
func (f *Finder) pingInode(flow event.Flow) uint64 {
	path := "1/net/icmp"
	if flow.Source.Addr().Is6() {
		path += "6"
	}
	table := f.open(path)
	if table == nil {
		return 0
	}
	defer table.Close()
	const localColumn, inodeColumn = 1, 9
	port := fmt.Sprintf(":%04X", flow.Source.Port())
	for lines := bufio.NewScanner(table); lines.Scan(); {
		if columns := strings.Fields(lines.Text()); len(columns) > inodeColumn && strings.HasSuffix(columns[localColumn], port) {
			inode, _ := strconv.ParseUint(columns[inodeColumn], 10, 64)
			return inode
		}
	}
	return 0
}
