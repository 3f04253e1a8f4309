#pragma once

#include <linux/perf_event.h>

#include <map>

#include "model/run.h"
#include "system/output.h"

namespace addrtop {

// What stands before and after the records of a perf.data file. An event's id is its index plus 1.
class PerfHeader {
 public:
  // Leaves room at the start of `output`.
  PerfHeader(const RunInfo& info, Output& output);

  // The id that perf.data gives to a sample's `event`.
  [[nodiscard]] u64 id_of(u8 event) const { return std::min<u64>(event + 1, names_.size()); }
  // Returns false if the path has another already.
  bool add_build_id(const std::string& path, const std::string& id, bool is_kernel);

  // Writes the header, after the last record. All events have the fields of `layout`.
  void finish(const perf_event_attr& layout);

 private:
  struct BuildId {
    std::string id;
    bool is_kernel;
  };

  [[nodiscard]] perf_event_attr attr_of(std::size_t event, perf_event_attr layout) const;
  [[nodiscard]] std::map<u64, std::string> features(const perf_event_attr& layout) const;

  const RunInfo& info_;
  Output& output_;
  std::vector<std::string> names_;
  std::map<std::string, BuildId> build_ids_;
  u64 data_start_;
};

}  // namespace addrtop
