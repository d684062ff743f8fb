#!/bin/sh
# Usage: get-tool.sh DIR/helm | DIR/promtool
# Puts that program there: from PATH, or else from its package. It needs no root, and installs nothing on the system.
set -eu

target=$1
tool=$(basename "$target")
mkdir -p "$(dirname "$target")"
rm -f "$target"
if found=$(command -v "$tool"); then
	exec ln -s "$found" "$target"
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
apt() { apt-get -qq -o Dir::State::Lists="$work" -o Dir::Cache="$work" -o APT::Sandbox::User="$(id -un)" "$@"; }

case $tool in
helm)
	micromamba create --yes --quiet --prefix "$work/env" --channel conda-forge kubernetes-helm &&
		cp "$work/env/bin/helm" "$target"
	;;
promtool)
	# conda-forge's prometheus package leaves promtool out.
	(cd "$work" && apt update && apt download prometheus && dpkg-deb --extract ./*.deb root) &&
		cp "$work/root/usr/bin/promtool" "$target"
	;;
esac || {
	echo "Could not get $tool. Install it on PATH, and try again." >&2
	exit 1
}
