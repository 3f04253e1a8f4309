#include "capture/bpf/bpf_object.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sampler_bpf.skel.h>

#include <cstdarg>

#include "bpf/spe_input.h"
#include "capture/bpf/kernel_support.h"
#include "capture/bpf/tailored_loading.h"
#include "model/units.h"

namespace addrtop {
namespace {

// libbpf's own warnings would bury our one message, so they are shown only on request.
int print_if_debugging(libbpf_print_level level, const char* format, va_list arguments) {
  if (level == LIBBPF_DEBUG || ::secure_getenv("ADDRTOP_DEBUG") == nullptr) return 0;
  return std::vfprintf(stderr, format, arguments);
}

bpf_program* find_program(const sampler_bpf& skeleton, Program program) {
  switch (program) {
    case Program::event: return skeleton.progs.on_event;
    case Program::timer: return skeleton.progs.on_timer;
    case Program::fault_entry: return skeleton.progs.on_fault_entry;
    case Program::minor_fault: return skeleton.progs.on_minor_fault;
    case Program::major_fault: return skeleton.progs.on_major_fault;
    case Program::follow_fork: return skeleton.progs.follow_fork;
    case Program::follow_exit: return skeleton.progs.follow_exit;
    case Program::follow_end: return skeleton.progs.follow_end;
    case Program::watch_switch: return skeleton.progs.watch_switch;
    case Program::replay: return skeleton.progs.replay;
    case Program::spe: return skeleton.progs.decode_spe;
  }
  return nullptr;
}

void link_casts(bpf_program* program, u32 kfunc) {
  const bpf_insn* first = bpf_program__insns(program);
  std::vector<bpf_insn> code(first, first + bpf_program__insn_cnt(program));
  for (bpf_insn& each : code) {
    if (each.code != (BPF_JMP | BPF_CALL) || each.imm != AT_CAST_CALL) continue;
    each.src_reg = BPF_PSEUDO_KFUNC_CALL;
    each.imm = static_cast<int>(kfunc);
  }
  if (const int result = bpf_program__set_insns(program, code.data(), code.size()); result != 0)
    throw cannot_load_bpf(-result);
}

// libbpf takes the path of `file` when it opens an object, and reads it when it loads that.
void supply_kernel_types(sampler_bpf& skeleton, int file) {
  try {
    const KernelTypes& types = own_kernel_types();
    store_kernel_types(types, file);
    skeleton.rodata->prepares_samples = types.prepares_samples;
    if (!types.rdonly_cast) return;
    skeleton.rodata->context_type = types.event_context;
    skeleton.rodata->task_type = types.task;
    bpf_program* each = nullptr;
    bpf_object__for_each_program(each, skeleton.obj) link_casts(each, *types.rdonly_cast);
  } catch (const std::system_error& error) {
    throw cannot_load_bpf(error.code().value());
  }
}

}  // namespace

BpfObject::BpfObject(const at_settings& settings, std::span<const Program> programs,
                     const std::vector<u32>& lanes, u32 lane_limit, RingTable::Sizes ring_sizes,
                     const BpfObject* members_from)
    : skeleton_(nullptr, sampler_bpf__destroy) {
  if (auto obstacle = obstacle_to_bpf_path()) throw std::move(*obstacle);
  libbpf_set_print(print_if_debugging);
  rings_.emplace(lanes, lane_limit, ring_sizes);

  const rings::UniqueFd types_file(::memfd_create("addrtop-types", MFD_CLOEXEC));
  if (!types_file) throw cannot_load_bpf(errno);
  const std::string types_path = fmt::format("/proc/thread-self/fd/{}", types_file.get());
  bpf_object_open_opts options{};
  options.sz = sizeof options;
  options.btf_custom_path = types_path.c_str();
  tailor_while_loading();
  skeleton_.reset(sampler_bpf__open_opts(&options));
  if (!skeleton_) throw cannot_load_bpf(errno);
  supply_kernel_types(*skeleton_, types_file.get());

  const auto is_wanted = [programs](Program program) {
    return std::ranges::count(programs, program) != 0;
  };
  bpf_program* each = nullptr;
  bpf_object__for_each_program(each, skeleton_->obj) bpf_program__set_autoload(each, false);
  for (const Program program : programs)
    bpf_program__set_autoload(find_program(*skeleton_, program), true);
  const bool has_shortcuts =
      (settings.filters_early | settings.counts_early | settings.sends_early) != 0;
  bpf_program__set_autoload(skeleton_->progs.try_shortcuts, has_shortcuts);
  skeleton_->rodata->settings = settings;

  const auto& maps = skeleton_->maps;
  const u32 banks = settings.aggregate != 0 ? lane_limit * 2 : 1;
  const std::size_t sets_per_bank = settings.grouping.set_mask + 1;
  const u32 member_words = is_wanted(Program::follow_fork) ? AT_MEMBER_WORDS : 1;
  bpf_map__set_max_entries(maps.lanes, lane_limit);
  bpf_map__set_max_entries(maps.tables, banks);
  bpf_map__set_value_size(maps.tables, static_cast<u32>(sets_per_bank * sizeof(at_set)));
  bpf_map__set_max_entries(maps.members, member_words);
  bpf_map__set_autocreate(maps.whole_pipeline, has_shortcuts);
  bpf_map__set_autocreate(maps.replay_input, is_wanted(Program::replay));
  bpf_map__set_autocreate(maps.recipes, is_wanted(Program::timer));
  bpf_map__set_autocreate(maps.per_cpu_bases, is_wanted(Program::timer));
  bpf_map__set_autocreate(maps.spe_input, is_wanted(Program::spe));
  bpf_map__set_autocreate(maps.open_faults, is_wanted(Program::fault_entry));

  bpf_map__set_autocreate(maps.ledgers, settings.keeps_ledgers != 0);
  bpf_map__set_autocreate(maps.filtered_faults, settings.keeps_ledgers != 0);
  bpf_map__set_autocreate(maps.member_news, is_wanted(Program::follow_end));
  bpf_map__set_autocreate(maps.exited_members,
                          is_wanted(Program::follow_exit) && at_must_remember_exits(&settings));
  int result = bpf_map__reuse_fd(maps.rings, rings_->fd());
  if (result == 0 && members_from != nullptr)
    result = bpf_map__reuse_fd(maps.members, bpf_map__fd(members_from->skeleton_->maps.members));
  if (result == 0) result = sampler_bpf__load(skeleton_.get());
  if (result == 0 && has_shortcuts) {
    const u32 only = 0;
    const int pipeline = bpf_program__fd(skeleton_->progs.on_event);
    result = bpf_map_update_elem(bpf_map__fd(maps.whole_pipeline), &only, &pipeline, BPF_ANY);
  }
  if (result != 0) throw cannot_load_bpf(-result);
  // If a probe of the kernel fails, libbpf goes on without mapping the variables.
  if (skeleton_->bss == nullptr) throw cannot_load_bpf(ENOMEM);
  rings_->await_rings();

  lanes_ = map_array<at_cpu>(bpf_map__fd(maps.lanes), lane_limit);
  rings_->find_bundles_in(lanes_);
  if (has_shortcuts) {
    shortcut_lanes_ =
        std::span(skeleton_->bss->shortcut_lanes, std::min<u32>(lane_limit, AT_SHORTCUT_LANES));
  }
  tables_ = map_array<at_set>(bpf_map__fd(maps.tables), banks * sets_per_bank);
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

void BpfObject::clear_lanes() {
  for (at_cpu& lane : lanes_) std::memset(&lane, 0, offsetof(at_cpu, bundle));
  std::ranges::fill(shortcut_lanes_, at_shortcut_lane{});
}

template <typename T>
std::span<T> BpfObject::map_array(int fd, std::size_t count) {
  return {mappings_.emplace_back(fd, count * sizeof(T), rings::SharedMemory::Access::read_write)
              .template at<T>(),
          count};
}

int BpfObject::program_fd(Program program) const {
  if (program == Program::event && !shortcut_lanes_.empty() && control().scope == AT_SCOPE_ANY)
    return bpf_program__fd(skeleton_->progs.try_shortcuts);
  return bpf_program__fd(find_program(*skeleton_, program));
}

at_control& BpfObject::control() const { return skeleton_->bss->control; }

void BpfObject::hook(const char* tracepoint, Program program) {
  if (!bpf_program__autoload(find_program(*skeleton_, program))) return;
  const int link = bpf_raw_tracepoint_open(tracepoint, program_fd(program));
  if (link < 0) {
    throw failure(
        fmt::format("cannot follow the target's children: {}: {}", tracepoint, errno_text(-link)),
        "use --path mmap, or choose the target with -G");
  }
  member_links_.emplace_back(link);
}

void BpfObject::count_at_exits() {
  control().counts_at_exit = 1;
  if (!at_must_remember_exits(&skeleton_->rodata->settings))
    hook("sched_process_exit", Program::follow_exit);
}

rings::BpfRing BpfObject::follow_members() {
  hook("task_newtask", Program::follow_fork);
  if (at_must_remember_exits(&skeleton_->rodata->settings))
    hook("sched_process_exit", Program::follow_exit);
  hook("sched_process_free", Program::follow_end);
  const int news = ::fcntl(bpf_map__fd(skeleton_->maps.member_news), F_DUPFD_CLOEXEC, 0);
  return {rings::checked_fd(news, "dup"), AT_MEMBER_NEWS_BYTES};
}

void BpfObject::set_cgroup(int folder) const {
  const u32 only = 0;
  const int result =
      bpf_map_update_elem(bpf_map__fd(skeleton_->maps.target_cgroup), &only, &folder, BPF_ANY);
  if (result != 0) throw cannot_load_bpf(-result);
}

rings::UniqueFd BpfObject::watch_switches() const {
  const int link = bpf_raw_tracepoint_open("sched_switch", program_fd(Program::watch_switch));
  return rings::UniqueFd(std::max(link, -1));
}

std::span<at_sleeper> BpfObject::sleepers() const { return skeleton_->bss->sleepers; }

u64 BpfObject::filtered_faults(u32 id) const {
  u64 weight = 0;
  bpf_map_lookup_elem(bpf_map__fd(skeleton_->maps.filtered_faults), &id, &weight);
  return weight;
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

}  // namespace addrtop
