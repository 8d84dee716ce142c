// Package inject puts Postern's gateway into the pods of a manifest, and refuses pods that could undo it.
// docs/kubernetes.md describes the result, and testdata/pod.injected.yaml shows one.
package inject

import (
	"errors"
	"fmt"
	"strings"

	"github.com/postern/postern/internal/kube/inject/manifest"
	"github.com/postern/postern/internal/sys/cure"
)

// Options says what the pods get. All text is literal: Kubernetes will expand nothing in it.
type Options struct {
	// Image may be "" if every pod has a gateway already. It has no default, since whoever
	// published an image under that name would get the credentials.
	Image string
	// Flags are those of `postern kube gateway`.
	Flags []string
	// Registries is what the package presets found on this machine, or "".
	Registries string
	// PolicyText is a policy file's content, and Variables are what the task needs for it and for the flags.
	PolicyText string
	Variables  map[string]string
	// ConfigMap names the first of the two that ConfigMaps prints.
	ConfigMap string
	// Secrets hold the credentials.
	Secrets []string
	// RecordVolume is a volume of the pod's own.
	RecordVolume string
}

// Result is a manifest in which every pod is confined.
type Result struct {
	Text string
	// Notes are what the user should know about it.
	Notes []string
}

// Manifest confines every pod in a file, and replaces an earlier injection. Messages call the file name.
// The error lists every field that is refused.
func Manifest(name string, data []byte, options Options) (Result, error) {
	documents, err := manifest.Read(data)
	if err != nil {
		return Result{}, fmt.Errorf("%s: %w", name, err)
	}
	in := injector{Options: options}
	var text strings.Builder
	for _, document := range documents {
		in.document = fmt.Sprintf("%s:%d", name, document.Line)
		text.WriteString(in.rewrite(document))
	}
	if in.lacksImage {
		in.refusals = append(in.refusals, cure.With(errors.New("the gateway needs an image, and there is no public one"),
			"Build Postern's Dockerfile, push the image to your registry, and name it with --image"))
	}
	if len(in.refusals) > 0 {
		return Result{}, errors.Join(in.refusals...)
	}
	if in.pods == 0 {
		return Result{}, cure.With(fmt.Errorf("%s has no pod to confine", name), "Give it a Pod, or a workload such as a Job or a Deployment")
	}
	return Result{Text: text.String(), Notes: in.notes}, nil
}

// injector collects what it finds in one file.
type injector struct {
	Options
	// document is the place of the current one, such as "job.yaml:12".
	document   string
	pods       int
	lacksImage bool
	notes      []string
	refusals   []error
}

func (in *injector) rewrite(document manifest.Document) string {
	if document.Value == nil {
		return document.Text
	}
	text, err := document.Rewrite(in.object(document.Value, ""))
	if err != nil {
		in.refusals = append(in.refusals, fmt.Errorf("%s: %w", in.document, err))
	}
	return text
}

// place is a field of an object, such as spec.containers[task].image in job/build.
type place struct {
	in       *injector
	workload string
	path     string
}

func (p place) at(keys ...string) place {
	p.path = strings.TrimPrefix(p.path+"."+strings.Join(keys, "."), ".")
	return p
}

// item names an item of a list by its name, which stays right when the gateway is put before it.
func (p place) item(name string) place {
	p.path += "[" + name + "]"
	return p
}

func (p place) String() string { return p.in.document + ": " + p.workload + ": " + p.path }

// refuse records a problem, which is worded to follow the field's name.
func (p place) refuse(problem, remedy string) {
	p.in.refusals = append(p.in.refusals, cure.With(fmt.Errorf("%s %s", p, problem), "%s", remedy))
}

func (p place) note(text string) { p.in.notes = append(p.in.notes, p.String()+" "+text) }
