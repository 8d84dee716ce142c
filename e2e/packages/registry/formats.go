package registry

import (
	"crypto/sha1" //nolint:gosec // The registries use it.
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"strings"
)

// AddNpm adds version 1.0.0 of an npm package, whose index.js has the given source. base is the registry's URL.
func (f *Files) AddNpm(base, name, source string) {
	f.addNpm(base, name, "{}", Tree{"index.js": source})
}

// AddNpmWithScript is AddNpm for a package that runs a shell script when it is installed.
func (f *Files) AddNpmWithScript(base, name, script string) {
	f.addNpm(base, name, `{"postinstall": "sh setup.sh"}`, Tree{"index.js": "", "setup.sh": script})
}

func (f *Files) addNpm(base, name, scripts string, files Tree) {
	files["package.json"] = fmt.Sprintf(`{"name": %q, "version": "1.0.0", "scripts": %s}`, name, scripts)
	archive := files.tarball("package/")
	path := fmt.Sprintf("/%s/-/%s-1.0.0.tgz", name, name[strings.IndexByte(name, '/')+1:])
	sum := sha512.Sum512(archive)
	f.PutArchive(path, archive)
	f.Put("/"+name, "application/json", fmt.Sprintf(`{"name": %[1]q, "dist-tags": {"latest": "1.0.0"},
		"time": {"modified": "2020-01-01T00:00:00.000Z", "1.0.0": "2020-01-01T00:00:00.000Z"},
		"versions": {"1.0.0": {"name": %[1]q, "version": "1.0.0", "scripts": %[5]s,
			"dist": {"tarball": %[2]q, "integrity": "sha512-%[3]s", "shasum": "%[4]x"}}}}`,
		name, strings.TrimSuffix(base, "/")+path, base64.StdEncoding.EncodeToString(sum[:]), sha1.Sum(archive), scripts)) //nolint:gosec // As above.
}

// AddGo adds v1.0.0 of an empty module.
func (f *Files) AddGo(module string) {
	path := "/" + module + "/@v/v1.0.0"
	manifest := "module " + module + "\n"
	f.Put(path+".info", "application/json", `{"Version": "v1.0.0"}`)
	f.Put(path+".mod", "text/plain", manifest)
	f.PutArchive(path+".zip", Tree{"go.mod": manifest}.zip(module+"@v1.0.0/"))
}

// AddPython adds version 1 of a module to the index at /simple/.
func (f *Files) AddPython(name, source string) {
	info := name + "-1.dist-info/"
	wheel := name + "-1-py3-none-any.whl"
	f.PutArchive("/files/"+wheel, Tree{
		name + ".py":      source,
		info + "METADATA": "Metadata-Version: 2.1\nName: " + name + "\nVersion: 1\n",
		info + "WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		info + "RECORD":   name + ".py,,\n" + info + "RECORD,,\n",
	}.zip(""))
	f.Put("/simple/"+name+"/", "text/html", fmt.Sprintf(`<!DOCTYPE html><a href="/files/%s">%[1]s</a>`, wheel))
}

// AddCrate adds version 1.0.0 of an empty crate, whose name has four letters or more, to the sparse index at base.
func (f *Files) AddCrate(base, name string) {
	manifest := fmt.Sprintf("[package]\nname = %q\nversion = \"1.0.0\"\n", name)
	archive := Tree{"Cargo.toml": manifest, "src/lib.rs": ""}.tarball(name + "-1.0.0/")
	f.PutArchive("/crates/"+name+"/1.0.0/download", archive)
	f.Put("/config.json", "application/json", fmt.Sprintf(`{"dl": "%s/crates", "auth-required": %t}`, base, f.Authorization != ""))
	f.Put("/"+name[:2]+"/"+name[2:4]+"/"+name, "text/plain", fmt.Sprintf(
		`{"name": %q, "vers": "1.0.0", "deps": [], "features": {}, "cksum": "%x"}`, name, sha256.Sum256(archive)))
}

// AddMaven adds version 1 of an artifact, as a POM with the given packaging and an empty jar.
func (f *Files) AddMaven(group, artifact, packaging string) {
	path := fmt.Sprintf("/%s/%s/1/%[2]s-1", strings.ReplaceAll(group, ".", "/"), artifact)
	pom := fmt.Appendf(nil, "<project><modelVersion>4.0.0</modelVersion><groupId>%s</groupId><artifactId>%s</artifactId>"+
		"<version>1</version><packaging>%s</packaging></project>", group, artifact, packaging)
	for suffix, content := range map[string][]byte{".pom": pom, ".jar": Tree{"empty": ""}.zip("")} {
		f.PutArchive(path+suffix, content)
		f.Put(path+suffix+".sha1", "text/plain", fmt.Sprintf("%x", sha1.Sum(content))) //nolint:gosec // As above.
	}
}
