// Package fleet carries the metrics of pods to Prometheus.
//
// A pod's gateway runs a monitor over the pod's own records, and keeps the result
// in a file of the link folder (Counter). The node agent adds what each file has
// gained to the totals of the pod's workload, and serves them (Totals). The link
// folder stays until the agent has read it a last time.
//
// The files are cumulative, and the agent saves its totals together with how much
// of each file they hold. So reading a file twice, late or out of order changes
// nothing, and no count depends on a scrape or on the agent being up.
package fleet

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/kube"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/internal/review/monitor"
	"github.com/postern/postern/internal/sys/hostpath"
)

const (
	// formatVersion is that of the counts file and of the agent's state.
	formatVersion = 1
	// maxNamed bounds, for each metric of a pod or a workload, the series with a label value that the task chose.
	maxNamed = 50
	// A gateway stays within these two, whatever its task does.
	maxCountsSize = 512 << 10
	maxPodSeries  = 1000
)

// encodeCounts returns the content of kube.CountsFile.
func encodeCounts(counts monitor.Counts) ([]byte, error) {
	type countsFile struct {
		V int `json:"v"`
		monitor.Counts
	}
	var content bytes.Buffer
	encoder := json.NewEncoder(&content)
	encoder.SetEscapeHTML(false) // or a task could make its names six times as long
	err := encoder.Encode(countsFile{V: formatVersion, Counts: counts})
	return content.Bytes(), err
}

func decodeCounts(content []byte) (monitor.Counts, error) {
	var file struct {
		// A slice would grow to 100 MB for a file that is full of "{},".
		Series  [maxPodSeries + 1]monitor.Series `json:"series"`
		Connect monitor.Histogram                `json:"connect"`
	}
	if err := decode(content, &file); err != nil {
		return monitor.Counts{}, err
	}
	if file.Series[maxPodSeries].Value > 0 {
		return monitor.Counts{}, fmt.Errorf("it has more than %d series", maxPodSeries)
	}
	return monitor.Counts{Series: file.Series[:], Connect: file.Connect}.WithoutZeros(), nil
}

// decode reads either of this package's formats.
func decode[T any](content []byte, into *T) error {
	var header struct {
		V int `json:"v"`
	}
	err := json.Unmarshal(content, &header)
	switch {
	case err != nil:
		return err
	case header.V > formatVersion:
		return record.ErrNewer
	case header.V < 1:
		return errors.New("it has no version")
	}
	return json.Unmarshal(content, into)
}

// readCountsFile reads from a folder that a pod can write to. So it follows no
// link, waits for no writer, and reads only so much.
func readCountsFile(linkDir string) ([]byte, error) {
	file, err := os.OpenFile(filepath.Join(linkDir, kube.CountsFile), os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return hostpath.ReadOpened(file, maxCountsSize)
}
