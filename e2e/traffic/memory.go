package traffic

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/postern/postern/e2e/testnet"
)

// Tree returns a process and its descendants.
func Tree(pid int) []int {
	tree := []int{pid}
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		children, _ := os.ReadFile(list) // the thread may have ended
		for word := range strings.FieldsSeq(string(children)) {
			if child, err := strconv.Atoi(word); err == nil {
				tree = append(tree, Tree(child)...)
			}
		}
	}
	return tree
}

// PeakMiB adds up the peak resident memory of a process and its descendants,
// but for the generator. Pages that they share count once for each.
func PeakMiB(tb testing.TB, pid int) float64 {
	tb.Helper()
	var total float64
	for _, member := range Tree(pid) {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", member))
		testnet.Must(tb, err)
		if strings.HasPrefix(string(status), "Name:\t"+Program+"\n") {
			continue
		}
		_, rest, _ := strings.Cut(string(status), "VmHWM:")
		var kib float64
		_, err = fmt.Sscan(rest, &kib)
		testnet.Must(tb, err)
		total += kib / 1024
	}
	return total
}
