#!/usr/bin/env bash
# A user's script. It runs in an empty folder, with trainer on PATH and PLUGINS naming the folder
# of frozen.so.
set -euxo pipefail
configs=$(dirname "$0")/configs
own=(-C "$configs/own.toml" --plugin-path "$PLUGINS")

# has FILE KEY...
has() { for key in "${@:2}"; do grep -q "\"$key\": *" "$1"; done; }
# exits STATUS COMMAND...
exits() {
  local status=0
  "${@:2}" || status=$?
  [[ $status == "$1" ]]
}

trainer --version | grep '^trainer [0-9]'
trainer --help >help.txt
trainer --list-plugins --json --plugin-path "$PLUGINS" >listing.json
has listing.json components refused shadowed path kind summary version library sha256 args
trainer --describe frozen.Waves --json --plugin_path "$PLUGINS" >waves.json
has waves.json name type help required optional default min above below choices size section fields
trainer --schema >schema.json
has schema.json properties
trainer "${own[@]}" --print-config --json >merged.json
has merged.json train_dataset global_batch_size
trainer "${own[@]}" --dry-run
trainer -C hello --dry-run
trainer --check-plugin "$PLUGINS/frozen.so" -C "$configs/own.toml"
trainer --new-plugin mine -o project --kind loss
test -x project/build.sh -a -x project/test.sh -a -f project/train.toml -a -f project/CMakeLists.txt

trainer "${own[@]}" -o run -W 2 -d gloo -v --max-restarts 1 --set trainer.train.max_steps=3
trainer --configuration run/config.toml --resume --world_size 2 --distributed-backend shm \
  --set trainer.train.max_steps=4
has run/summary.json status steps epochs samples skipped_steps monitor best_score best_step scores \
  world_size samples_per_second stop_reason error trainer_version plugins plugin_sha256
grep -q '"status": "completed"' run/summary.json
has run/metrics.jsonl phase step epoch samples loss loss/size lr grad_norm samples_per_second \
  data_wait_seconds hits hits/root likelihood
has run/checkpoints/latest/manifest.json format_version step files crc32c
test -f run/checkpoints/step-4/model.safetensors -a -L run/checkpoints/best -a -f run/logs/rank1.log
test -f run/scores/step-4.jsonl -a -d run/tensorboard

trainer --export run/checkpoints/best -o best.pt
trainer --export run --output-dir last.safetensors
trainer "${own[@]}" -P best.pt -V -o scored
has scored/summary.json scores likelihood
trainer "${own[@]}" --preloaded_model_path last.safetensors --no-strict --only_validation \
  --set model.args.hidden=7
echo 5 >five.count
trainer "${own[@]}" -P run --predict five.count -o predicted
[[ $(<predicted/five.txt) == "five.count 5" ]]
TRAINER_PLUGIN_PATH=$PLUGINS trainer -C "$configs/own.toml" --set "meta.save_dir=$PWD/kept" \
  --set trainer.train.max_steps=200 -W 1 --node-rank 0 --ranks-per-node 1 \
  --set scheduler=false --dist-url "file://$PWD/meet"
grep -q '"status": "stopped"' kept/own/summary.json

exits 2 trainer "${own[@]}" -o run
exits 2 trainer "${own[@]}" -o other --set model.args.hiden=1
exits 2 trainer "${own[@]}" -o other --set 'requires.frozen=>=2'

# A cache of tokens, named as this release names it, is used and not made again. It holds seven
# tokens where the text has three, so that the number of samples tells which was read.
printf abc >text.txt
touch -d @1700000000 text.txt
name=$(printf 'format 1\nbytes\n"%s"3 -4737664000000000000' "$(realpath text.txt)" | sha1sum)
mkdir cache
printf 'a\0b\0c\0d\0e\0f\0g\0' >"cache/${name:0:40}.u16"
trainer -C "$configs/bundled/tokens.toml" -o text --set trainer.train.max_steps=1
grep -q '"samples": 3,' text/summary.json
