package guestinit

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/box/layout"
)

// A root task's system is an overlay. The host's files are below, and the changes go to a disk that ends with the run.
const (
	diskName = "vda"
	shareDir = "/share"
	diskDir  = "/disk"
	upperDir = diskDir + "/upper"
	workDir  = diskDir + "/work"
)

func (s *server) mountThrowawaySystem() error {
	err := mountAll([]mount{
		{kind: "virtiofs", source: shareTag, target: shareDir, flags: unix.MS_NODEV},
		{kind: "ext4", source: "/dev/" + diskName, target: diskDir, flags: unix.MS_NOATIME, options: "nobarrier,noinit_itable"},
	})
	if err != nil {
		return err
	}
	s.disk, err = watchDisk(diskDir)
	if err != nil {
		return err
	}
	if err := furnishSystem(); err != nil {
		return fmt.Errorf("furnish the throwaway system: %w", err)
	}
	// Without redirect_dir, dpkg could not rename a folder of the host's.
	options := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,redirect_dir=on", shareDir, upperDir, workDir)
	mounts := []mount{{kind: "overlay", target: newRoot, options: options}}
	// An engine keeps overlays of its own in these, and an overlay cannot hold another's changes.
	for _, name := range []string{"docker", "containerd", "containers"} {
		store := filepath.Join(diskDir, name)
		if err := os.Mkdir(store, 0o711); err != nil {
			return err
		}
		mounts = append(mounts, bind(store, newRoot+"/var/lib/"+name))
	}
	for _, path := range s.setup.Through {
		mounts = append(mounts, bind(shareDir+string(path), newRoot+string(path)))
	}
	if err := mountAll(mounts); err != nil {
		return err
	}
	if err := switchRoot(); err != nil {
		return err
	}
	return shareAuthority()
}

// furnishSystem writes to the overlay's upper folder what a box's files lack for being a whole system.
func furnishSystem() error {
	err := errors.Join(os.Mkdir(upperDir, 0o755), os.Mkdir(workDir, 0o755))
	for dir := range strings.FieldsSeq(packageFolders) {
		err = errors.Join(err, os.MkdirAll(upperDir+dir, 0o755))
	}
	for dir := range strings.FieldsSeq(temporaryFolders) {
		err = errors.Join(err, os.MkdirAll(upperDir+dir, 0o755), unix.Chmod(upperDir+dir, unix.S_ISVTX|0o777))
	}
	for dir := range strings.FieldsSeq(rootsFolders) {
		err = errors.Join(err, os.MkdirAll(upperDir+dir, 0o755), unix.Setxattr(upperDir+dir, "trusted.overlay.opaque", []byte("y"), 0))
	}
	for path, content := range rootsFiles() {
		if _, absent := os.Lstat(shareDir + path); absent == nil {
			err = errors.Join(err, os.MkdirAll(filepath.Dir(upperDir+path), 0o755), os.WriteFile(upperDir+path, []byte(content), 0o440))
		}
	}
	return err
}

const (
	// A box does not show these, and package managers expect them.
	packageFolders = "/mnt /srv /var/backups /var/cache/apt/archives/partial /var/cache/debconf /var/cache/ldconfig " +
		"/var/lib/apt/lists/partial /var/lib/misc /var/lib/pam /var/lib/ucf /var/log/apt /var/mail /var/spool"
	temporaryFolders = "/tmp /var/tmp /run/lock"
	// These start empty. The user may not be able to read the host's, and what they hold is about the host.
	rootsFolders = "/etc/docker /etc/containerd /opt/containerd /etc/ssl/private /etc/sudoers.d"
)

// rootsFiles stand in for those that only the host's root can read, which the overlay could therefore not copy.
func rootsFiles() map[string]string {
	files := map[string]string{
		"/etc/shadow":  lockedAccounts("/etc/passwd", ":*:::::::\n"),
		"/etc/gshadow": lockedAccounts("/etc/group", ":*::\n"),
		"/etc/sudoers": "Defaults !env_reset\nroot ALL=(ALL:ALL) ALL\n",
	}
	const empty = "/etc/.pwd.lock /etc/passwd- /etc/group- /etc/shadow- /etc/gshadow- /etc/subuid- /etc/subgid- /etc/security/opasswd " +
		"/var/lib/dpkg/lock /var/lib/dpkg/lock-frontend /var/lib/dpkg/triggers/Lock"
	for path := range strings.FieldsSeq(empty) {
		files[path] = ""
	}
	return files
}

// lockedAccounts returns a line for each name in one of the host's files.
func lockedAccounts(path, rest string) string {
	content, _ := os.ReadFile(shareDir + path) // without the file there are no accounts
	var lines strings.Builder
	for line := range strings.Lines(string(content)) {
		if name, _, found := strings.Cut(line, ":"); found {
			lines.WriteString(name + rest)
		}
	}
	return lines.String()
}

// shareAuthority keeps the run's authority in the system's bundle when a package's script makes that anew.
func shareAuthority() error {
	const authority, localRoots = layout.OwnDir + "/ca.pem", "/usr/local/share/ca-certificates"
	certificate, err := os.ReadFile(authority)
	if err != nil {
		return nil //nolint:nilerr // the run inspects no host
	}
	return errors.Join(os.MkdirAll(localRoots, 0o755), os.WriteFile(localRoots+"/postern.crt", certificate, 0o644))
}
