# The build for arm64 on an x86-64 host, which the tests' guest and the release share.
# shellcheck shell=bash
# shellcheck source=tools/packages.sh
source tools/packages.sh

# Prints a folder with arm64's libraries from this host's Debian, and what the guest's tests run.
arm64_sysroot() {
  tools/debian-root "$(debian_suite)" arm64 libc6-dev "${libraries[@]}" "${test_libraries[@]}" \
    "${static_libraries[@]}" busybox-static binutils-aarch64-linux-gnu
}

# build_for_arm64 [-DNAME=VALUE]... TARGET...   Builds in build-arm64.
build_for_arm64() {
  local sysroot options=() compiler=aarch64-linux-gnu-g++
  sysroot=$(arm64_sysroot)
  while [[ $1 == -D* ]]; do options+=("$1") && shift; done
  # With a sysroot, CMake would also look there for the programs that it runs.
  PKG_CONFIG_SYSROOT_DIR=$sysroot \
    PKG_CONFIG_LIBDIR=$sysroot/usr/lib/aarch64-linux-gnu/pkgconfig:$sysroot/usr/share/pkgconfig \
    cmake -S . -B build-arm64 -G Ninja --log-level=WARNING -DCMAKE_SYSTEM_NAME=Linux \
    -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_SYSROOT="$sysroot" -DCMAKE_FIND_ROOT_PATH_MODE_PROGRAM=NEVER \
    -DCMAKE_CXX_COMPILER=$compiler -DUNWIND_GCC=$compiler -DNAMES_GCC=$compiler \
    -DCMAKE_CXX_FLAGS_RELEASE='-O2 -DNDEBUG' -DADDRTOP_WERROR=ON -DADDRTOP_UNITY_SIZE=0 "${options[@]}" >/dev/null
  cmake --build build-arm64 --parallel "$(nproc)" --target "$@"
}
