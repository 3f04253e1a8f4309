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

cache_folder=${XDG_CACHE_HOME:-$HOME/.cache}/addrtop

debian_suite() { sed -n 's/^VERSION_CODENAME=//p' /etc/os-release; }

# Prints apt's lines for a release of Debian, on the mirrors that this host uses.
debian_sources() {
  local suite=$1 label mirror
  for label in Debian Debian-Security; do
    # shellcheck disable=SC2016 # apt expands it
    mirror=$(apt-get indextargets --format '$(REPO_URI)' "Label: $label" | sed -n 1p)
    if [[ -z $mirror ]]; then
      echo "$0: apt knows no mirror with the label $label; run apt-get update, on Debian" >&2
      return 1
    fi
    echo "deb $mirror $suite main"
    suite+=-security
  done
}

# foreign_apt SUITE ARCHITECTURE apt-get|apt-cache ARGUMENT...
# Runs it on the packages and sources of any Debian, and leaves this host's own lists alone.
foreign_apt() {
  local state=$cache_folder/apt/$1-$2 program=$3 sources
  local apt_options=(-o "Dir::State=$state" -o "Dir::State::status=/dev/null" -o "Dir::Cache=$state"
    -o "Dir::Etc::SourceList=$state/sources.list" -o Dir::Etc::SourceParts=/dev/null
    -o "APT::Architecture=$2" -o "APT::Architectures=$2" -o Acquire::Languages=none
    -o "APT::Sandbox::User=$(id -un)")
  mkdir -p "$state/lists/partial"
  (
    flock 9
    [[ -z $(find "$state" -maxdepth 1 -name updated -mtime -1) ]] || exit 0
    sources=$(debian_sources "$1")
    printf '%s\n' "$sources" "${sources//deb /deb-src }" >"$state/sources.list"
    apt-get "${apt_options[@]}" -qq update >&2 && touch "$state/updated"
  ) 9>"$state/lock" && "$program" "${apt_options[@]}" "${@:4}"
}

# They save clang up to a tenth of its time.
with_huge_pages() { GLIBC_TUNABLES=glibc.malloc.hugetlb=1 "$@"; }

# Builds the named targets in build/. With $with_tests OFF, that needs none of the tests' packages.
build() {
  local generator=(-G Ninja)
  # A folder that plain cmake has set up keeps its generator.
  [[ -f build/CMakeCache.txt ]] && generator=()
  cmake -S . -B build "${generator[@]}" --log-level=WARNING "-DADDRTOP_TESTS=${with_tests:-ON}" >/dev/null
  cmake --build build --parallel "$(nproc)" --target "$@"
}

# By default ASan holds back 256 MB of freed memory, which costs page faults and slows each fork.
export ASAN_OPTIONS=quarantine_size_mb=32:malloc_context_size=12${ASAN_OPTIONS:+:$ASAN_OPTIONS}
# Up to LLVM 16, ASan misjudges the thread-local memory of a library that is loaded late, such as a
# module of NSS, if it starts 16 bytes into a page. The check for leaks then crashes.
ASAN_OPTIONS+=:intercept_tls_get_addr=0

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

# Runs a command after any VARIABLE=VALUE, as root if possible: without it, most tests skip.
with_test_rights() {
  local command=(env ${CI:+"CI=$CI"} ${RC_PARAMS:+"RC_PARAMS=$RC_PARAMS"} "$@")
  if ((EUID == 0)) || sudo true 2>/dev/null; then as_root "${command[@]}"; else "${command[@]}"; fi
}

# run_tests BUILD [ARGUMENTS FOR CATCH2]
# If the run comes to its end, and all that failed are tagged [statistical], those get a second try.
# It is noted in the file $ADDRTOP_RETRIES. A report in the folder $sanitizer_reports rules it out.
run_tests() (
  local build=$1 status=0 retried=0 logs
  shift
  logs=$(mktemp -d)
  trap 'rm -rf "$logs"' EXIT
  touch "$logs"/{first,second}
  try() {
    with_test_rights ADDRTOP_TEST_OUTCOMES="$logs/$1" ASAN_OPTIONS="$ASAN_OPTIONS" \
      TSAN_OPTIONS="${TSAN_OPTIONS:-}" UBSAN_OPTIONS="${UBSAN_OPTIONS:-}" \
      "$build/tests/addrtop_tests" "${@:2}"
  }
  count() { cat "$logs"/{first,second} | grep -c "^$1" || true; }

  try first "$@" || status=$?
  sed -n 's/^failed statistical //p' "$logs/first" >"$logs/again"
  if [[ -s $logs/again && $(count end) == 1 && $(count 'failed exact') == 0 ]] &&
    [[ -z ${sanitizer_reports:-} || -z $(ls "$sanitizer_reports") ]]; then
    retried=$(wc -l <"$logs/again")
    sed "s/\\\\//g; s|^|second try in $build: |" "$logs/again" | tee -a "${ADDRTOP_RETRIES:-/dev/null}"
    sed -i '/^failed /d; /^end/d' "$logs/first"
    status=0
    try second --input-file "$logs/again" || status=$?
    # Catch2 2 takes a name that matches no test for a success.
    [[ $(grep -c '^\(passed\|failed\|skipped\)' "$logs/second") == "$retried" ]] || status=1
  fi
  [[ $(count end) == 1 ]] || echo "The run was cut short, and some tests did not start." >&2
  echo "$(count passed) passed, $(count failed) failed, $(count skipped) skipped; $retried had a second try"
  exit $status
)
