#!/bin/sh
# Provides .tools/apparmor for the syntax check of the profile. The package is
# only unpacked, because installing it would load its profiles into the kernel.
set -eu
tools=$(cd "$(dirname "$0")/../.." && pwd)/.tools
[ ! -e "$tools/apparmor/etc/apparmor.d" ] || exit 0
mkdir -p "$tools"
scratch=$(mktemp -d "$tools/download.XXXXXX")
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
if ! apt-get -qq download apparmor 2>/dev/null; then
	sudo=
	[ "$(id -u)" = 0 ] || sudo=sudo
	$sudo apt-get -qq update
	apt-get -qq download apparmor
fi
dpkg-deb -x apparmor_*.deb unpacked
mv unpacked "$tools/apparmor"
