#!/bin/bash
# Builds the cluster's images from this machine's programs, and imports them into containerd.
set -euo pipefail
cd /run/tmp

# import NAME CONFIG makes the folder NAME the image postern.test/NAME:1.
import() {
	mkdir "$1.image"
	tar -C "$1" -cf "$1.image/layer.tar" .
	local digest
	digest=$(openssl sha256 -r "$1.image/layer.tar" | cut -d' ' -f1)
	printf '{"architecture": "%s", "os": "linux", "config": %s, "rootfs": {"type": "layers", "diff_ids": ["sha256:%s"]}}' \
		"$ARCHITECTURE" "$2" "$digest" >"$1.image/config.json"
	printf '[{"Config": "config.json", "RepoTags": ["postern.test/%s:1"], "Layers": ["layer.tar"]}]' "$1" >"$1.image/manifest.json"
	tar -C "$1.image" -c manifest.json config.json layer.tar | ctr -n k8s.io images import -
	rm -r "$1" "$1.image"
}

trust() {
	install -D -m 644 "$STATE/world.crt" "$1/etc/ssl/certs/ca-certificates.crt"
}

busyboxIn() {
	install -D /bin/busybox "$1/bin/busybox"
	mkdir -m 1777 "$1/tmp"
	busybox --list | grep -vx busybox | sed "s|^|/bin/|" | chroot "$1" /bin/busybox xargs -n1 /bin/busybox ln -s busybox
	trust "$1"
}

busyboxIn busybox
cp -a busybox pause
cp -a busybox tools
idle='{"Cmd": ["/bin/sh", "-c", "trap exit TERM INT; sleep inf & wait"], "Env": ["PATH=/usr/bin:/bin"]}'
import pause "$idle"
import busybox "$idle"

# This is what the Dockerfile builds.
install -D "$POSTERN" postern/usr/local/bin/postern
trust postern
import postern '{"Entrypoint": ["/usr/local/bin/postern"],
	"Env": ["PATH=/usr/local/bin", "HOME=/", "XDG_CONFIG_HOME=/etc", "XDG_STATE_HOME=/var/lib"]}'

# The clients of e2e/cases, with the libraries and data that they load.
clients=(/usr/bin/{curl,dig,nc,ping,openssl,python3,node,getent,dash})
python=$(/usr/bin/python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')
libraries=$(ldd "${clients[@]}" "$python"/lib-dynload/_ssl.* | grep -v :$ | grep -o '/[^ ]*' | sort -u)
cp --parents --dereference "${clients[@]}" $libraries tools
tar -c --exclude='config-*' --exclude=test --ignore-failed-read -C / "${python#/}" usr/share/nodejs | tar -x -C tools
cp "$POSTERN" tools/usr/bin/
ln -s dash tools/usr/bin/sh
import tools "$idle"
