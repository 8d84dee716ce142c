package report

import (
	"path"
	"slices"
	"strings"

	"github.com/postern/postern/internal/git/patch"
)

// laterFiles are globs, in lower case, for a file's name or, with a slash at
// the end, for the name of any folder above it.
var laterFiles = []struct{ kind, globs string }{
	{"Postern policy", "postern.yaml"},
	{"CI", `
		.github/ .gitea/ .forgejo/ .gitlab/ .circleci/ .buildkite/ .woodpecker/ .tekton/ .ci/ .gitlab-ci.y*ml
		.travis.yml .drone.yml .woodpecker.y*ml .cirrus.yml jenkinsfile* azure-pipelines*.y*ml
		bitbucket-pipelines.yml *appveyor.yml cloudbuild.y*ml buildspec.y*ml action.y*ml`},
	{"git hook or setting", `
		.husky/ .githooks/ .pre-commit-config.yaml *lefthook*.y*ml .lintstagedrc* .gitattributes .gitmodules
		.lfsconfig`},
	{"editor, shell or agent setting", `
		.vscode/ .idea/ .devcontainer/ .claude/ .cursor/ .codex/ .gemini/ .zed/ .devcontainer.json .envrc .env
		.mcp.json agents.md claude.md gemini.md .cursorrules .exrc .nvim.lua .dir-locals.el *mise.toml
		.tool-versions`},
	{"lockfile", `
		*.lock *.lockb *.lockfile *-lock.json *-lock.yaml *.lock.json *.lock.hcl npm-shrinkwrap.json go.sum
		go.work.sum package.resolved`},
	{"package manifest", `
		package.json .npmrc .yarnrc* .yarn/ .pnpmfile.cjs pnpm-workspace.yaml deno.json* go.mod go.work
		cargo.toml .cargo/ pyproject.toml setup.cfg requirements*.txt pipfile pip.conf uv.toml environment.y*ml
		gemfile *.gemspec composer.json pom.xml *.csproj nuget.config mix.exs package.swift podfile pubspec.yaml
		*.cabal`},
	{"build script", `
		*makefile makefile.* *.mk justfile taskfile.y*ml rakefile cmakelists.txt *.cmake meson.build configure
		configure.ac build.rs build.zig setup.py conftest.py noxfile.py tox.ini *.pth sitecustomize.py *.gradle
		*.gradle.kts gradlew gradle/ mvnw .mvn/ build.sbt build.xml build *.bazel *.bzl .bazelrc *.nix *.gyp
		*.targets *.props dockerfile* *.dockerfile containerfile* *compose*.y*ml vagrantfile procfile *.tf
		*.config.js *.config.?js *.config.ts *.config.?ts .eslintrc* gulpfile.* gruntfile.* .goreleaser.y*ml`},
	{"script", "*.sh *.bash *.zsh *.ps1 *.bat *.cmd"},
}

// RunsLater says why a file is likely to be run or obeyed outside the box once
// the patch is applied, or returns "". It goes by names and modes alone.
func RunsLater(file patch.File) string {
	elements := strings.Split(strings.ToLower(file.Path), "/")
	for _, later := range laterFiles {
		for glob := range strings.FieldsSeq(later.globs) {
			if matchesGlob(glob, elements) {
				return later.kind
			}
		}
	}
	if file.After == patch.Executable {
		return "executable"
	}
	return ""
}

// matchesGlob tries a folder's glob on the file's own name too, since that may be a symlink to a folder.
func matchesGlob(glob string, elements []string) bool {
	glob, isFolder := strings.CutSuffix(glob, "/")
	if !isFolder {
		elements = elements[len(elements)-1:]
	}
	return slices.ContainsFunc(elements, func(element string) bool {
		matched, _ := path.Match(glob, element) // the globs are well formed
		return matched
	})
}
