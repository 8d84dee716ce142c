#!/bin/sh
# Puts Debian's kernel for virtual machines at .tools/vm/kernel.deb, and unpacks it
# in .tools/vm/kernel. It installs nothing. The version is the current one, because
# the archive drops a kernel soon after the next has come.
set -eu
cd "$(dirname "$0")/../.."
[ ! -d .tools/vm/kernel ] || exit 0

rm -rf .tools/vm
mkdir -p .tools/vm
cd .tools/vm
current() { LC_ALL=C apt-cache depends linux-image-cloud-amd64 2>/dev/null | sed -n 's/^ *Depends: \(linux-image-.*\)/\1/p'; }
if [ -z "$(current)" ]; then
	sudo=
	[ "$(id -u)" = 0 ] || sudo=sudo
	$sudo apt-get -qq update
fi
if [ -z "$(current)" ]; then
	echo "Please put Debian's cloud kernel package at .tools/vm/kernel.deb, and unpack it in .tools/vm/kernel." >&2
	exit 1
fi
apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$(current)"
mv linux-image-*.deb kernel.deb
dpkg-deb --extract kernel.deb unfinished
mv unfinished kernel
