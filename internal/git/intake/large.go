package intake

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
)

// Git LFS keeps a file's content beside git's objects, and a commit has only a pointer to it.

// LargeDir is the folder of that content, in a git folder.
const LargeDir = "lfs/objects"

// isLargeFile is true of a name in a git folder at which Git LFS keeps a file.
func isLargeFile(name string) bool {
	id := path.Base(name)
	return len(id) == 2*sha256.Size && isID(id) && name == path.Join(LargeDir, id[:2], id[2:4], id)
}

// addLarge holds a file of Git LFS back until the branch is made. Its name must be its digest.
func (in *Intake) addLarge(ctx context.Context, name string, content io.Reader) error {
	id := path.Base(name)
	file, err := os.Create(filepath.Join(in.temp, id))
	if err != nil {
		return err
	}
	digest := sha256.New()
	_, err = io.Copy(io.MultiWriter(file, digest), content)
	if err := errors.Join(err, file.Close(), context.Cause(ctx)); err != nil {
		return err
	}
	if hex.EncodeToString(digest.Sum(nil)) != id {
		return fmt.Errorf("the Git LFS file %s does not have the content that its name promises", id)
	}
	in.large = append(in.large, name)
	return nil
}

// giveLarge puts a file that has passed addLarge in the user's git folder, whole or not at all.
func (in *Intake) giveLarge(name string) error {
	gitDir, err := os.OpenRoot(in.commonDir)
	if err != nil {
		return err
	}
	defer gitDir.Close()
	source, err := os.Open(filepath.Join(in.temp, path.Base(name)))
	if err != nil {
		return err
	}
	defer source.Close()
	unfinished := name + ".tmp"
	_ = gitDir.Remove(unfinished) // an interrupted transfer may have left it
	if err := gitDir.MkdirAll(path.Dir(name), 0o777); err != nil {
		return err
	}
	target, err := gitDir.OpenFile(unfinished, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	if err := errors.Join(err, target.Sync(), target.Close()); err != nil {
		return errors.Join(err, gitDir.Remove(unfinished))
	}
	return gitDir.Rename(unfinished, name)
}

// StoredForms returns what git may commit in place of a file's content: a pointer of Git LFS, or the text with its line ends converted.
func StoredForms(content []byte) [][]byte {
	const pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:%x\nsize %d\n"
	return [][]byte{
		fmt.Appendf(nil, pointer, sha256.Sum256(content), len(content)),
		bytes.ReplaceAll(content, []byte("\r\n"), []byte("\n")),
	}
}
