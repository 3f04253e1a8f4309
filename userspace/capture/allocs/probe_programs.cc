#include "capture/allocs/probe_programs.h"

#include <allocs_bpf.skel.h>
#include <bpf/bpf.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>

#include "model/error.h"
#include "model/units.h"
#include "system/system_files.h"

namespace addrtop::allocs {
namespace {

constexpr std::size_t default_record_room = std::size_t{8} << 20;
constexpr std::size_t least_record_room = std::size_t{64} << 10;

u32 uprobe_event_type() {
  const auto type = parse_integer(read_setting("/sys/bus/event_source/devices/uprobe/type"));
  if (type) return static_cast<u32>(*type);
  throw failure("--allocs needs uprobes, and this kernel has none",
                "use a kernel built with CONFIG_UPROBE_EVENTS, as distributions' are");
}

Error cannot_probe(int error) {
  return failure("the kernel refuses a probe on the allocator: " + errno_text(error),
                 error == EACCES || error == EPERM ? "run as root: uprobes need CAP_SYS_ADMIN"
                                                   : "do without --allocs");
}

// The part of bpf_attr for a link with many uprobes, which is newer than Debian 12's headers.
struct MultiLinkRequest {
  static constexpr u32 uprobe_multi = 48;

  u32 program = 0;
  u32 target = 0;
  u32 attach_type = uprobe_multi;
  u32 link_flags = 0;
  const char* path = nullptr;
  const u64* offsets = nullptr;
  const u64* semaphores = nullptr;
  const u64* cookies = nullptr;
  u32 count = 0;
  u32 is_after_return = 0;
  u32 pid = 0;
  u32 padding = 0;

