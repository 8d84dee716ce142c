package inject

import (
	"math/big"
	"slices"
	"strings"

	"github.com/postern/postern/internal/kube"
	"github.com/postern/postern/internal/kube/inject/manifest"
)

// The gateway's resources follow those of the pod's own containers. The chart's templates/inject.yaml chooses in the same way.
const gatewayResources = `
plain:
  requests: {cpu: 10m, memory: 32Mi}
  limits: {memory: 512Mi}
limited:
  requests: {cpu: 10m, memory: 32Mi}
  limits: {cpu: 250m, memory: 512Mi}
guaranteed:
  requests: {cpu: 250m, memory: 512Mi}
  limits: {cpu: 250m, memory: 512Mi}
`

// resources returns those of a gateway beside the tasks, or nil. What the user has given an earlier gateway stays.
func (p *pod) resources(tasks []*manifest.Value) *manifest.Value {
	choices := manifest.MustParse(gatewayResources)
	here := p.here.at("initContainers").item(kube.Gateway).at("resources")
	hasBudget := len(p.spec.Get("resources", "requests").Keys())+len(p.spec.Get("resources", "limits").Keys()) > 0
	isPodGuaranteed := !hasBudget && all(tasks, isGuaranteed)

	earlier := p.earlier.Get("resources")
	isChoice := slices.ContainsFunc(choices.Keys(), func(key string) bool { return choices.Get(key).Equal(earlier) })
	switch {
	case earlier.IsSet() && !isChoice:
		if isPodGuaranteed && !isGuaranteed(p.earlier) {
			here.note("takes the pod out of the Guaranteed class; to keep it there, make the requests and the limits equal")
		}
		return earlier
	case hasBudget:
		return nil // The gateway shares what the pod has as a whole, which a limit of its own could exceed.
	case isPodGuaranteed:
		here.note("reserves 250m of a processor and 512Mi of memory, so that the pod stays in the Guaranteed class")
		return choices.Get("guaranteed")
	case all(tasks, hasProcessorLimit): // A quota may demand that of every container.
		return choices.Get("limited")
	}
	return choices.Get("plain")
}

func all(containers []*manifest.Value, holds func(*manifest.Value) bool) bool {
	return !slices.ContainsFunc(containers, func(container *manifest.Value) bool { return !holds(container) })
}

func hasProcessorLimit(container *manifest.Value) bool {
	return container.Get("resources", "limits", "cpu").IsSet()
}

// isGuaranteed reports whether a container requests all that it may use. An absent request equals its limit.
func isGuaranteed(container *manifest.Value) bool {
	for _, resource := range []string{"cpu", "memory"} {
		limit := container.Get("resources", "limits", resource)
		request := container.Get("resources", "requests", resource)
		if !limit.IsSet() || request.IsSet() && quantity(request.Text()).Cmp(quantity(limit.Text())) != 0 {
			return false
		}
	}
	return true
}

// quantity reads an amount such as 0.5, 500m or 2Gi. What is none counts as 0, and the API server will refuse it.
func quantity(text string) *big.Rat {
	// A "p" starts an exponent of two.
	exponents := strings.NewReplacer("Ki", "p10", "Mi", "p20", "Gi", "p30", "Ti", "p40", "m", "e-3", "k", "e3", "M", "e6", "G", "e9", "T", "e12")
	amount, isValid := new(big.Rat).SetString(exponents.Replace(text))
	if !isValid {
		return new(big.Rat)
	}
	return amount
}
