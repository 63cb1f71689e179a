# shellcheck shell=bash
# What every script under tools/ needs: where things are, and how to download and fail.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cache=${TRAINER_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/trainer}
export root cache

say() { printf '%s\n' "$*" >&2; }

die() {
  say "error: $*"
  exit 2
}

have() { command -v "$1" >/dev/null 2>&1; }

sha256() { sha256sum | cut -d' ' -f1; }

# download URL FILE
download() {
  if have curl; then
    curl --fail --silent --show-error --location --retry 3 --connect-timeout 20 --output "$2" "$1"
  elif have wget; then
    wget --quiet --tries=3 --timeout=20 --output-document="$2" "$1"
  else
    die "neither curl nor wget is installed; install one, to download $1"
  fi
}

# with_lock FILE COMMAND...: two scripts started together take turns.
with_lock() {
  local file=$1
  shift
  mkdir -p "$(dirname "$file")"
  {
    if have flock; then flock 9; fi
    "$@" 9>&-
  } 9>"$file"
}
