#pragma once

#include <cstdint>
#include <set>
#include <tuple>

#include "support/process.h"

// What a run could leave behind.
namespace test {

struct KernelObject {
  std::string kind;  // prog_id, map_id or link_id
  std::uint32_t id;

  bool operator<(const KernelObject& other) const {
    return std::tie(kind, id) < std::tie(other.kind, other.id);
  }
};

// By their ids, since other runs on this host have the like.
std::set<KernelObject> bpf_objects_of(const Process& process);
// The kernel frees them a little after their last descriptor has gone.
void wait_until_freed(const std::set<KernelObject>& objects);

// What its descriptors lead to.
std::multiset<std::string> open_files_of(const Process& process);
// Those in its process group that have not exited.
std::vector<pid_t> living_descendants_of(const Process& process);
std::set<std::string> names_in(const std::string& folder);

}  // namespace test
