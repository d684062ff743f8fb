#!/bin/sh
# Usage: get-tool.sh DIR/helm | DIR/promtool
# Puts that program there: from PATH, or else from its package. Installs nothing on the system.
set -eu

target=$1
tool=$(basename "$target")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

if ! found=$(command -v "$tool"); then
	case $tool in
	helm)
		found=$work/env/bin/helm
		micromamba create --yes --quiet --prefix "$work/env" --channel conda-forge kubernetes-helm
		;;
	promtool)
		# conda-forge's prometheus package leaves promtool out.
		found=$work/usr/bin/promtool
		(cd "$work" && apt-get download prometheus && dpkg-deb --extract ./*.deb . && test -x "$found")
		;;
	esac || {
		echo "Could not get $tool. Install it on PATH, and try again. (apt-get may need an apt-get update first.)" >&2
		exit 1
	}
fi
mkdir -p "$(dirname "$target")"
cp "$found" "$target"
