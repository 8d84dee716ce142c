package vm

import (
	"io"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/postern/postern/internal/box/layout"
	"github.com/postern/postern/internal/policy"
)

func TestMemory(t *testing.T) {
	const mib, gib = 1 << 20, 1 << 30
	for _, c := range []struct{ asked, host, want policy.Size }{
		{0, 64 * gib, 4 * gib},
		{0, 3*gib + 1, 1536 * mib},
		{0, 300 * mib, 256 * mib},
		{16 * gib, 64 * gib, 16 * gib},
		{16 * gib, 8 * gib, 8 * gib},
	} {
		if got := sizeOf(policy.Limits{Memory: c.asked}, uint64(c.host)).memory; got != c.want {
			t.Errorf("asking for %s of %s gives %s, want %s", c.asked, c.host, got, c.want)
		}
	}
}

func TestOnlyAmd64HasGuests(t *testing.T) {
	if err := checkArchitecture("arm64"); err == nil || !strings.Contains(err.Error(), "this one is arm64") {
		t.Errorf("arm64 gets %v", err)
	}
}

func TestQEMUGetsKVMOrEmulatesButNeverChooses(t *testing.T) {
	for emulate, accelerator := range map[bool]string{false: "kvm", true: "tcg"} {
		host := &Host{qemu: "/usr/bin/qemu-system-x86_64", options: policy.VM{Emulate: emulate}}
		command := strings.Join(host.qemuCommand(size{memory: leastMemory, cpus: 1}), " ")
		if strings.Count(command, "accel") != 1 || !strings.Contains(command, "-accel "+accelerator+" ") {
			t.Errorf("want only %s in %s", accelerator, command)
		}
		if strings.Contains(command, "mitigations=off") != emulate {
			t.Errorf("only an emulated kernel may do without its defences: %s", command)
		}
		root, err := host.qemuLayout()
		if err != nil {
			t.Fatal(err)
		}
		hasDevice := slices.ContainsFunc(root.Mounts, func(m layout.Mount) bool { return m.Kind == layout.Device })
		if hasDevice == emulate || root.Shows("/etc/passwd") {
			t.Errorf("for %s, the box has %v", accelerator, root.Mounts)
		}
	}
}

func transcribeText(text string) *transcript {
	transcript := transcribe(io.NopCloser(strings.NewReader(text)))
	<-transcript.finished
	return transcript
}

func TestATranscriptEndsWithThePanic(t *testing.T) {
	console := transcribeText("old\r\n" + strings.Repeat("noise\r\n", 9) + "init: no root\r\n[ 1.0] " + kernelPanic + "kill init\r\ntrace\r\n")
	want := "noise | noise | init: no root | [ 1.0] " + kernelPanic + "kill init"
	if got := console.summary(); got != want || !isClosed(console.panicked) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// FuzzTranscript holds that whatever a guest prints, the user gets one short line of plain text.
func FuzzTranscript(f *testing.F) {
	f.Add("\x1b]0;title\a\u202e\xff\n")
	f.Add(strings.Repeat(kernelPanic+"again\n", 3))
	f.Add(strings.Repeat("x", 10_000))
	f.Fuzz(func(t *testing.T, text string) {
		const longestEscape = 4 // for one byte
		summary := transcribeText(text).summary()
		if len(summary) > maxLines*(maxLine*longestEscape+len(" | ")) || strings.ContainsFunc(summary, unicode.IsControl) {
			t.Errorf("the summary is %q", summary)
		}
	})
}
