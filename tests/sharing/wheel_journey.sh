#!/usr/bin/env bash
# What a new user does with the wheel. wheel.sh prepares the working folder.
set -euo pipefail
trap 'echo "error: line $LINENO of wheel_journey.sh failed" >&2' ERR

if [[ -d gpu-kit ]]; then
  began=$SECONDS
  pip install --quiet --no-index gpu-kit/*.whl
  echo "pip install took $((SECONDS - began)) s"
  ((SECONDS - began < 30))
fi
trainer -C hello -W 2 | grep 'fast kernels, joined by shm'
grep -q '"status": "completed"' runs/hello/summary.json

python mine.py | grep 'best accuracy'
trainer --export runs/mine -o model.pt2 | grep 'wrote model.pt2'

trainer --new-plugin acme >/dev/null
cp model.cpp acme/model.cpp
acme/build.sh >/dev/null
trainer -C acme/train.toml -o runs/wide -W 2 --set model.args.hidden=512 | grep 'best accuracy'
trainer --check-plugin acme/build/acme.so -C acme/train.toml | grep 'acme.so passed'

cp -r venv/lib/python3.12/site-packages/trainer_cpp/share/trainer/examples .
trainer --build-plugin examples -- -DCMAKE_BUILD_TYPE=None >/dev/null
examples/build/surrogate runs/surrogate | grep 'share of the change: 0\.[012]'

if [[ -d gpu-kit ]]; then
  began=$SECONDS
  gpu-kit/check --device cpu -o report || { cat report/report.md && false; }
  echo "the kit took $((SECONDS - began)) s"
  ((SECONDS - began < 540))
fi

# As in conda's package, torch keeps only links to some libraries of a LibTorch that lies elsewhere.
(
  cd venv/lib/python3.12/site-packages
  mkdir libtorch
  mv torch/{include,lib,share} libtorch
  mkdir torch/lib
  ln -sr libtorch/lib/lib{c10,torch,torch_cpu}.so torch/lib
)
acme/build.sh >/dev/null
trainer -C acme/train.toml -o runs/linked | grep 'best accuracy'

sed -i "s/^__version__ = .*/__version__ = '2.99.0+cpu'/" venv/lib/python3.12/site-packages/torch/version.py
for command in trainer acme/build.sh acme/build/trainer; do
  status=0
  "$command" 2>refusal.txt || status=$?
  ((status == 2))
  grep -q 'built for torch 2.* is torch 2.99.0' refusal.txt
done
