#!/usr/bin/env bash
# wheel.sh [--git]: installs the wheel beside PyPI's torch, uses it, and runs the GPU kit on the CPU.
# With --git, pip builds the wheel from this repository's last commit, and the kit is left out.
set -euo pipefail
# shellcheck source=tools/lib/environment.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../tools/lib/environment.sh"

use_torch "$default_torch"
# Beside the cache, files can be linked and not copied.
folder=$(mktemp -d "$cache/wheel-test.XXXXXX")
trap 'rm -rf "$folder"' EXIT
cd "$folder"
printf 'channels: [conda-forge, nodefaults]\ndependencies: [python=3.12]\n' >python.yml
create_environment python.yml "$folder/python"
python/bin/python -m venv venv
cp -al "$cache/torch/$default_torch"/* venv/lib/python3.12/site-packages

if [[ ${1:-} == --git ]]; then
  venv/bin/pip install --quiet --no-cache-dir "git+file://$root"
else
  tar --extract --file "$("$root/tools/gpu-kit")"
  nm --dynamic "$root/build/wheel/lib/trainer/devices/cuda.so" | grep warning_state >/dev/null ||
    die "the cuda plugin has its own copy of LibTorch's warning_state"
  verdict=$("$prefix/bin/auditwheel" show gpu-kit/*.whl 2>&1 | tr '\n' ' ')
  [[ $verdict == *'constrains the platform tag to "manylinux_2_34_x86_64"'* ]] || die "auditwheel says: $verdict"
fi
# The README has one model in each language.
readme_block() { sed -n "/^\`\`\`$1\$/,/^\`\`\`\$/ { /^\`\`\`/d; p }" "$root/README.md"; }
readme_block cpp >model.cpp
readme_block python >mine.py
cp "$root/tests/sharing/wheel_journey.sh" .

# With no network, and with empty folders in place of the checkout and of all that built the wheel.
# shellcheck disable=SC2016
unshare --map-root-user --mount --net bash -euc '
  for hidden; do mount -t tmpfs none "$hidden"; done
  PATH=$PATH:/usr/sbin ip link set lo up
  exec env -i HOME="$PWD" PATH="$PWD/venv/bin:/usr/bin:/bin" ./wheel_journey.sh' \
  bash "$root" "$cache/env" "$cache/torch"
echo "wheel: installed, trained, and built a plugin"
