#!/usr/bin/env bash
# ./build.sh [CMAKE ARGS]: builds build/frozen.so with the compiler and the SDK of a trainer:
# the one that TRAINER names, else the one that wrote this project, else the one on PATH.
set -euo pipefail

trainer=/opt/trainer/bin/trainer
[[ -x $trainer ]] || trainer=trainer
exec "${TRAINER:-$trainer}" --build-plugin "$(dirname -- "$0")" -- "$@"
