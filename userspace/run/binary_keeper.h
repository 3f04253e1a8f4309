#pragma once

#include <functional>
#include <future>
#include <set>

#include "binary/binary_cache.h"
#include "binary/file_witness.h"
#include "model/message.h"
#include "model/sink.h"

namespace addrtop {

// A binary that is held open, with the root of a process that ran it, until it has been copied.
struct HeldBinary {
  WantedBinary identity;
  ElfFile file;
  rings::UniqueFd root;
};

// The very file, if a report would find it by its path.
std::optional<ElfFile> open_at_its_path(const WantedBinary& identity);
// The binary, if `pid` or its container still has it. The rest describes its mapping.
std::optional<ElfFile> open_in_process(const WantedBinary& identity, u32 pid, u64 inode, u64 start,
                                       u64 end);
// Whether the host has a file with the binary's id at its path, and if so whether with its bytes.
enum class AtPath { none, equal, impostor };
AtPath compare_with_path(const HeldBinary& binary);
// Visits the separate debug files under the binary's root, each with the id that it is kept under.
void for_each_debug_file(const HeldBinary& binary,
                         const std::function<void(const ElfFile&, const std::string& id)>& visit);

// Copies into the user's cache the binaries that a later report may not find by their paths: those
// of containers, those that were replaced while they ran, and those that a build may replace. The
// copying has a thread of its own. That of the last kind waits for the end, to leave the target
// alone.
class BinaryKeeper final : public Stage {
 public:
  BinaryKeeper(bool expects_rebuilds, Sink& next)
      : Stage(next), expects_rebuilds_(expects_rebuilds) {}

  void on_process_event(const ProcessEvent& event) override;
  void on_checkpoint(const Checkpoint& checkpoint) override;
  void on_end(const Outcome& outcome) override;

  // What was kept and what could not be, after the end.
  [[nodiscard]] std::vector<Message> remarks() const;

 private:
  struct Job {
    HeldBinary binary;
    u32 pid;
    bool is_at_its_path;        // so the copy is only a precaution
    bool has_impostor = false;  // another program with its id is at its path
  };

  void consider(const ProcessEvent& mapping);
  void start_copying();
  void keep_all(std::vector<Job> jobs);
  void keep(Job& job, binary_cache::Filler& cache);
  bool store(const FoundFile& found, const Job& job, binary_cache::Filler& cache);

  bool expects_rebuilds_;
  std::set<std::string> seen_;  // by the own names of their copies
  std::unordered_map<u32, u32> parents_;
  std::vector<Job> waiting_;
  // The members from here on belong to the copying thread while it runs.
  u64 kept_ = 0;  // of those that are not at their paths
  std::optional<u64> most_precaution_bytes_;
  u64 precaution_bytes_ = 0;
  std::optional<Message> failure_;
  std::future<void> copying_;
};

}  // namespace addrtop
