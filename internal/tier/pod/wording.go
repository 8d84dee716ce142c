package pod

import (
	"errors"
	"io"
	"os"
	"regexp"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/kube"
	"github.com/postern/postern/internal/sys/cure"
)

// rewording is the gateway's stderr. In each notice, it replaces the advice that works only on a user's own machine.
type rewording struct {
	out      io.Writer
	phrases  *strings.Replacer
	hostPort *regexp.Regexp
}

func rewordFor(pod kube.Pod, out io.Writer) rewording {
	exec := "kubectl exec -n " + pod.Namespace + " " + pod.Name + " -c " + kube.Gateway + " -- "
	return rewording{
		out: out,
		phrases: strings.NewReplacer(
			"or now, outside the box: ", "or now: "+exec,
			"Answer in `postern watch`, or see `postern pending`", "See `"+exec+"postern pending`",
			"postern: questions get no desktop notification: this session has no D-Bus\n", "",
			"name its file in SSL_CERT_FILE", "put it into the gateway's Secret as "+rootsKey,
			"`postern doctor` shows which setting names it; to", "the policy or the gateway's Secret names it; to",
			"in your own policy file", "in the policy",
			"or `addresses` on the host's rule", "or `addresses` on the host's rule unless that is a node or the API server",
			"leave the box", "leave the pod",
			"that is up to the engine", "that is up to the pod's manifest"),
		hostPort: regexp.MustCompile(`--host-port \d+, and connect to \S+(\n.*--host-port \d+)?`),
	}
}

// Write takes whole notices.
func (r rewording) Write(notice []byte) (int, error) {
	text := r.hostPort.ReplaceAllString(string(notice), "a pod has no host ports, so put a Service before the server and allow its name")
	_, err := io.WriteString(r.out, r.phrases.Replace(text))
	return len(notice), err
}

// withPodCure replaces the cure for a full disk, which names flags that a pod's gateway lacks.
func withPodCure(err error) error {
	if !errors.Is(err, unix.ENOSPC) && !errors.Is(err, unix.EDQUOT) {
		return err
	}
	volume := "the pod's volume " + kube.StateVolume
	if _, err := os.Stat(kube.RecordsDir); err == nil {
		volume = "the record's volume, or on " + volume
	}
	return cure.With(errors.New(err.Error()), "Make room on %s. The pod stays closed until its gateway can write again", volume)
}
