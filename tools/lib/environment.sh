# shellcheck shell=bash
# Makes the pinned conda-forge environments of tools/env, and builds the project in one.

# shellcheck source=tools/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

default_torch=2.11.0
micromamba_release=2.9.0-0
micromamba_sha256=366cd9cd8be14df1ab8ed50352a82111082a36686b2d389fdb79a92c3fafb3e3

install_micromamba() {
  local target=$1
  say "Downloading micromamba $micromamba_release"
  mkdir -p "$(dirname "$target")"
  download "https://github.com/mamba-org/micromamba-releases/releases/download/$micromamba_release/micromamba-linux-64" \
    "$target.part" || die "could not download micromamba; put micromamba, mamba or conda on PATH"
  if [[ $(sha256 <"$target.part") != "$micromamba_sha256" ]]; then
    rm -f "$target.part"
    die "the downloaded micromamba has the wrong checksum; put micromamba, mamba or conda on PATH"
  fi
  chmod +x "$target.part"
  mv "$target.part" "$target"
}

# create_environment FILE PREFIX, which is empty or absent
create_environment() {
  local file=$1 prefix=$2 micromamba=$cache/bin/micromamba-$micromamba_release
  [[ $(uname -sm) == "Linux x86_64" ]] ||
    die "the pinned environment is for Linux on x86-64; see docs/building.md to use your own LibTorch"
  say "Making the environment $prefix (once; up to a few minutes)"
  # So that one for CUDA can also be made where there is no GPU, as on a cluster's login node.
  [[ $(<"$file") != *cuda* ]] || local -x CONDA_OVERRIDE_CUDA=13.0
  local -a create
  if have micromamba; then
    create=(micromamba create --root-prefix "$cache/mamba" --yes)
  elif have mamba; then
    create=(mamba env create --yes)
  elif have conda; then
    create=(conda env create --yes)
  else
    [[ -x $micromamba ]] || install_micromamba "$micromamba"
    create=("$micromamba" create --root-prefix "$cache/mamba" --yes)
  fi
  "${create[@]}" --quiet --prefix "$prefix" --file "$file" >&2 ||
    die "could not make the environment of $file"
}

cache_environment() {
  [[ -e $2/.complete ]] && return
  rm -rf "$2"
  create_environment "$@"
  touch "$2/.complete"
}

# pins_of NAME: an environment's file. Those without a file of their own are derived.
pins_of() {
  case $1 in
    cuda) grep -vE '^  - (libtorch|openmpi)=' "$root/tools/env/build.yml" && grep '^  - ' "$root/tools/env/cuda.yml" ;;
    oracle-cuda) sed 's/=cpu_mkl/=cuda130/' "$root/tools/env/oracle.yml" ;;
    own) grep -vE '^  - (libtorch|clang.*|compiler-rt)=' "$root/tools/env/build.yml" ;;
    *) cat "$root/tools/env/$1.yml" ;;
  esac
}

# use_environment NAME: sets $prefix. The folder is named by the pins, so that checkouts with
# different ones can share a cache.
use_environment() {
  local file=$root/tools/env/$1.yml digest
  digest=$(pins_of "$1" | sha256)
  prefix=$cache/env/$1-${digest:0:12}
  [[ -e $prefix/.complete ]] && return
  if [[ $1 == cuda || ! -e $file ]]; then
    file=$prefix.yml
    mkdir -p "$cache/env"
    pins_of "$1" >"$file.$$"
    mv "$file.$$" "$file"
  fi
  with_lock "$prefix.lock" cache_environment "$file" "$prefix"
}

install_torch() {
  local version=$1 folder=$2
  [[ -e $folder/.complete ]] && return
  say "Installing torch $version into $folder (once; a download of about 3 GB)"
  rm -rf "$folder"
  # torch brings CUDA's headers, except for two folders that they include.
  "$prefix/bin/python" -I -m pip install --quiet --no-compile --root-user-action=ignore --only-binary=:all: \
    --target "$folder" "torch==$version" 'cuda-toolkit[cccl,crt]' >&2 || die "could not install torch $version"
  touch "$folder/.complete"
}

