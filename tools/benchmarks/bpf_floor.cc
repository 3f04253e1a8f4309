// The least that a BPF tool can cost: a program that returns at once, on each page fault of a
// process. It says "ready", and ends with that process.
#include <bpf/bpf.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <string>

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("usage: bpf_floor PID\n", stderr);
    return 2;
  }
  const int pid = std::stoi(argv[1]);
  const std::array<bpf_insn, 2> return_zero{
      {{BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0, 0, 0, 0}, {BPF_JMP | BPF_EXIT, 0, 0, 0, 0}}};
  const int program = bpf_prog_load(BPF_PROG_TYPE_PERF_EVENT, "floor", "Dual BSD/GPL",
                                    return_zero.data(), return_zero.size(), nullptr);
  perf_event_attr attr{};
  attr.size = sizeof attr;
  attr.type = PERF_TYPE_SOFTWARE;
  attr.config = PERF_COUNT_SW_PAGE_FAULTS;
  attr.sample_period = 1;
  const auto event = static_cast<int>(::syscall(SYS_perf_event_open, &attr, pid, -1, -1, 0));
  pollfd process{static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)), POLLIN, 0};
  if (program < 0 || process.fd < 0 || ::ioctl(event, PERF_EVENT_IOC_SET_BPF, program) != 0) {
    std::perror("bpf_floor");
    return 1;
  }
  std::fputs("ready\n", stderr);
  return ::poll(&process, 1, -1) == 1 ? 0 : 1;
}
