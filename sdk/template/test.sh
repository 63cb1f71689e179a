#!/usr/bin/env bash
# ./test.sh: builds the plugin, checks it, and shows that it learns on two ranks.
set -euo pipefail
cd "$(dirname -- "$0")"

./build.sh "$@"
build/trainer --check-plugin build/my_module.so -C train.toml

rm -rf build/test-run
build/trainer -C train.toml -o build/test-run -W 2
awk '$1 == "\"best_score\":" { best = $2 + 0 } END { exit !(best > 0.5) }' build/test-run/summary.json || {
  echo "FAILED: the best accuracy is not above 0.5" >&2
  exit 1
}
echo "my_module passed its test"
