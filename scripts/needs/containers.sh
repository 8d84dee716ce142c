#!/bin/sh
# Puts Docker Compose, version 2 or later, at .tools/compose/bin/docker-compose:
# a link to the machine's own if it has one, or else conda-forge's build.
set -eu
cd "$(dirname "$0")/../.."
target=.tools/compose/bin/docker-compose
[ ! -x "$target" ] || exit 0

for found in "$(command -v docker-compose || true)" /usr/libexec/docker/cli-plugins/docker-compose /usr/lib/docker/cli-plugins/docker-compose; do
	case $("$found" version --short 2>/dev/null || true) in
	'' | 1.*) ;;
	*)
		mkdir -p "$(dirname "$target")"
		exec ln -sf "$found" "$target"
		;;
	esac
done
if ! command -v micromamba >/dev/null; then
	echo "Please install Docker Compose 2 or later, or micromamba to fetch it with." >&2
	exit 1
fi
micromamba create -q -y -p "$PWD/.tools/compose" -c conda-forge docker-compose
