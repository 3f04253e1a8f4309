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

  // The label is empty where the type is unknown, or cannot be afforded yet. It is valid until the
  // next call.
  const std::string& of(const Sample& sample);
  // Forgets idle binaries, and the empty labels of which the finder may know more by now.
  void review();

 private:
  struct Known {
    std::unordered_map<u64, const std::string*> labels;  // by file offset and the ip's role
    u64 not_before = 0;                                  // for asking the finder again
    u64 idle_reviews = 0;
  };

  const std::string& remember(Known& binary, u64 key, std::string_view member);

  Roster& roster_;
  MemberFinder& finder_;
  BinaryMap<Known> binaries_;
  std::set<std::string> texts_;
  std::size_t labels_ = 0;
  u64 revision_ = 0;  // the finder's, at the last review
};

}  // namespace addrtop::agent
