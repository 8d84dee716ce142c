package box

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/box/layout"
	"github.com/postern/postern/internal/sys/wire"
)

// This file is the borrowing helper's side of a layout's Loans. The lender's side is in lend.go.

// loan is a graft from the lender's root.
type loan struct {
	Path            wire.Text
	Writable, Alone bool
	// Kept are the box's own mounts below Path, which stay on top.
	Kept []wire.Text
}

func loansOf(l *layout.Layout) []loan {
	var loans []loan
	for _, lent := range l.Loans {
		kept := wire.Convert[wire.Text](l.MountsBelow(lent.Path))
		loans = append(loans, loan{Path: wire.Text(lent.Path), Writable: lent.Writable, Alone: lent.Alone, Kept: kept})
	}
	return loans
}

// detachLoans copies each loan's mounts from the lender's root, which it closes. It runs in the helper's own mount namespace.
func detachLoans(loans []loan, lender *os.File) ([]int, error) {
	if len(loans) == 0 {
		return nil, nil
	}
	defer lender.Close()
	if err := attachTree(lender, layout.StagedLender); err != nil {
		return nil, err
	}
	var trees []int
	for _, l := range loans {
		tree, err := graft{Source: layout.StagedLender + l.Path, Writable: l.Writable, Alone: l.Alone}.detach()
		if err != nil {
			return nil, err
		}
		trees = append(trees, tree)
	}
	return trees, nil
}

// attach mounts what detachLoans returned. It runs in the box's mount namespace.
func (l loan) attach(tree int) error {
	var kept []int
	for _, path := range l.Kept {
		own, err := openWithoutLinks(string(path))
		if err != nil {
			return fmt.Errorf("open %s: %w", path, err)
		}
		lifted, err := cloneTree(own, "", 0)
		if err := errors.Join(err, unix.Close(own)); err != nil {
			return fmt.Errorf("copy the mounts of %s: %w", path, err)
		}
		kept = append(kept, lifted)
	}
	if err := (graft{Path: l.Path}).attach(tree); err != nil {
		return err
	}
	for i, path := range l.Kept {
		if err := (graft{Path: path, MakesPoint: true}).attach(kept[i]); err != nil {
			return err
		}
	}
	return nil
}