# use_torch VERSION: sets $TRAINER_LIBTORCH to that release of torch from PyPI.
use_torch() {
  [[ $1 =~ ^[0-9]+\.[0-9]+\.[0-9]+$ ]] || die "\"$1\" is not a version of torch, such as $default_torch"
  printf '2.10.0\n%s\n' "$1" | sort --check=quiet --version-sort ||
    die "trainer needs torch 2.10 or later, and not $1; install a later one, such as $default_torch"
  use_environment wheel
  with_lock "$cache/torch/$1.lock" install_torch "$1" "$cache/torch/$1"
  export TRAINER_LIBTORCH=$cache/torch/$1/torch
}

configure_and_build() {
  local preset=$1 folder=$2
  shift 2
  local inputs
  inputs="$TRAINER_ENV $root $(sha256 <"$root/CMakePresets.json")"
  [[ $preset != own && $preset != wheel ]] || inputs+=" $TRAINER_LIBTORCH"
  if [[ ! -e $folder/build.ninja || $(cat "$folder/.environment" 2>/dev/null) != "$inputs" ]]; then
    say "Configuring $folder"
    cmake --fresh --preset "$preset" -S "$root" --log-level=WARNING >"$folder/configure.log" 2>&1 || {
      cat "$folder/configure.log" >&2
      die "CMake could not configure the build"
    }
    echo "$inputs" >"$folder/.environment"
  fi
  cmake --build "$folder" --target "$@" | sed -u '/^ninja: no work to do/d' >&2
}

# Prints why CUDA 13 cannot use this machine's GPUs, or nothing. $1 has a line for each GPU.
obstacle_to_cuda() {
  awk -F', *' '
    $1 + 0 < 580 { print "CUDA 13 needs NVIDIA\047s driver 580 or later, and this machine has " $1; exit }
    $2 + 0 >= 7.5 { usable = 1 }
    { capability = $2 }
    END { if (!usable && $1 + 0 >= 580) print "CUDA 13 needs a GPU of compute capability 7.5 or later, and this one has " capability }
  ' <<<"$1"
}

# The preset that TRAINER_PRESET names; else "own" with TRAINER_LIBTORCH; else "cuda" if there is a
# GPU that CUDA 13 can use.
choose_preset() {
  local gpus obstacle
  if [[ -n ${TRAINER_PRESET:-} ]]; then
    echo "$TRAINER_PRESET"
  elif [[ -n ${TRAINER_LIBTORCH:-} ]]; then
    echo own
  elif ! gpus=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null) || [[ ! $gpus =~ ^[0-9]+ ]]; then
    echo default
  else
    # Old drivers do not know this field.
    gpus=$(nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader 2>/dev/null) || gpus=${BASH_REMATCH[0]}
    obstacle=$(obstacle_to_cuda "$gpus")
    [[ -z $obstacle ]] || say "warning: $obstacle, so this build is for the CPU; see docs/building.md to use your own LibTorch"
    if [[ -z $obstacle ]]; then echo cuda; else echo default; fi
  fi
}

# use_preset PRESET: sets $prefix and $build_folder.
use_preset() {
  if [[ $1 == own ]]; then
    [[ -e ${TRAINER_LIBTORCH:-}/lib/libtorch_cpu.so ]] ||
      die "TRAINER_LIBTORCH must name the folder that has lib/libtorch_cpu.so; see docs/building.md"
    TRAINER_LIBTORCH=$(realpath -- "$TRAINER_LIBTORCH")
  fi
  if [[ $1 == wheel ]]; then
    use_environment oldest-runtime
    export TRAINER_OLDEST_RUNTIME=$prefix
  fi
  if [[ $1 == cuda || $1 == own || $1 == wheel ]]; then use_environment "$1"; else use_environment build; fi
  build_folder=$root/build
  [[ $1 == default ]] || build_folder=$root/build/$1
}

# build PRESET TARGET...: sets $build_folder, and leaves the environment's tools first on PATH.
build() {
  local preset=$1
  shift
  use_preset "$preset"
  export TRAINER_ENV=$prefix PATH=$prefix/bin:$PATH
  # Flags meant for another toolchain, such as an active conda environment's, must not leak in.
  unset CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CMAKE_PREFIX_PATH LibTorch_ROOT
  with_lock "$build_folder/.lock" configure_and_build "$preset" "$build_folder" "$@"
}
