#include "capture/bpf_object.h"

#include <bpf/bpf.h>
#include <fmt/format.h>
#include <linux/membarrier.h>
#include <sampler_bpf.skel.h>
#include <sys/syscall.h>

#include <cstdarg>
#include <future>

#include "bpf/spe_input.h"
#include "capture/refusals.h"
#include "model/units.h"

namespace addrtop {
namespace {

// libbpf's own warnings would bury our one message, so they are shown only on request.
int print_if_debugging(libbpf_print_level level, const char* format, va_list arguments) {
  if (level == LIBBPF_DEBUG || ::secure_getenv("ADDRTOP_DEBUG") == nullptr) return 0;
  return std::vfprintf(stderr, format, arguments);
}

Error cannot_load(int error) {
  if (::access("/sys/kernel/btf/vmlinux", R_OK) != 0) {
    return failure("this kernel does not describe its types: /sys/kernel/btf/vmlinux is missing",
                   "use a kernel built with CONFIG_DEBUG_INFO_BTF, as distributions' are");
  }
  if (error == ENOMEM) {
    return failure("not enough memory for the BPF maps",
                   "lower --table-slots, or raise the memory limit");
  }
  if (error == EMFILE) return failure("too many open files", "raise the limit with ulimit -n");
  return failure(
      "the kernel refuses the BPF programs: " + errno_text(error),
      "addrtop needs Linux 6.1 or later, without lockdown; set ADDRTOP_DEBUG=1 to see the reason");
}

bpf_program* find_program(const sampler_bpf& skeleton, Program program) {
  switch (program) {
    case Program::event: return skeleton.progs.on_event;
    case Program::timer: return skeleton.progs.on_timer;
    case Program::fault_entry: return skeleton.progs.on_fault_entry;
    case Program::minor_fault: return skeleton.progs.on_minor_fault;
    case Program::major_fault: return skeleton.progs.on_major_fault;
    case Program::follow_fork: return skeleton.progs.follow_fork;
    case Program::replay: return skeleton.progs.replay;
    case Program::spe: return skeleton.progs.decode_spe;
  }
  return nullptr;
}

rings::UniqueFd create_ring(std::size_t size) {
  const int fd =
      bpf_map_create(BPF_MAP_TYPE_RINGBUF, "addrtop_ring", 0, 0, static_cast<u32>(size), nullptr);
  if (fd >= 0) return rings::UniqueFd(fd);
  if (fd != -ENOMEM && fd != -E2BIG) throw cannot_load(-fd);
  throw failure(fmt::format("cannot make a ring of {}: {}", format_size(size), errno_text(-fd)),
                "give a smaller --ring-size");
}

void install_ring(const sampler_bpf& skeleton, u32 lane, int ring) {
  const int result = bpf_map_update_elem(bpf_map__fd(skeleton.maps.rings), &lane, &ring, BPF_ANY);
  if (result != 0) throw cannot_load(-result);
}

}  // namespace

BpfObject::BpfObject(const at_settings& settings, std::span<const Program> programs,
                     const std::vector<u32>& lanes, u32 lane_limit, std::size_t ring_size)
    : skeleton_(nullptr, sampler_bpf__destroy),
      lanes_with_rings_(lanes),
      first_lane_(lanes.front()) {
  if (auto obstacle = obstacle_to_bpf(current_privileges())) throw std::move(*obstacle);
  libbpf_set_print(print_if_debugging);
  skeleton_.reset(sampler_bpf__open());
  if (!skeleton_) throw cannot_load(errno);

  const auto is_wanted = [programs](Program program) {
    return std::ranges::count(programs, program) != 0;
  };
  bpf_program* each = nullptr;
  bpf_object__for_each_program(each, skeleton_->obj) bpf_program__set_autoload(each, false);
  for (const Program program : programs)
    bpf_program__set_autoload(find_program(*skeleton_, program), true);
  skeleton_->rodata->settings = settings;

  const auto& maps = skeleton_->maps;
  const u32 sets = settings.aggregate != 0 ? lane_limit * 2 * (settings.grouping.set_mask + 1) : 1;
  const u32 member_words = is_wanted(Program::follow_fork) ? AT_MEMBER_WORDS : 1;
  bpf_map__set_max_entries(maps.lanes, lane_limit);
  bpf_map__set_max_entries(maps.rings, lane_limit);
  bpf_map__set_max_entries(maps.tables, sets);
  bpf_map__set_max_entries(maps.members, member_words);
  bpf_map__set_autocreate(maps.replay_input, is_wanted(Program::replay));
  bpf_map__set_autocreate(maps.recipes, is_wanted(Program::timer));
  bpf_map__set_autocreate(maps.spe_input, is_wanted(Program::spe));
  bpf_map__set_autocreate(maps.open_faults, is_wanted(Program::fault_entry));

  rings_.reserve(lanes.size());
  while (rings_.size() < lanes.size()) rings_.emplace_back(create_ring(ring_size), ring_size);
  first_ring_ = rings_[0].fd();
  bpf_map__set_inner_map_fd(maps.rings, first_ring_);
  if (const int result = sampler_bpf__load(skeleton_.get()); result != 0)
    throw cannot_load(-result);
  install_rings(lanes);

  lanes_ = map_array<at_cpu>(bpf_map__fd(maps.lanes), lane_limit);
  tables_ = map_array<at_set>(bpf_map__fd(maps.tables), sets);
  members_ = map_array<u64>(bpf_map__fd(maps.members), member_words);
  if (is_wanted(Program::replay)) {
    replay_input_ = map_array<u64>(bpf_map__fd(maps.replay_input), AT_REPLAY_BYTES / sizeof(u64));
  }
  if (is_wanted(Program::timer)) {
    recipes_ = map_array<at_recipe_set>(bpf_map__fd(maps.recipes), AT_RECIPE_SETS);
  }
  if (is_wanted(Program::spe)) {
    spe_input_ = map_array<at_spe_input>(bpf_map__fd(maps.spe_input), 1).data();
  }
}

BpfObject::~BpfObject() = default;

// Each update waits for a grace period. Made side by side, they wait for the same one.
void BpfObject::install_rings(const std::vector<u32>& lanes) {
  constexpr std::size_t max_threads = 64;
  std::vector<std::future<void>> installers;
  for (std::size_t first = 0; first < std::min(lanes.size(), max_threads); ++first) {
    installers.push_back(std::async(std::launch::async, [this, &lanes, first] {
      for (std::size_t i = first; i < lanes.size(); i += max_threads) {
        install_ring(*skeleton_, lanes[i], rings_[i].fd());
      }
    }));
  }
  for (auto& installer : installers) installer.get();
}

bool BpfObject::add_ring(u32 lane) {
  if (std::ranges::count(lanes_with_rings_, lane) != 0) return false;
  rings::BpfRing ring(create_ring(rings_[0].size()), rings_[0].size());
  install_ring(*skeleton_, lane, ring.fd());
  rings_.push_back(std::move(ring));
  lanes_with_rings_.push_back(lane);
  return true;
}

void BpfObject::clear_lanes() { std::ranges::fill(lanes_, at_cpu{}); }

template <typename T>
std::span<T> BpfObject::map_array(int fd, std::size_t count) {
  return {mappings_.emplace_back(fd, count * sizeof(T), rings::SharedMemory::Access::read_write)
              .template at<T>(),
          count};
}

int BpfObject::program_fd(Program program) const {
  return bpf_program__fd(find_program(*skeleton_, program));
}

at_control& BpfObject::control() const { return skeleton_->bss->control; }

void BpfObject::follow_forks() {
  const int link = bpf_raw_tracepoint_open("sched_process_fork", program_fd(Program::follow_fork));
  if (link < 0) {
    throw failure("cannot follow the target's children: sched_process_fork: " + errno_text(-link),
                  "start the program with 'addrtop record -- COMMAND', or use -G");
  }
  fork_link_ = rings::UniqueFd(link);
}

bool BpfObject::add_member(u32 id) {
  const u64 bit = u64{1} << (id % 64);
  return (std::atomic_ref(members_[id / 64]).fetch_or(bit) & bit) == 0;
}

void BpfObject::run_replay(u64 count) const {
  bpf_test_run_opts options{};
  options.sz = sizeof options;
  options.ctx_in = &count;
  options.ctx_size_in = sizeof count;
  const int result = bpf_prog_test_run_opts(program_fd(Program::replay), &options);
  if (result != 0 || options.retval != count) {
    throw failure(
        "the kernel did not run the replay program: " + errno_text(result != 0 ? -result : EIO),
        "read the file without --replay, with 'addrtop report -i' or 'addrtop trace -i'");
  }
}

void BpfObject::run_spe() const {
  bpf_test_run_opts options{};
  options.sz = sizeof options;
  const int result = bpf_prog_test_run_opts(program_fd(Program::spe), &options);
  if (result != 0 || options.retval != 0) {
    throw failure(
        "the kernel did not run the SPE program: " + errno_text(result != 0 ? -result : EIO),
        "use --path mmap");
  }
}

void BpfObject::wait_for_programs() const {
  if (::syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0) == 0) return;
  // Hosts with nohz_full refuse that. Updating a map of maps waits too, but for an instant it
  // makes the kernel skip samples on this CPU.
  install_ring(*skeleton_, first_lane_, first_ring_);
}

}  // namespace addrtop
