# shellcheck shell=bash
# Completion for trainer. It asks the program itself, and so knows its flags, recipes and plugins.

_trainer() {
  local program=${1/#\~/$HOME} current=$2 previous=$3 words='' recipe
  case $previous in
    -d | --distributed[-_]backend) words='shm gloo nccl mpi' ;;
    --kind) words='model loss dataset trainer optimizer scheduler metric callback sampler transform' ;;
    --get-data) words='fashion-mnist sklearn-demo speech-demo text-demo' ;;
    --describe) words=$("$program" --list-plugins 2>/dev/null | grep -oE '^  [[:alnum:]_-]+\.[[:alnum:]_.-]+') ;;
    -C | --configuration)
      program=$(readlink -f -- "$(type -P -- "$program")")
      for recipe in "${program%/bin/*}"/share/trainer/configs/train/*.toml; do
        [[ -e $recipe ]] && recipe=${recipe##*/} && words+=" ${recipe%.toml}"
      done
      ;;
    *) [[ $current != -* ]] || words=$("$program" --help 2>/dev/null | grep -oE -- '--[a-z-]+' | sort -u) ;;
  esac
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
  if [[ $previous == -C || $previous == --configuration ]]; then
    compopt -o filenames -o plusdirs 2>/dev/null
    mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -f -X '!*.toml' -- "$current")
  fi
}

complete -o default -F _trainer trainer
