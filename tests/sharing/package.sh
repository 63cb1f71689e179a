#!/usr/bin/env bash
# Installs the conda package into a new environment, and uses it.
set -euo pipefail
# shellcheck source=tools/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../tools/lib/common.sh"

# Beside the cache, packages are linked and not copied.
mkdir -p "$cache"
folder=$(mktemp -d "$cache/install-test.XXXXXX")
trap 'rm -rf "$folder"' EXIT
"$root/tools/install" "$folder/trainer"
cd "$folder/trainer"

# The checkout and its environments are still here, so look for any way back to them.
ways_back=$(ldd bin/trainer lib/libtrainer_sdk.so lib/trainer/*/*.so && cat lib/cmake/Trainer/*)
if grep -F -e "$root/" -e "$cache/env/" -e 'not found' <<<"$ways_back"; then
  die "the install depends on something outside itself"
fi
"$root/tests/sharing/journey.sh" . --set trainer.train.max_steps=50 >"$folder/log" 2>&1 || {
  cat "$folder/log" >&2
  die "the installed trainer failed a new user"
}
echo "package: installed, trained, and built a plugin"
