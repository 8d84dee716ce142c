package fleet

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/postern/postern/internal/kube"
	"github.com/postern/postern/internal/sys/atomicfile"
)

// Link is a confined pod with its link folder.
type Link struct {
	Pod kube.Pod
	Dir string
}

// endedPod is the format of the files that SaveLast leaves for the agent.
type endedPod struct {
	V   int      `json:"v"`
	Pod kube.Pod `json:"pod"`
	// Counts is the text of the counts file, which nobody has checked yet.
	Counts string `json:"counts"`
}

// SaveLast keeps a pod's counts in endedDir, before its link folder goes away.
// Calling it again counts nothing twice.
func SaveLast(endedDir string, link Link) error {
	counts, err := readCountsFile(link.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	content, err := json.Marshal(endedPod{V: formatVersion, Pod: link.Pod, Counts: string(counts)})
	if err != nil {
		return err
	}
	if err := os.MkdirAll(endedDir, 0o700); err != nil {
		return err
	}
	// A pod can get a new sandbox and end again. Under one name, the agent could
	// remove the second file after it has read the first.
	return atomicfile.Create(filepath.Join(endedDir, rand.Text()+".json"), content, atomicfile.Options{})
}

// listEnded returns the paths of the files that SaveLast has finished.
func listEnded(endedDir string) ([]string, error) {
	entries, err := os.ReadDir(endedDir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var paths []string
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".json" {
			paths = append(paths, filepath.Join(endedDir, entry.Name()))
		}
	}
	return paths, err
}

func readEnded(path string) (endedPod, error) {
	var ended endedPod
	content, err := os.ReadFile(path)
	if err == nil {
		err = decode(content, &ended)
	}
	return ended, err
}
