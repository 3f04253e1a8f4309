#pragma once

#include <future>
#include <set>

#include "binary/file_search.h"
#include "model/sink.h"

namespace addrtop {

// Copies into the user's cache the binaries that a report would not find by their paths: those of
// containers, and those that were replaced while they ran. The copying has a thread of its own.
class BinaryKeeper final : public Stage {
 public:
  explicit BinaryKeeper(Sink& next) : Stage(next) {}

  void on_process_event(const ProcessEvent& event) override;
  void on_checkpoint(const Checkpoint& checkpoint) override;
  void on_end(const Outcome& outcome) override;

  // What was kept and what could not be, after the end.
  [[nodiscard]] std::vector<std::string> remarks() const;

 private:
  struct Job {
    WantedBinary identity;
    ElfFile file;
    rings::UniqueFd root;
  };

  void consider(const ProcessEvent& mapping);
  void start_copying();
  void keep(const Job& job);

  std::set<std::pair<std::string, std::string>> seen_;
  std::unordered_map<u32, u32> parents_;
  std::vector<Job> waiting_;
  // The count and the failure belong to the copying thread while it runs.
  u64 kept_ = 0;
  std::string failed_path_;
  int failure_ = 0;
  std::future<void> copying_;
};

}  // namespace addrtop
