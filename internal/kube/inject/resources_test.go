package inject

import (
	"strings"
	"testing"

	"github.com/postern/postern/internal/kube/inject/manifest"
)

func resourcesOf(pod string) *manifest.Value {
	return manifest.MustParse(pod).Get("spec", "initContainers").Items()[0].Get("resources")
}

func TestResourcesFollowThePod(t *testing.T) {
	choices := manifest.MustParse(gatewayResources)
	for _, c := range manifest.MustParse(readSample(t, "resources.yaml")).Items() {
		text := manifest.Map("kind", manifest.Text("Pod")).With("spec", c.Get("spec")).YAML()
		once := mustInject(t, text, Options{Image: image}).Text
		if !resourcesOf(once).Equal(choices.Get(c.Get("gateway").Text())) || mustInject(t, once, Options{}).Text != once {
			t.Errorf("want the resources %q, also for a second run, got\n%s", c.Get("gateway").Text(), once)
		}
	}
}

func TestPodBecomesGuaranteedLater(t *testing.T) {
	plain := mustInject(t, readSample(t, "pod.yaml"), Options{Image: image}).Text
	edited := strings.Replace(plain, "image: task\n", "image: task\n    resources: {limits: {cpu: 1, memory: 1Gi}}\n", 1)
	got := mustInject(t, edited, Options{}).Text
	if !resourcesOf(got).Equal(manifest.MustParse(gatewayResources).Get("guaranteed")) {
		t.Errorf("got\n%s", got)
	}

	edited = strings.Replace(edited, "32Mi", "64Mi", 1)
	result := mustInject(t, edited, Options{})
	if result.Text != edited || !strings.Contains(strings.Join(result.Notes, "\n"), "out of the Guaranteed class") {
		t.Errorf("with resources of the user's, got %q and\n%s", result.Notes, result.Text)
	}
}
