package doctor

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/postern/postern/internal/sys/cure"
)

// profile is packaging/apparmor/postern, with the path left open.
const profile = `# Lets Postern create user namespaces where AppArmor restricts them, as on
# Ubuntu 24.04. It confines nothing: the box does that.
# ` + "`postern doctor --apparmor-profile`" + ` prints this for another path.

abi <abi/4.0>,
include <tunables/global>

profile postern "%s" flags=(unconfined) {
  userns,

  include if exists <local/postern>
}
`

// AppArmorProfile returns the profile for a binary at this real path.
func AppArmorProfile(path string) (string, error) {
	if strings.ContainsAny(path, `"\*?[]{}^`) || strings.ContainsFunc(path, unicode.IsControl) {
		return "", cure.With(fmt.Errorf("AppArmor would read %q as a pattern", path),
			"Install Postern as /usr/local/bin/postern")
	}
	return fmt.Sprintf(profile, path), nil
}
