package traffic

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/postern/postern/e2e/testnet"
)

// The origin's name and ports. On 443 a client sends a real ClientHello, for
// Postern to check, but nothing is encrypted: ciphers would hide the relay's cost.
const (
	OriginName = "origin.test"
	OriginTLS  = OriginName + ":443"
	OriginRaw  = OriginName + ":9000"
)

// maxStream ends a stream whose client never closes it.
const maxStream = 5 * time.Minute

var filler [256 << 10]byte

// StartOrigin serves the origin in the world, and returns its address.
func StartOrigin(n *testnet.Net) string {
	addr := n.NewHost(OriginName)
	for _, port := range []string{"443", "9000"} {
		testnet.ServeTCP(n.World.Listen(net.JoinHostPort(addr, port)), serveOrigin)
	}
	return addr
}

func serveOrigin(conn *net.TCPConn) {
	const handshakeRecord = 22
	in := bufio.NewReaderSize(conn, 2048)
	for {
		ask, err := in.ReadByte()
		switch {
		case err != nil:
			return
		case ask == handshakeRecord:
			err = skipRecord(in)
		case ask == AskBulk:
			pour(conn)
			return
		default:
			_, err = conn.Write([]byte{ask})
		}
		if err != nil || ask == AskFetch {
			return
		}
	}
}

// skipRecord reads the rest of a TLS record whose first byte has been read.
func skipRecord(in *bufio.Reader) error {
	var versionAndLength [4]byte
	if _, err := io.ReadFull(in, versionAndLength[:]); err != nil {
		return err
	}
	_, err := in.Discard(int(binary.BigEndian.Uint16(versionAndLength[2:])))
	return err
}

func pour(w io.Writer) {
	for end := time.Now().Add(maxStream); time.Now().Before(end); {
		if _, err := w.Write(filler[:]); err != nil {
			return
		}
	}
}

// Site serves /bulk for Download, /small for Requests and /events for Events.
func Site() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/bulk", func(w http.ResponseWriter, _ *http.Request) { pour(w) })
	mux.HandleFunc("/small", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(filler[:1024]) })
	mux.HandleFunc("/events", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for end := time.Now().Add(maxStream); time.Now().Before(end); time.Sleep(2 * time.Millisecond) {
			_, err := fmt.Fprintf(w, "data: %s\n\n", time.Now().Format(time.RFC3339Nano))
			if err != nil || http.NewResponseController(w).Flush() != nil {
				return
			}
		}
	})
	return mux
}
