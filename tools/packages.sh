# The Debian packages that each job needs. tools/install-deps installs them.
# shellcheck shell=bash disable=SC2034

build_tools=(g++ make cmake ninja-build ccache mold pkg-config clang bpftool)
libraries=(
  libbpf-dev liburing-dev libpfm4-dev libzstd-dev libxxhash-dev libdw-dev libiberty-dev libfmt-dev
  libcli11-dev nlohmann-json3-dev libzydis-dev libcapstone-dev libprotozero-dev zlib1g-dev
  libncurses-dev prometheus-cpp-dev libcap-dev libmicrohttpd-dev libinih-dev
)
# The build does without these, and then decodes no processor trace. Debian has libipt only for x86.
trace_decoders=(libopencsd-dev)
[[ $(uname -m) != x86_64 ]] || trace_decoders+=(libipt-dev)
# Those that a static libdw needs.
static_libraries=(libbz2-dev liblzma-dev)

test_libraries=(librapidcheck-dev libseccomp-dev)
# perf and readelf are oracles. The tests start their own Redis and Prometheus.
test_programs=(
  linux-perf binutils python3 time redis-tools golang-go rustc gfortran llvm chromium tmux libjemalloc2
  xz-utils sqlite3 dwz curl systemd procps util-linux man-db
  bash-completion libabsl-dev pahole dpkg-dev file redis-server prometheus openmpi-bin libopenmpi-dev
)
if [[ $(debian_suite) == bookworm ]]; then
  test_libraries+=(catch2)
  test_programs+=(libtcmalloc-minimal4 libdebuginfod1)
else
  test_libraries+=(libcatch2-dev)
  test_programs+=(libtcmalloc-minimal4t64 libdebuginfod1t64 binutils-gold)
fi
# For the tests of arm64 code, which QEMU steps through.
test_programs+=(qemu-user)
[[ $(uname -m) == aarch64 ]] || test_programs+=(g++-aarch64-linux-gnu)
