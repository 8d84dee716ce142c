package authoring

import (
	"testing"

	"github.com/postern/postern/e2e/testnet"
)

func TestDemoIgnoresThePolicyAndLeavesNothing(t *testing.T) {
	n := testnet.New(t)
	n.Policy("not a policy")
	n.Env = append(n.Env, "TMPDIR="+n.Mkdir("~/tmp"))
	asRoot := n.Command("postern", "doctor", "--demo")
	asRoot.SysProcAttr.Credential, asRoot.Env = nil, n.Env[:len(n.Env)-1]
	n.Run(asRoot).Want(0, "The three refusals are on record")
	n.Postern("doctor", "--demo").Want(0, "The three refusals are on record")
	n.Shell(`test ! -e ~/.local; rmdir ~/tmp`).Want(0)
}

func TestDoctorNamesWhatIsMissing(t *testing.T) {
	n := testnet.New(t)
	n.Write("~/bin/bwrap", "#!/bin/sh\necho bubblewrap 0.4.1\n")
	n.Shell(`PATH=~/bin:$PATH postern doctor`).Want(1, "needs 0.8 or later", "Install", "it needs bwrap")
	n.Shell(`unshare -r sh -c 'echo 0 >/proc/sys/user/max_user_namespaces; postern doctor'`).Want(1, "user.max_user_namespaces=")
	n.Postern("doctor", "--apparmor-profile").Want(0, `profile postern "`+testnet.Binary()+`"`)
}
