#pragma once

#include "symbols/process_layouts.h"

namespace addrtop {

// Names instructions.
class CodeNames {
 public:
  CodeNames(const ProcessTable& table, ProcessLayouts& layouts, NamePool& names,
            NameWarnings& warnings);

  // A sample's name under one of the fields of names_code().
  std::optional<u32> name(Field field, const Sample& sample);
  std::span<const Frame> frames(u32 pid, u64 ip);

 private:
  // What is known of one ip in one process, which holds until the table's next generation.
  struct Place {
    u64 ip = 0;
    u64 generation = 0;
    u32 pid = 0;
    std::optional<u32> function{};
    bool lacks_symbol = false;  // where `code` is null
    NameWarnings::Lack lack = NameWarnings::Lack::nothing;
    NameWarnings::Account* account = nullptr;
    const BinaryNames::Code* code = nullptr;  // null for the kernel and for generated code
    std::optional<u32> srcline{};             // where `code` is null, once it was asked for
  };

  Place& place_of(u32 pid, u64 ip);
  void find(Place& place);
  u32 name_offset(u32 name, u64 offset);
  std::optional<u32> function_of(const Place& place);
  std::optional<u32> srcline_of(Place& place);
  std::optional<u32> caller_of(const Sample& sample);

  const ProcessTable& table_;
  ProcessLayouts& layouts_;
  NamePool& names_;
  NameWarnings& warnings_;
  NameWarnings::Account& kernel_account_ = warnings_.account_of("the kernel");
  Runtimes runtimes_{table_};
  std::vector<Place> places_;  // by a hash; empty until the first name is asked for
  Frame only_frame_;
  std::string text_;  // keeps its memory between calls
};

}  // namespace addrtop
