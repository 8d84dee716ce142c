# The .deb and the .rpm. packaging/build lays out the files that this names.
name: postern
arch: ${ARCH}
version: ${VERSION}
section: net
maintainer: The Postern project
homepage: https://github.com/postern/postern
license: Apache-2.0
description: |-
  Run a task so that it reaches only the hosts you name
  Postern is a rootless egress proxy, DNS enforcer and sandbox. It enforces a
  host allowlist on a whole process tree and records the attempts that it refuses.
recommends: [ca-certificates]
scripts:
  postinstall: postinstall
  preremove: preremove
contents:
  - {src: stage/postern, dst: /usr/bin/postern}
  - {src: stage/postern.1.gz, dst: /usr/share/man/man1/postern.1.gz}
  - {src: stage/completions/postern.bash, dst: /usr/share/bash-completion/completions/postern}
  - {src: stage/completions/postern.fish, dst: /usr/share/fish/vendor_completions.d/postern.fish}
  - {src: stage/completions/_postern, dst: /usr/share/zsh/vendor-completions/_postern, packager: deb}
  - {src: stage/completions/_postern, dst: /usr/share/zsh/site-functions/_postern, packager: rpm}
  - {src: stage/apparmor/postern, dst: /usr/share/postern/apparmor/postern}
  - {src: stage/README.md, dst: /usr/share/doc/postern/README.md}
  - {src: stage/LICENSE, dst: /usr/share/doc/postern/copyright, packager: deb}
  - {src: stage/LICENSE, dst: /usr/share/licenses/postern/LICENSE, type: license, packager: rpm}
overrides:
  deb:
    depends: [bubblewrap (>= 0.8)]
  rpm:
    depends: [bubblewrap >= 0.8]
