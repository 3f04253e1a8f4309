#pragma once

#include <set>
#include <unordered_map>

#include "agent/member_finder.h"
#include "agent/roster.h"

namespace addrtop::agent {

// The `member` labels of one source's samples, in bounded memory.
class MemberLabels {
 public:
  MemberLabels(Roster& roster, MemberFinder& finder) : roster_(roster), finder_(finder) {}

  // The label is empty if the access has no type, and may be MemberFinder's `pending` or `skipped`.
  // It is valid until the next call.
  std::string_view of(const Sample& sample);
  // Forgets idle binaries, and the pending labels of which the finder may know more by now.
  void review();

 private:
  struct Known {
    std::unordered_map<u64, const std::string*> labels;  // by file offset and the ip's role
    std::unordered_map<u64, u64> waiting;  // the weights of those without a label, by the same key
    MemberFinder::Delay delay;
    u64 unanswered_samples = 0;  // so far
    u64 idle_reviews = 0;
  };

  void ask(Known& binary, u32 pid, const Mapping& mapping);

  Roster& roster_;
  MemberFinder& finder_;
  BinaryMap<Known> binaries_;
  std::set<std::string> texts_;
  std::size_t labels_ = 0;
  std::size_t waiting_ = 0;  // of all binaries
  u64 revision_ = 0;         // the finder's, at the last review
};

}  // namespace addrtop::agent
