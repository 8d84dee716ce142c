package ruleset

import (
	"net/netip"
	"strings"

	"github.com/postern/postern/event"
)

// IsUnlisted reports whether all that keeps the task from t is that no rule lists
// it. That is never so where a deny rule applies, or for localhost or an address
// that is not public. Nor is it for a name that starts with "-", which is no host's and
// would pass for a flag. own says that an address belongs to the machine that would dial it.
//
// A host with only Fallback rules is unlisted, although Connect allows it.
func (s *Set) IsUnlisted(t Target, own func(netip.Addr) bool) bool {
	d := s.Request(t, Request{})
	lacksRule := d.Reason == event.NotAllowed || d.Reason == event.Port || d.Reason == event.DirectIP
	if d.Allowed() || !lacksRule || strings.HasPrefix(t.Host.name, "-") {
		return false
	}
	return !t.Host.addr.IsValid() || s.needsNoGrant(t.Host.addr, own)
}
