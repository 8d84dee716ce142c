#!/bin/sh
# Ubuntu's chromium package only installs a snap, which cannot start in a box;
# there, Google's own build stands in for it.
set -eu
if grep -qs '^ID=ubuntu' /etc/os-release; then
	command -v google-chrome >/dev/null && exit
	echo "The browser tests need Google Chrome on Ubuntu: install its .deb, then run this again." >&2
	exit 1
fi
exec "$(dirname "$0")/../install-needs" /usr/bin/chromium=chromium
