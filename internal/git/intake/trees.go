package intake

import (
	"context"
	"encoding/hex"
	"errors"
	"strconv"
	"strings"
)

// checkFileCounts bounds the files of each new commit, since a few small trees can stand for any
// number of files, and `git log -p` would list them. It reads each tree once, however often it is used.
func (in *Intake) checkFileCounts(ctx context.Context, commit string) error {
	tops, err := in.checked.text(ctx, in.since(commit), "rev-list", "--format=%T", "--stdin")
	if err != nil || tops == "" {
		return err
	}
	var topIDs []string
	for line := range strings.SplitSeq(tops, "\n") {
		if isID(line) { // the others name the commits
			topIDs = append(topIDs, line)
		}
	}
	ids, err := in.checked.text(ctx, strings.Join(topIDs, "\n")+"\n", "rev-list", "--objects", "--no-object-names", "--filter=blob:none", "--stdin")
	if err != nil {
		return err
	}
	batch, err := in.checked.text(ctx, ids+"\n", "cat-file", "--batch=%(objectname) %(objectsize)")
	if err != nil {
		return err
	}
	trees, err := readForest(batch, len(commit)/2)
	if err != nil {
		return err
	}
	for _, id := range topIDs {
		if trees.count(id, 0) > maxObjects {
			return ErrTooLarge
		}
	}
	return nil
}

// forest holds trees by their ids.
type forest map[string]*treeNode

type treeNode struct {
	entries int
	// uncounted are the subtrees whose entries are not in entries yet.
	uncounted []string
}

// readForest reads trees that have passed git's checks, each after a line with its id and its size.
func readForest(batch string, idSize int) (forest, error) {
	trees := make(forest)
	for batch != "" {
		header, rest, _ := strings.Cut(batch, "\n")
		id, sizeText, _ := strings.Cut(header, " ")
		size, err := strconv.Atoi(sizeText)
		if err != nil || size > len(rest) {
			return nil, errors.New("a tree is missing or damaged")
		}
		trees[id] = readTree(rest[:size], idSize)
		batch = strings.TrimPrefix(rest[size:], "\n")
	}
	return trees, nil
}

// readTree reads entries of the form "MODE NAME\x00ID".
func readTree(content string, idSize int) *treeNode {
	const typeBits, folder = 0o170000, 0o040000
	node := new(treeNode)
	for {
		entry, rest, _ := strings.Cut(content, "\x00")
		if len(rest) < idSize {
			return node
		}
		node.entries++
		modeText, _, _ := strings.Cut(entry, " ")
		mode, _ := strconv.ParseUint(modeText, 8, 32)
		if mode&typeBits == folder {
			node.uncounted = append(node.uncounted, hex.EncodeToString([]byte(rest[:idSize])))
		}
		content = rest[idSize:]
	}
}

// count returns the number of files and folders under a tree, or else a number above maxObjects.
func (f forest) count(id string, depth int) int {
	node := f[id]
	if node == nil || depth > maxObjects {
		return maxObjects + 1
	}
	for _, subtree := range node.uncounted {
		node.entries = min(node.entries+f.count(subtree, depth+1), maxObjects+1)
	}
	node.uncounted = nil
	return node.entries
}
