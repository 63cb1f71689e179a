#!/usr/bin/env bash
# journey.sh PREFIX [ARGS for the recipe]: what a new user does with an install, in an empty folder
# and with nothing activated.
set -euo pipefail

prefix=$(realpath -- "$1")
shift
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir bin
ln -s "$prefix/bin/trainer" bin
export PATH=$work/bin:/usr/bin:/bin XDG_DATA_HOME=$work/share
unset LD_LIBRARY_PATH TRAINER_PLUGIN_PATH

trainer --get-data fashion-mnist
trainer -C fashion_mnist -W 2 "$@"
trainer --new-plugin acme
acme/build.sh
trainer --list-plugins --plugin-path acme/build >listing.txt
grep acme.Net listing.txt
if grep -A1 refused listing.txt; then exit 1; fi
trainer -C acme/train.toml -W 2
acme/test.sh
