#pragma once

#include "analysis/tally.h"

// The part of a report that is about NUMA nodes.
namespace addrtop {

// Samples, by whether their memory is on the node of their CPU.
struct Locality {
  Tally local;
  Tally remote;

  [[nodiscard]] double remote_share(SortBy sort) const {
    return share_of(remote.measure(sort), local.measure(sort) + remote.measure(sort));
  }
};

// The samples of one node's CPUs on one node's memory.
struct NodePair {
  u64 cpu_node = 0;
  u64 memory_node = 0;
  Tally tally{};
};

// Who brought memory in, and so chose its node.
struct FirstTouch {
  std::string_view thread;
  std::string_view function;
  u64 cpu_node = 0;
  // Only the time in page faults was sampled, and not their addresses, so this is who caused the
  // most of them on the memory's node.
  bool is_inferred = false;
};

struct NumaRow {
  std::string_view name;  // of the object, the type or the thread
  std::string_view process{};
  std::optional<u64> tid{};
  Locality locality{};
  std::vector<NodePair> pairs{};  // the hottest first

  // The rest is only for objects.
  std::optional<FirstTouch> first_touch{};
  double share_at_stake = 0;  // of the report's whole: remote accesses that no cache would serve
};

struct NumaReport {
  std::size_t node_count = 0;
  Locality whole;
  Tally untold;  // samples with an address, where the node of that or of the CPU is unknown
  std::vector<NodePair> pairs;  // in the order of the nodes
  // Each list has the most remote samples first.
  std::vector<NumaRow> objects;
  std::vector<NumaRow> types;
  std::vector<NumaRow> threads;
};

}  // namespace addrtop
