#pragma once

#include "symbols/kernel_names.h"
#include "symbols/process_layouts.h"

namespace addrtop {

// Names data addresses.
class DataNames {
 public:
  DataNames(const ProcessTable& table, const ProcessLayouts& layouts, const KernelNames& kernel,
            NamePool& names, NameWarnings& warnings)
      : table_(table), layouts_(layouts), kernel_(kernel), names_(names), warnings_(warnings) {}

  // Prepares for a run, whose host may have another page size.
  void begin(u64 page_size) { page_size_ = page_size; }
  // Turns on the search for named ranges, which would cost other runs time for each sample.
  void expect_named_ranges() { has_named_ranges_ = true; }

  // A sample's name under one of the fields of names_data().
  std::optional<u32> name(Field field, const Sample& sample);

  void list_names(UsedNames& used) const {
    for (const u32 name : {kernel_name_, anonymous_name_, heap_name_}) used.add(name);
  }

 private:
  // Addresses that have one mapping's name, until the table's next generation.
  struct Region {
    u64 start = 0;
    u64 end = 0;
    u64 generation = 0;
    u32 pid = 0;
    u32 mapping = 0;
    u32 object = 0;                 // for what is in no variable
    BinaryNames* binary = nullptr;  // whose variables may be here
    u64 bias = 0;
  };
  struct KnownField {
    u64 address = 0;
    u64 generation = 0;
    u32 pid = 0;
    u32 width = 0;
    BinaryNames::Answer answer{};
  };

  const Region* region_of(u32 pid, u64 address);
  void find_in_file(Region& region, const Mapping& mapping, u64 address);
  bool find_in_bss(Region& region, u64 address);
  void find_in_stack(Region& region, const Mapping& mapping, u64 address);
  void name_after_file(Region& region, u32 path);
  BinaryNames::Answer field_of(const Region& region, const Sample& sample);
  u32 name_in_kernel(Field field, u64 address);
  [[nodiscard]] u64 end_of_page(u64 address) const { return (address | (page_size_ - 1)) + 1; }

  const ProcessTable& table_;
  const ProcessLayouts& layouts_;
  const KernelNames& kernel_;
  NamePool& names_;
  NameWarnings& warnings_;
  u64 page_size_ = 0;
  bool has_named_ranges_ = false;
  u32 kernel_name_ = names_.intern("[kernel]");
  u32 anonymous_name_ = names_.intern("[anon]");
  u32 heap_name_ = names_.intern("[heap]");
  // Caches of regions and fields, each indexed by a hash.
  std::array<Region, 256> large_regions_{};
  std::array<Region, 1024> small_regions_{};
  std::vector<KnownField> fields_;  // empty until the first is asked for
  std::string text_;                // keeps its memory between calls
};

}  // namespace addrtop
