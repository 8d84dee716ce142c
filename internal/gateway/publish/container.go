package publish

import (
	"fmt"
	"net"

	"github.com/postern/postern/internal/policy"
)

// ListenEverywhere is Listen on every address, for a namespace in which an
// engine's own port mappings arrive.
func ListenEverywhere(ports []policy.Publish) (*Ports, error) {
	p := &Ports{listeners: make(map[*net.TCPListener]uint16)}
	for _, port := range ports {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{Port: int(port.Host)})
		if err != nil {
			p.Close()
			return nil, fmt.Errorf("cannot publish port %d: %w", port.Host, err)
		}
		p.listeners[listener] = port.Box
	}
	return p, nil
}
