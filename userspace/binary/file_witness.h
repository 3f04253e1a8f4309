#pragma once

#include <functional>
#include <utility>

#include "binary/file_search.h"

namespace addrtop {

// A file that a search for names has found. Its identity and part say under which key a copy of it
// would be found.
struct FoundFile {
  const ElfFile& file;
  const WantedBinary& identity;
  binary_cache::Part part;
  u32 pid;  // of a process that had the binary mapped
};

// Hears of each file that this thread finds for names, while it is the thread's newest witness.
// The searches happen deep inside a report, on first use, and only they know what it took.
class FileWitness {
 public:
  explicit FileWitness(std::function<void(const FoundFile&)> hear)
      : hear_(std::move(hear)), earlier_(std::exchange(newest, this)) {}
  FileWitness(const FileWitness&) = delete;
  FileWitness& operator=(const FileWitness&) = delete;
  ~FileWitness() { newest = earlier_; }

  static void tell(const FoundFile& found) {
    if (newest != nullptr) newest->hear_(found);
  }

 private:
  static inline thread_local const FileWitness* newest = nullptr;

  std::function<void(const FoundFile&)> hear_;
  const FileWitness* earlier_;
};

}  // namespace addrtop
