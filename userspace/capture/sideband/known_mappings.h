#pragma once

#include <vector>

#include "capture/sideband/mapping_change.h"
#include "model/process_table.h"

namespace addrtop {

// The mappings that the events so far have told, against which other news of them is compared.
class KnownMappings {
 public:
  // A piece of a mapping of which the events have told nothing, or something else.
  struct Difference {
    u64 start;
    u64 end;
    bool was_file;
    u64 agreeing_from;  // below `start` if the piece continues a known mapping
  };

  // Takes in an event. Call it for each that is passed on.
  void follow(const ProcessEvent& event);
  void forget_unused_names() { table_.forget_unused_names(); }

  [[nodiscard]] const AddressSpace& of(u32 pid) const { return table_.mappings(pid); }
  [[nodiscard]] std::string_view name_of(const Mapping& mapping) const {
    return names_.text(mapping.name);
  }
  [[nodiscard]] std::vector<Difference> differences_from(const ProcessEvent& mapping) const;
  // The event that tells the piece of `mapping` in which `difference` lies.
  static ProcessEvent piece_of(const ProcessEvent& mapping, const Difference& difference);

  // Says of anonymous memory at the heap whether it belongs to it, where BPF has told of each
  // piece.
  void name_if_at_heap(ProcessEvent& event) const;

  // The events that tell of a change, which must be the next in time.
  [[nodiscard]] std::vector<ProcessEvent> events_for(const MappingChange& change) const;

 private:
  [[nodiscard]] bool agrees(const Mapping& known, const ProcessEvent& mapping) const;
  [[nodiscard]] std::vector<ProcessEvent> events_for_remap(const MappingChange& change,
                                                           ProcessEvent mapping) const;

  NamePool names_;
  ProcessTable table_{names_};
};

}  // namespace addrtop
