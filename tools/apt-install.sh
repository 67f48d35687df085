#!/bin/sh
# Installs those of the named Debian packages that are missing.
set -eu
command -v dpkg-query >/dev/null || { echo "Not a Debian system; make sure that you have: $*"; exit 0; }

missing=
for package; do
    dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

[ "$(id -u)" = 0 ] && sudo= || sudo=sudo
$sudo apt-get update -qq
# shellcheck disable=SC2086
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
