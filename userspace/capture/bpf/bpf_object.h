#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "bpf/control.h"
#include "bpf/ledger.h"
#include "bpf/recipe.h"
#include "capture/bpf/ring_table.h"

struct at_spe_input;
struct sampler_bpf;

namespace addrtop {

enum class Program {
  event,
  timer,
  fault_entry,
  minor_fault,
  major_fault,
  follow_fork,
  follow_exit,
  follow_end,
  watch_switch,
  replay,
  spe
};

// The BPF programs and their maps, loaded and mapped.
class BpfObject {
 public:
  // Only `programs` are loaded. Each of `lanes`, which are sorted and below `lane_limit`, gets a
  // ring. With `members_from`, the members are those that it follows.
  BpfObject(const at_settings& settings, std::span<const Program> programs,
            const std::vector<u32>& lanes, u32 lane_limit, RingTable::Sizes ring_sizes,
            const BpfObject* members_from = nullptr);
  BpfObject(const BpfObject&) = delete;
  BpfObject& operator=(const BpfObject&) = delete;
  ~BpfObject();

  // For Program::event, that is the program of the shortcuts where the settings and the scope allow
  // one.
  [[nodiscard]] int program_fd(Program program) const;
  [[nodiscard]] at_control& control() const;
  [[nodiscard]] std::span<const at_cpu> lanes() const { return lanes_; }
  // Empty without shortcuts.
  [[nodiscard]] std::span<const at_shortcut_lane> shortcut_lanes() const { return shortcut_lanes_; }
  [[nodiscard]] std::span<at_set> tables() const { return tables_; }
  [[nodiscard]] std::span<u64> replay_input() const { return replay_input_; }
  [[nodiscard]] RingTable& rings() { return *rings_; }

  void clear_lanes();

  // The timer's recipes; empty without Program::timer.
  [[nodiscard]] std::span<at_recipe_set> recipes() const { return recipes_; }

  // Attaches the loaded programs that follow members, and returns their ring of at_member_news.
  // Program::follow_fork makes the children of members members.
  rings::BpfRing follow_members();
  // Has Program::follow_exit tell each member's count of faults too.
  void count_at_exits();
  // Makes the cgroup v2 whose folder is open as `folder` the target of AT_SCOPE_CGROUP.
  void set_cgroup(int folder) const;
  // Adds a pid or tid to the target, and returns whether it was new.
  bool add_member(u32 id);

  // Runs Program::watch_switch for as long as the result is open. It is empty after a refusal.
  [[nodiscard]] rings::UniqueFd watch_switches() const;
  [[nodiscard]] std::span<at_sleeper> sleepers() const;
  // The weights of a member's faults that the filter has dropped, while ledgers are kept.
  [[nodiscard]] u64 filtered_faults(u32 id) const;

  // Pushes `count` samples from the start of the replay input through the pipeline.
  void run_replay(u64 count) const;

  // Decoding SPE needs Program::spe, which runs until the input says why it has stopped.
  [[nodiscard]] at_spe_input& spe_input() const { return *spe_input_; }
  void run_spe() const;

 private:
  void hook(const char* tracepoint, Program program);
  template <typename T>
  std::span<T> map_array(int fd, std::size_t count);

  std::unique_ptr<sampler_bpf, void (*)(sampler_bpf*)> skeleton_;
  std::vector<rings::SharedMemory> mappings_;
  std::span<at_cpu> lanes_;
  std::span<at_shortcut_lane> shortcut_lanes_;
  std::span<at_set> tables_;
  std::span<at_recipe_set> recipes_;
  std::span<u64> members_;
  std::span<u64> replay_input_;
  at_spe_input* spe_input_ = nullptr;
  std::optional<RingTable> rings_;
  std::vector<rings::UniqueFd> member_links_;
};

}  // namespace addrtop
