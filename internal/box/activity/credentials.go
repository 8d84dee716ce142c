package activity

import (
	"path"
	"slices"
	"strings"

	"github.com/postern/postern/internal/record"
)

// credential is a place in the home where programs keep keys, tokens or passwords.
type credential struct {
	// folder holds the files, or is "" for the home itself.
	folder string
	// files are globs for the names in it. One that matches a folder covers all below.
	files string
	// readers are globs for the programs that look there in their everyday work.
	readers string
}

const (
	npmReaders    = "npm* npx* pnpm* pnpx* yarn* bun bunx deno corepack* node-gyp* prebuild-install"
	pythonReaders = "python* pip* uv uvx poetry twine"
	cloudReaders  = "terraform* tofu pulumi* packer rclone"
	// searchers open every file of a work tree, so they are expected on a hidden one.
	searchers = "git git-*"
)

var credentials = []credential{
	{".ssh", "id_* identity *.pem *.key *_rsa *_ed25519", "ssh ssh-add ssh-keygen scp sftp"},
	{".aws", "credentials sso cli login", "aws " + cloudReaders},
	{".azure", "msal_* accessTokens.json service_principal_*", "az " + cloudReaders},
	{".config/gcloud", "*credentials* access_tokens.db", "gcloud* gsutil* " + cloudReaders},
	{".kube", "config", "kubectl helm k9s kind " + cloudReaders},
	{".docker", "config.json", "docker* podman buildah skopeo crane helm"},
	{".terraform.d", "credentials.tfrc.json", cloudReaders},
	{".config/gh", "hosts.yml", "gh"},
	{".config/glab-cli", "config.yml", "glab"},
	{".config/git", "credentials", "git git-*"},
	{".cargo", "credentials credentials.toml", "cargo*"},
	{".gem", "credentials", "gem bundle*"},
	{".gnupg", "private-keys-v1.d secring.gpg", "gpg*"},
	{".password-store", "*", "pass gopass"},
	{"", ".netrc", "git git-* go wget cargo* bazel* ftp " + pythonReaders + " " + cloudReaders},
	{"", ".git-credentials", "git git-*"},
	{"", ".npmrc", npmReaders},
	{"", ".pypirc", pythonReaders},
	{"", ".pgpass", "psql pg_*"},
	{"", ".vault-token", "vault " + cloudReaders},
}

// classify says what a path below the home is, or returns "" if it is no credential's.
func classify(name string) (target record.Target, readers string) {
	for _, c := range credentials {
		if name == c.folder && !isSharedFolder(name) {
			return record.CredentialFolder, c.readers
		}
		below, isInside := strings.CutPrefix(name, c.folder+"/")
		if c.folder == "" {
			below = name
		} else if !isInside {
			continue
		}
		file, _, _ := strings.Cut(below, "/")
		if matchesAny(c.files, file) && !strings.HasSuffix(file, ".pub") {
			return record.CredentialFile, c.readers
		}
	}
	return "", ""
}

// agentReaders returns further readers of a path below the home. Claude Code looks for an AWS login at each start if it uses Bedrock.
func agentReaders(name string, env []string) string {
	usesBedrock := func(entry string) bool { return strings.HasPrefix(entry, "CLAUDE_CODE_USE_BEDROCK=") }
	if name == ".aws/credentials" && slices.ContainsFunc(env, usesBedrock) {
		return " claude claude.exe"
	}
	return ""
}

// isSharedFolder is true of a folder that is mostly for other things than credentials.
func isSharedFolder(name string) bool {
	return slices.Contains([]string{".cargo", ".gem", ".config/git"}, name)
}

// leadsToCredential reports whether a path below the home is a credential's, or a folder on the way to one.
func leadsToCredential(name string) bool {
	if target, _ := classify(name); target != "" {
		return true
	}
	return slices.ContainsFunc(credentials, func(c credential) bool { return strings.HasPrefix(c.folder+"/", name+"/") })
}

func matchesAny(globs, name string) bool {
	for glob := range strings.FieldsSeq(globs) {
		if matches, _ := path.Match(glob, name); matches { // the globs are well formed
			return true
		}
	}
	return false
}

// namesOf returns what a process may be called: its executable, its title, and the script that it interprets.
func namesOf(box procDir, pid int, exe string) []string {
	title, _, _ := strings.Cut(box.stat(pid).name, " ")
	names := []string{path.Base(exe), title}
	if matchesAny("node nodejs python* ruby*", path.Base(exe)) {
		_, args, _ := strings.Cut(box.read(pid, "cmdline"), "\x00")
		script, _, _ := strings.Cut(args, "\x00")
		names = append(names, path.Base(script))
	}
	return names
}
