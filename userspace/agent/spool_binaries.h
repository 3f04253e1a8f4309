#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <thread>

#include "agent/spool_folder.h"
#include "run/binary_keeper.h"

namespace addrtop::agent {

// The copies of binaries that lie beside the spool's recordings, and give them their names when a
// container is gone or a program was replaced. Any thread may use it, and it copies on its own.
class SpoolBinaries {
 public:
  // Whoever has samples of a binary must ask for it again this often.
  static constexpr u64 lease = 300 * ns_per_second;

  SpoolBinaries(SpoolFolder& spool, Notify log);
  SpoolBinaries(const SpoolBinaries&) = delete;
  SpoolBinaries& operator=(const SpoolBinaries&) = delete;
  // Finishes the copies that were asked for.
  ~SpoolBinaries();

  // Renews the lease of a binary's copy. Returns false if there is none, and none on its way.
  bool renew(const WantedBinary& identity);
  // Has a copy made. Returns false if too many are waiting.
  bool add(HeldBinary binary, bool is_at_its_path);

 private:
  struct Job {
    HeldBinary binary;
    bool is_at_its_path;
  };
  struct Copy {
    u64 size = 0;
    u64 last_needed = 0;  // in ns since 1970; it is the file's time of modification too
  };

  void adopt_earlier_copies();
  void serve();
  void keep(const Job& job);
  int store(const ElfFile& file, const std::string& name, bool is_urgent);
  // reserve(), renew_file() and drop_oldest() need the lock.
  bool reserve(u64 size, bool is_urgent);
  bool renew_file(const std::string& name);
  void drop_oldest(u64 needed_before, u64 bytes_to_leave);
  [[nodiscard]] u64 capacity() const { return spool_.settings().size / 2; }

  SpoolFolder& spool_;
  Notify log_;
  std::atomic<u64>& bytes_;
  std::mutex mutex_;
  std::condition_variable has_work_;
  rings::UniqueFd folder_;
  std::map<std::string, Copy> copies_;  // by file name
  // The copies of each binary and then of its debug files, by its own name.
  std::map<std::string, std::vector<std::string>> files_;
  std::deque<Job> jobs_;
  bool is_ending_ = false;
  Cadence warnings_{0};
  std::thread thread_;
};

}  // namespace addrtop::agent
