#!/usr/bin/env bash
# A user's script. It runs in a copy of the folder "project", with trainer and Python on PATH.
set -euxo pipefail
caches=$(dirname "$0")/caches

# has FILE KEY...
has() { for key in "${@:2}"; do grep -q "\"$key\": *" "$1"; done; }

trainer -C table.toml -o plain --no-fork --resume-if-exists --set 'trainer.train.freeze=["*.bias"]'
has plain/summary.json skipped_samples
trainer -C table.toml -o limited --set trainer.train.max_seconds=0.001
grep -q '"status": "interrupted"' limited/summary.json
trainer -C table.toml --time-steps 2 -W 2 | tail -n 1 >timing.json
has timing.json world_size machines global_batch_size samples_per_step step_seconds backend \
  data_wait_seconds communication_seconds gradient_bytes all_reduce bytes seconds
trainer -C table.toml --find-lr -o lr.html
test -s lr.html

# The stored sweep has the first two of these trials, under the names that they get here.
sample=(-C table.toml -o runs/sweep --sweep 'optimizer.lr={log_uniform=[0.01, 1]}' --sweep-seed 7)
trainer "${sample[@]}" --trials 3 --jobs 2
[[ $(find runs/sweep -name summary.json | wc -l) == 3 ]]
trainer -C table.toml -o grid --sweep 'meta.seed=[1, 2]' 'model.args.hidden=[[2, 3]]' --trial 1
test -f 'grid/hidden=2+3,seed=2/summary.json'
trainer --compare runs/sweep grid --json -o report.html >compared.json
has compared.json run status best monitor config optimizer.args.lr
test -s report.html

trainer --export runs/lora -o merged.safetensors
trainer --export plain -o table.torchscript
python - <<'END'
import torch
import trainer_cpp

model = torch.nn.Linear(784, 10)
trainer_cpp.export(model, (torch.randn(2, 784),), "net.pt2")
own = {"model": {"path": "pytorch.Model", "args": {"file": "net.pt2"}}, "trainer.train.max_steps": 2}
rows = []
summary = trainer_cpp.train("hello", "python", own, flags=["-W", "1"], on_validation=rows.append)
assert summary["steps"] == rows[0]["step"] == 2
trainer_cpp.load_weights(model, "python")
assert issubclass(trainer_cpp.TrainerError, RuntimeError)
END

# Caches, named as this release names them, are used and not made again. Each is that of a file with
# fewer samples, so that the number of samples tells which was read.
touch -d @1700000000 answers.jsonl shard.tar
facts() { printf '"%s"%s -4737664000000000000' "$(realpath "$1")" "$(stat -c %s "$1")"; }
mkdir -p cache
name=$({
  printf 'examples 1\nbytes 1 \n 1 \n 1 \n 1 \n 0  10 S{content} 10 U{content} 10 A{content} 0 \n'
  facts answers.jsonl
} | sha1sum)
cp "$caches/two.examples" "cache/${name:0:40}.examples"
trainer -C lora.toml -o cached-examples --set trainer.train.epochs=1
grep -q '"samples": 2,' cached-examples/summary.json
name=$({ echo 'format 1' && facts shard.tar && head -c 4096 shard.tar; } | sha1sum)
cp "$caches/two.index" "cache/${name:0:40}"
trainer -C shards.toml -o cached-index
grep -q '"samples": 2,' cached-index/summary.json
