package preset

import (
	"fmt"

	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/sys/cure"
)

// downloadSuffix marks the form of a package preset that cannot publish.
const downloadSuffix = "-download"

func limitToDownloads(name string, p *policy.Policy) error {
	if len(p.Network.HostPorts) > 0 {
		return cure.With(fmt.Errorf("the %s preset cannot limit the methods of a mirror on your localhost", name),
			"Use the preset without %s", downloadSuffix)
	}
	for i := range p.Network.Allow {
		p.Network.Allow[i].Methods = []string{"GET", "HEAD"}
	}
	return nil
}
