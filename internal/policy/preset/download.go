package preset

import (
	"fmt"

	"github.com/postern/postern/internal/policy"
)

// downloadSuffix marks the form of a package preset that cannot publish.
const downloadSuffix = "-download"

func limitToDownloads(name string, p *policy.Policy) error {
	if len(p.Network.HostPorts) > 0 {
		return fmt.Errorf("the %s preset cannot limit the methods of a mirror on your localhost\nUse the preset without %s", name, downloadSuffix)
	}
	for i := range p.Network.Allow {
		p.Network.Allow[i].Methods = []string{"GET", "HEAD"}
	}
	return nil
}
