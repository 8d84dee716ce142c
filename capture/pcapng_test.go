package capture

import (
	"bytes"
	"errors"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"
)

// Records of version 1 were written by gopacket, with these settings.
func TestFileIsWhatGopacketWrites(t *testing.T) {
	var got, want bytes.Buffer
	ours := newPcapngWriter(&got)
	theirs, err := pcapgo.NewNgWriterInterface(&want,
		pcapgo.NgInterface{Name: "refused", LinkType: layers.LinkTypeRaw, SnapLength: snapLength, TimestampResolution: 9},
		pcapgo.NgWriterOptions{SectionInfo: pcapgo.NgSectionInfo{Application: "postern"}})
	if err != nil {
		t.Fatal(err)
	}
	for size := range 70 {
		at := time.Unix(1_800_000_000, int64(size)*14_000_001)
		start := bytes.Repeat([]byte{byte(size)}, size)
		ours.writePacket(at, start, 1000+size)
		err = errors.Join(err, theirs.WritePacket(gopacket.CaptureInfo{Timestamp: at, CaptureLength: size, Length: 1000 + size}, start))
	}
	if err := errors.Join(err, ours.Flush(), theirs.Flush()); err != nil {
		t.Fatal(err)
	}
	if !bytes.Equal(got.Bytes(), want.Bytes()) {
		t.Errorf("got\n%x\nwant\n%x", &got, &want)
	}
}