  [[nodiscard]] rings::UniqueFd create() const {
    return rings::UniqueFd(
        static_cast<int>(::syscall(SYS_bpf, BPF_LINK_CREATE, this, sizeof *this)));
  }
};

// Their first version saw only one thread of a process. The fix also refuses a negative pid, before
// it finds that the path is no file.
bool has_sound_multi_links(int program) {
  const u64 offset = 0;
  MultiLinkRequest request{
      .program = static_cast<u32>(program), .path = "/", .offsets = &offset, .count = 1};
  if (request.create() || errno != EBADF) return false;
  request.pid = ~u32{0};
  return !request.create() && errno == EINVAL;
}

// By Probe::Place.
std::array<bpf_program*, 3> event_programs(const allocs_bpf& skeleton) {
  return {skeleton.progs.after_return_event, skeleton.progs.at_return_instruction_event,
          skeleton.progs.begin_call_event};
}

std::array<bpf_program*, 3> multi_programs(const allocs_bpf& skeleton) {
  return {skeleton.progs.after_return_multi, skeleton.progs.at_return_instruction_multi,
          skeleton.progs.begin_call_multi};
}

int program_for(const Probe& probe, const std::array<bpf_program*, 3>& programs) {
  return bpf_program__fd(programs.at(static_cast<std::size_t>(probe.place)));
}

u64 read_shared(const u64& word) { return __atomic_load_n(&word, __ATOMIC_RELAXED); }

}  // namespace

ProbePrograms::ProbePrograms(u64 min_size, std::optional<std::size_t> ring_size)
    : skeleton_(allocs_bpf__open(), allocs_bpf__destroy), event_type_(uprobe_event_type()) {
  const std::size_t size =
      std::bit_ceil(std::max(ring_size.value_or(default_record_room), least_record_room));
  int error = skeleton_ ? 0 : errno;
  if (error == 0) {
    bpf_map__set_max_entries(skeleton_->maps.records, static_cast<u32>(size));
    for (bpf_program* program : multi_programs(*skeleton_)) {
      bpf_program__set_expected_attach_type(
          program, static_cast<bpf_attach_type>(MultiLinkRequest::uprobe_multi));
    }
    error = -allocs_bpf__load(skeleton_.get());
    // If its test for mappable arrays fails, libbpf goes on without them.
    if (error == 0 && skeleton_->bss == nullptr) error = ENOMEM;
  }
  if (error != 0) {
    throw failure("the kernel refuses the BPF programs of --allocs: " + errno_text(error),
                  "do without --allocs; set ADDRTOP_DEBUG=1 to see the reason");
  }
  has_multi_links_ = has_sound_multi_links(bpf_program__fd(skeleton_->progs.begin_call_multi));
  at_alloc_state& state = skeleton_->bss->state;
  state.min_size = std::max<u64>(min_size, 1);
  // A lost start costs one name, and a lost end all of them.
  state.room_for_starts = size / 4 * 3;
  state.wakeup_bytes = size / 8;
  const int map = bpf_map__fd(skeleton_->maps.records);
  ring_.emplace(rings::checked_fd(::fcntl(map, F_DUPFD_CLOEXEC, 0), "dup"), size);
}

ProbePrograms::~ProbePrograms() = default;

// Closing a link takes the kernel some 50 ms, however many probes it has, and one link at a time.
std::vector<rings::UniqueFd> ProbePrograms::attach(int file, std::span<const Probe> probes,
                                                   u32 anchor, u32 pid) const {
  const std::string path = fmt::format("/proc/self/fd/{}", file);
  // Those links can be anchored only on a main thread.
  const bool uses_multi =
      has_multi_links_ && anchor == (pid != 0 ? pid : static_cast<u32>(::getpid()));
  std::vector<rings::UniqueFd> links;
  while (!probes.empty()) {
    const Probe& first = probes.front();
    const auto count =
        uses_multi
            ? static_cast<std::size_t>(std::ranges::count(probes, first.place, &Probe::place))
            : 1;
    auto link = uses_multi ? attach_multi(path, probes.first(count), anchor, pid)
                           : attach_event(path, first, anchor, pid);
    // The target is back to speed once the hot ones are gone.
    links.insert(first.is_hot ? links.begin() : links.end(), std::move(link));
    probes = probes.subspan(count);
  }
  return links;
}

rings::UniqueFd ProbePrograms::attach_multi(const std::string& path, std::span<const Probe> probes,
                                            u32 anchor, u32 pid) const {
  std::vector<u64> offsets;
  std::vector<u64> cookies;
  for (const Probe& probe : probes) {
    offsets.push_back(probe.file_offset);
    cookies.push_back(at_alloc_cookie(pid, probe.form));
  }
  const MultiLinkRequest request{
      .program = static_cast<u32>(program_for(probes[0], multi_programs(*skeleton_))),
      .path = path.c_str(),
      .offsets = offsets.data(),
      .cookies = cookies.data(),
      .count = static_cast<u32>(probes.size()),
      .is_after_return = probes[0].place == Probe::Place::after_return ? 1U : 0U,
      .pid = anchor};
  auto link = request.create();
  if (!link && errno != ESRCH) throw cannot_probe(errno);
  return link;
}

rings::UniqueFd ProbePrograms::attach_event(const std::string& path, const Probe& probe, u32 anchor,
                                            u32 pid) const {
  perf_event_attr attr{};
  attr.size = sizeof attr;
  attr.type = event_type_;
  attr.config = probe.place == Probe::Place::after_return ? 1 : 0;
  attr.uprobe_path = reinterpret_cast<u64>(path.c_str());
  attr.probe_offset = probe.file_offset;
  // Never inherited: the kernel would look for the path in the child's memory, and fail the fork.
  const rings::UniqueFd event(static_cast<int>(
      ::syscall(SYS_perf_event_open, &attr, anchor, -1, -1, PERF_FLAG_FD_CLOEXEC)));
  if (!event && errno == ESRCH) return {};
  if (!event) throw cannot_probe(errno);

  bpf_link_create_opts options{};
  options.sz = sizeof options;
  options.perf_event.bpf_cookie = at_alloc_cookie(pid, probe.form);
  const int link = bpf_link_create(program_for(probe, event_programs(*skeleton_)), event.get(),
                                   BPF_PERF_EVENT, &options);
  if (link < 0) throw cannot_probe(-link);
  return rings::UniqueFd(link);
}

u64 ProbePrograms::hits() const {
  u64 total = 0;
  for (const auto& line : skeleton_->bss->state.hits) total += read_shared(line[0]);
  return total;
}

u64 ProbePrograms::lost_starts() const { return read_shared(skeleton_->bss->state.lost_starts); }

u64 ProbePrograms::lost_ends() const { return read_shared(skeleton_->bss->state.lost_ends); }

bool ProbePrograms::is_at_probe(u64 user_ip, bool is_in_kernel) const {
  const auto holds = [](const at_code_places& places, u64 address) {
    return address != 0 && read_shared(places.addresses[at_place_slot(address)]) == address;
  };
  const at_alloc_state& state = skeleton_->bss->state;
  // The kernel runs the probed instruction itself, and a tick that waited lands on the next.
  constexpr u64 longest_probed_instruction = 7;
  for (u64 distance = 0; distance <= longest_probed_instruction; ++distance) {
    if (holds(state.probed_places, user_ip - distance)) return true;
  }
  return is_in_kernel && holds(state.return_places, user_ip);
}

std::optional<u64> ProbePrograms::take_loss_time() {
  const u64 time = std::atomic_ref(skeleton_->bss->state.first_lost_end).exchange(0);
  return time == 0 ? std::nullopt : std::optional(time);
}

}  // namespace addrtop::allocs
