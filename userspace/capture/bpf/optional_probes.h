#pragma once

#include <bpf/libbpf.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <cstdlib>

#include "system/procfs.h"

namespace addrtop {

// Silences libbpf while an object is loaded whose refusal is no failure.
class QuietLibbpf {
 public:
  QuietLibbpf() : usual_print_(libbpf_set_print(nullptr)) {
    if (::secure_getenv("ADDRTOP_DEBUG") != nullptr) libbpf_set_print(usual_print_);
  }
  QuietLibbpf(const QuietLibbpf&) = delete;
  QuietLibbpf& operator=(const QuietLibbpf&) = delete;
  ~QuietLibbpf() { libbpf_set_print(usual_print_); }

 private:
  libbpf_print_fn_t usual_print_;
};

// Fills in the settings of bpf/own_ids.bpf.h.
template <typename Settings>
void set_own_namespace(Settings& settings) {
  struct stat status {};
  if (own_pid_namespace() == 0 || ::stat("/proc/self/ns/pid", &status) != 0) return;
  constexpr unsigned minor_bits_in_kernel = 20;
  settings.namespace_device = major(status.st_dev) << minor_bits_in_kernel | minor(status.st_dev);
  settings.namespace_inode = status.st_ino;
}

}  // namespace addrtop
