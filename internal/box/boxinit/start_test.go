package boxinit

import (
	"os"
	"slices"
	"testing"
)

func TestDescriptorsKeepTheirNumbers(t *testing.T) {
	const closed = ^uintptr(0)
	task := Task{Terminal: &Terminal{Streams: [3]bool{true, false, true}}, Extra: []int{5}}
	p := &process{terminal: os.Stdin}
	got := p.descriptors(task, []*os.File{os.Stderr, os.Stdout})
	if want := []uintptr{0, 2, 0, closed, closed, 1}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestMalformedStartIsRefused(t *testing.T) {
	const descriptors = 4
	if err := (Order{Start: &Task{Extra: []int{9}}}).CheckStart(descriptors); err != nil {
		t.Error(err)
	}
	for _, task := range []*Task{nil, {}, {Extra: []int{3, 4}}, {Extra: []int{-1}}, {Extra: []int{2}}, {Extra: []int{1 << 30}}} {
		if (Order{Start: task}).CheckStart(descriptors) == nil {
			t.Errorf("%+v was accepted", task)
		}
	}
}
