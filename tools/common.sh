# What the scripts in this folder share. Sourcing it moves to the top of the checkout.
# shellcheck shell=bash
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

as_root() {
  if ((EUID == 0)); then
    "$@"
  elif command -v sudo >/dev/null; then
    # Without this variable, the commands that addrtop starts run as root too.
    sudo env -u SUDO_UID "$@"
  else
    echo "$0: this step needs root, and there is no sudo: $*" >&2
    echo "  fix: run it as root" >&2
    return 1
  fi
}

# They save clang up to a tenth of its time.
with_huge_pages() { GLIBC_TUNABLES=glibc.malloc.hugetlb=1 "$@"; }

# Builds the named targets in build/.
build() {
  local generator=(-G Ninja)
  # A folder that plain cmake has set up keeps its generator.
  [[ -f build/CMakeCache.txt ]] && generator=()
  cmake -S . -B build "${generator[@]}" --log-level=WARNING >/dev/null
  cmake --build build --parallel "$(nproc)" --target "$@"
}

# By default ASan holds back 256 MB of freed memory, which costs page faults and slows each fork.
export ASAN_OPTIONS=quarantine_size_mb=32:malloc_context_size=12${ASAN_OPTIONS:+:$ASAN_OPTIONS}

# Sets up the folder for the sanitizer `address` or `thread`, and builds the named targets there.
build_sanitized() (
  local sanitizer=$1
  shift
  # CI starts these builds early, and a check that needs one waits here.
  mkdir -p "build-$sanitizer"
  exec 9<"build-$sanitizer"
  flock 9
  cmake -S . -B "build-$sanitizer" -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER=clang++ \
    -DCMAKE_BUILD_TYPE=None -DADDRTOP_SANITIZER="$sanitizer" -DADDRTOP_UNITY_SIZE=0 \
    -DADDRTOP_PLAIN_BUILD="$PWD/build" >/dev/null
  with_huge_pages cmake --build "build-$sanitizer" --parallel "$(nproc)" --target "$@"
)

# Runs the tests, after any VARIABLE=VALUE. Most load BPF programs; without root they skip, and say so.
run_tests() {
  if ((EUID == 0)) || sudo true 2>/dev/null; then
    as_root env ${CI:+"CI=$CI"} ${RC_PARAMS:+"RC_PARAMS=$RC_PARAMS"} "$@"
  else
    env "$@"
  fi
}
