#!/usr/bin/env bash
# two_nodes.sh CUT_WHEN COMMAND...: runs COMMAND as node 0 at 10.0.0.1 and as node 1 at 10.0.0.2,
# which see only each other. It must be started in a network namespace of its own. Once the file
# CUT_WHEN exists, the link goes down, and a paused probe goes on. It prints both exit statuses,
# and the seconds since the cut.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
cut_when=$1
shift

rm -f apart
unshare --net sh -c 'touch apart; exec sleep 600' &
holder=$!
trap 'kill "$holder"' EXIT
until [[ -e apart ]]; do sleep 0.01; done
there() { nsenter --target "$holder" --net "$@"; }
ip link add near type veth peer name far netns "$holder"
printf 'link set lo up\naddress add 10.0.0.1/24 dev near\nlink set near up\n' | ip -batch -
printf 'link set lo up\naddress add 10.0.0.2/24 dev far\nlink set far up\n' | there ip -batch -

there "$@" --node-rank 1 >&2 &
second=$!
"$@" --node-rank 0 >&2 &
first=$!
if [[ -n $cut_when ]]; then
  while [[ ! -e $cut_when && -e /proc/$first ]]; do sleep 0.01; done
  ip link set near down
  touch go-on
fi
SECONDS=0
statuses=(0 0)
wait "$first" || statuses[0]=$?
wait "$second" || statuses[1]=$?
echo "[${statuses[0]}, ${statuses[1]}, $SECONDS]"
