package capture

import (
	"encoding/binary"
	"fmt"
	"net/netip"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"

	"github.com/postern/postern/event"
)

// packet is what the headers of a refused packet say.
type packet struct {
	flow   event.Flow // Proto is UDP, ICMP or IP
	number layers.IPProtocol
	// headers is the start of the packet without any payload.
	headers []byte
	length  int // on the wire
}

// decode reads the IP and transport headers and nothing above them, which
// keeps payloads out of the capture and gopacket's other decoders out of reach.
func decode(data []byte) (p packet, ok bool) {
	defer func() {
		if cause := recover(); cause != nil {
			p, ok = packet{}, false
		}
	}()
	var source, destination netip.Addr
	var transport []byte
	switch {
	case len(data) > 0 && data[0]>>4 == 4:
		var ip layers.IPv4
		if ip.DecodeFromBytes(data, gopacket.NilDecodeFeedback) != nil {
			return p, false
		}
		source, destination = netip.AddrFrom4([4]byte(ip.SrcIP)), netip.AddrFrom4([4]byte(ip.DstIP))
		p.number, p.length, p.headers = ip.Protocol, int(ip.Length), ip.Contents
		if ip.FragOffset == 0 {
			transport = ip.Payload
		}
	case len(data) > 0 && data[0]>>4 == 6:
		var ip layers.IPv6
		if ip.DecodeFromBytes(data, gopacket.NilDecodeFeedback) != nil {
			return p, false
		}
		source, destination = netip.AddrFrom16([16]byte(ip.SrcIP)), netip.AddrFrom16([16]byte(ip.DstIP))
		p.number, p.length, p.headers = ip.NextHeader, len(ip.Contents)+int(ip.Length), ip.Contents
		transport = data[len(ip.Contents):]
	default:
		return p, false
	}

	const transportHeader = 8 // of UDP, and of ICMP up to the echo sequence
	var sourcePort, port uint16
	p.flow.Proto = event.IP
	if len(transport) >= transportHeader {
		switch p.number {
		case layers.IPProtocolUDP:
			p.flow.Proto, sourcePort, port = event.UDP, binary.BigEndian.Uint16(transport), binary.BigEndian.Uint16(transport[2:])
		case layers.IPProtocolICMPv4, layers.IPProtocolICMPv6:
			// A ping socket's "port" is its echo identifier.
			p.flow.Proto, sourcePort = event.ICMP, binary.BigEndian.Uint16(transport[4:])
		}
	}
	if p.flow.Proto != event.IP {
		p.headers = data[:len(p.headers)+transportHeader]
	}
	p.flow.Source, p.flow.Destination = netip.AddrPortFrom(source, sourcePort), netip.AddrPortFrom(destination, port)
	p.length = max(p.length, len(p.headers))
	return p, true
}

func (p packet) event() event.Event {
	e := refusal(p.flow.Proto, 1)
	e.IP, e.Port = p.flow.Destination.Addr(), p.flow.Destination.Port()
	if p.flow.Proto == event.IP {
		e.Detail = fmt.Sprintf("IP protocol %d", uint8(p.number))
	}
	return e
}

func refusal(proto event.Proto, count uint64) event.Event {
	return event.Event{Verdict: event.Deny, Proto: proto, Reason: event.Protocol, Amounts: event.Amounts{Count: count}}
}
