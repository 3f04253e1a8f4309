#pragma once

#include "model/process_table.h"
#include "model/run.h"
#include "symbols/library_dwarf.h"
#include "symbols/name_gap.h"

namespace addrtop {

// A process table that also knows symbols. It reads no file until such a name is asked for.
class NamedProcesses {
 public:
  explicit NamedProcesses(LibraryDwarf library_dwarf = LibraryDwarf::read);
  NamedProcesses(const NamedProcesses&) = delete;
  NamedProcesses& operator=(const NamedProcesses&) = delete;
  ~NamedProcesses();

  // Forgets the last run's processes, but names keep their ids. `is_live` if the new run's
  // processes are running on this host now.
  void begin(const RunInfo& info, bool is_live);

  [[nodiscard]] ProcessTable& table() { return table_; }

  // Why names are missing, and how to get them; each is given once.
  std::vector<std::string> take_warnings();
  [[nodiscard]] std::vector<NameGap> name_gaps() const;

 private:
  class Symbolizer;

  NamePool names_;
  ProcessTable table_{names_};
  std::unique_ptr<Symbolizer> symbolizer_;
};

}  // namespace addrtop
