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

// socketID is struct inet_diag_sockid. Its ports and addresses are in network order.
type socketID struct {
	SourcePort, DestinationPort [2]byte
	Source, Destination         [16]byte
	Interface                   uint32
	Cookie                      uint64
}

// diagRequest is a netlink header and struct inet_diag_req_v2.
type diagRequest struct {
	Header                 unix.NlMsghdr
	Family, Protocol, _, _ uint8
	States                 uint32
	ID                     socketID
}

// diagReply is a netlink header and struct inet_diag_msg.
type diagReply struct {
	Header              unix.NlMsghdr
	Family, State, _, _ uint8
	ID                  socketID
	_                   [4]uint32 // a timer, two queues and the uid
	Inode               uint32
}

const (
	anyState  = ^uint32(0)
	anyCookie = ^uint64(0)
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
	request := newDiagRequest(flow, protocol, f.sequence)
	if err := binary.Write(f.diag, binary.NativeEndian, request); err != nil {
		return 0
	}
	reply, err := f.readReply()
	if err != nil || reply.Header.Type != unix.SOCK_DIAG_BY_FAMILY {
		return 0
	}
	// For a connection that is gone, the kernel offers a listener on its port.
	if reply.State == unix.BPF_TCP_LISTEN {
		return 0
	}
	return uint64(reply.Inode)
}

func newDiagRequest(flow event.Flow, protocol uint8, sequence uint32) diagRequest {
	id := socketID{Cookie: anyCookie}
	binary.BigEndian.PutUint16(id.SourcePort[:], flow.Source.Port())
	binary.BigEndian.PutUint16(id.DestinationPort[:], flow.Destination.Port())
	copy(id.Source[:], flow.Source.Addr().AsSlice())
	copy(id.Destination[:], flow.Destination.Addr().AsSlice())
	request := diagRequest{Family: unix.AF_INET6, Protocol: protocol, States: anyState, ID: id}
	if flow.Source.Addr().Is4() {
		request.Family = unix.AF_INET
	}
	request.Header = unix.NlMsghdr{
		Len:   uint32(binary.Size(request)),
		Type:  unix.SOCK_DIAG_BY_FAMILY,
		Flags: unix.NLM_F_REQUEST,
		Seq:   sequence,
	}
	return request
}

// readReply skips replies to earlier requests. It never waits: the kernel has
// answered by the time that a request is written.
func (f *Finder) readReply() (diagReply, error) {
	for {
		// What a short reply, such as an error, leaves of the buffer reads as zeros.
		var buffer [1024]byte
		var reply diagReply
		if _, err := unix.Read(int(f.diag.Fd()), buffer[:]); err != nil {
			return reply, err
		}
		_, err := binary.Decode(buffer[:], binary.NativeEndian, &reply)
		if err != nil || reply.Header.Seq == f.sequence {
			return reply, err
		}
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
	lines := bufio.NewScanner(table)
	for lines.Scan() {
		columns := strings.Fields(lines.Text())
		if len(columns) > inodeColumn && strings.HasSuffix(columns[localColumn], port) {
			inode, _ := strconv.ParseUint(columns[inodeColumn], 10, 64)
			return inode
		}
	}
	return 0
}
