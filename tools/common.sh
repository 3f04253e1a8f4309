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

# Builds the named targets in build/.
build() {
  local generator=(-G Ninja)
  # A folder that plain cmake has set up keeps its generator.
  [[ -f build/CMakeCache.txt ]] && generator=()
  cmake -S . -B build "${generator[@]}" --log-level=WARNING >/dev/null
  cmake --build build --parallel "$(nproc)" --target "$@"
}
