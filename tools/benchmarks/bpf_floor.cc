// Runs a program of least.bpf.c on each page fault of a process. It says "ready", and ends with
// that process. What the program sends goes straight from the ring into a recording.
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <cstdio>

#include "capture/bpf/ring_reader.h"
#include "formats/recording/writer.h"

// The skeleton uses at_bundle, and so comes last.
#include <least_bpf.skel.h>

namespace {

using namespace addrtop;

rings::UniqueFd attach_to_faults(const bpf_program* program, int pid) {
  perf_event_attr attr{};
  attr.size = sizeof attr;
  attr.type = PERF_TYPE_SOFTWARE;
  attr.config = PERF_COUNT_SW_PAGE_FAULTS;
  attr.sample_period = 1;
  auto event = rings::checked_fd(
      static_cast<int>(::syscall(SYS_perf_event_open, &attr, pid, -1, -1, 0)), "perf_event_open");
  if (::ioctl(event.get(), PERF_EVENT_IOC_SET_BPF, bpf_program__fd(program)) != 0)
    rings::throw_system_error(errno, "ioctl");
  return event;
}

void record_until_exit(const bpf_map* map, const at_bundle& open, int pid, const char* path) {
  enum Tag : std::uint32_t { has_samples = 1, has_exited = 2 };
  rings::BpfRing ring(rings::checked_fd(::dup(bpf_map__fd(map)), "dup"), bpf_map__max_entries(map));
  const auto process =
      rings::checked_fd(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)), "pidfd_open");
  const auto file = rings::checked_fd(::creat(path, 0600), "creat");
  const auto loop = rings::make_epoll_loop();
  loop->watch(ring.fd(), has_samples);
  loop->watch(process.get(), has_exited);
  rings::FileWriter bytes(*loop, file.get());
  recording::Writer writer({}, bytes);
  RingReader reader;
  BundlePlace place;
  Outcome outcome;
  std::fputs("ready\n", stderr);
  for (bool is_over = false; !is_over;) {
    if (!loop->has_ready()) loop->wait(std::chrono::seconds(1));
    is_over = (loop->take_ready() & has_exited) != 0;
    reader.copy_open_bundle(open, place);
    outcome.totals.kept += reader.drain(ring, ring.end(), place, writer);
    outcome.totals.kept += reader.drain_open_bundle(place, writer);
  }
  writer.on_end(outcome);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::unique_ptr<least_bpf, void (*)(least_bpf*)> skeleton(least_bpf__open(),
                                                                  least_bpf__destroy);
  if (!skeleton) rings::throw_system_error(errno, "BPF");
  const bpf_program* program =
      argc == 4 ? bpf_object__find_program_by_name(skeleton->obj, argv[1]) : nullptr;
  if (program == nullptr) {
    std::fputs("usage: bpf_floor drop|count|record PID FILE\n", stderr);
    return 2;
  }
  const int pid = std::stoi(argv[2]);
  skeleton->rodata->target = static_cast<u32>(pid);
  if (least_bpf__load(skeleton.get()) != 0) rings::throw_system_error(errno, "BPF");
  const rings::UniqueFd event = attach_to_faults(program, pid);
  record_until_exit(skeleton->maps.ring, skeleton->bss->bundle, pid, argv[3]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "bpf_floor: %s\n", error.what());
  return 1;
}
