#include "symbols/data_names.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include "binary/mapped_file.h"
#include "model/text.h"

namespace addrtop {
namespace {

// A heap is remembered in few places, and the small mappings beside it do not push it out.
constexpr unsigned large_shift = 24;
constexpr unsigned small_shift = 14;
constexpr u64 least_large_region = u64{1} << 20;

constexpr std::size_t remembered_fields = 16384;
constexpr u64 largest_guard = u64{1} << 20;

}  // namespace

std::optional<u32> DataNames::name(Field field, const Sample& sample) {
  if (!has(sample, AT_HAS_ADDR)) return {};
  if (is_kernel_address(sample.addr)) return name_in_kernel(field, sample.addr);
  if (!has(sample, AT_HAS_PID)) return {};
  if (field == Field::mapping) {
    const Region* region = region_of(sample.pid, sample.addr);
    return region != nullptr ? std::optional(region->mapping) : std::nullopt;
  }

  BinaryNames::Answer answer;
  NameWarnings::Account* account = nullptr;
  if (has_named_ranges_) answer.name = table_.range_name(sample.pid, sample.addr);
  if (const Region* region = answer.name ? nullptr : region_of(sample.pid, sample.addr)) {
    if (BinaryNames* binary = region->binary) {
      account = &binary->account();
      answer.lack = binary->failure();
      if (answer.lack == BinaryNames::Lack::nothing) {
        answer = field == Field::field ? field_of(*region, sample)
                                       : binary->variable_at(sample.addr - region->bias);
      }
    }
    if (!answer.name) answer.name = region->object;
  }
  warnings_.count(NameWarnings::Subject::data, account, answer.lack);
  return answer.name;
}

BinaryNames::Answer DataNames::field_of(const Region& region, const Sample& sample) {
  const u32 width = at_width_of(&sample);
  if (fields_.empty()) fields_.resize(remembered_fields);
  KnownField& known = fields_[at_mix(at_mix(0, sample.addr), sample.pid) % remembered_fields];
  if (known.address != sample.addr || known.pid != sample.pid || known.width != width ||
      known.generation != region.generation) {
    known = {sample.addr, region.generation, sample.pid, width,
             region.binary->field_at(sample.addr - region.bias, width)};
  }
  return known.answer;
}

u32 DataNames::name_in_kernel(Field field, u64 address) {
  if (field == Field::mapping) return kernel_name_;
  warnings_.count(NameWarnings::Subject::data, nullptr, BinaryNames::Lack::nothing);
  const SymbolMap::Symbol* symbol = layouts_.of(kernel_pid).symbol_at(address);
  if (symbol == nullptr) {
    const auto variable = kernel_.per_cpu_variable_at(address);
    if (!variable) return kernel_name_;
    symbol = variable->symbol;
    address = symbol->start + variable->offset;
  }
  if (field == Field::field && symbol->end - symbol->start > sizeof(u64)) {
    text_.clear();
    fmt::format_to(std::back_inserter(text_), "{}+{:#x}", symbol->text, address - symbol->start);
    return names_.intern(text_);
  }
  if (!symbol->name) symbol->name = names_.intern(symbol->text);
  return *symbol->name;
}

const DataNames::Region* DataNames::region_of(u32 pid, u64 address) {
  const auto holds = [&](const Region& region) {
    return address - region.start < region.end - region.start && region.pid == pid &&
           region.generation == table_.generation();
  };
  Region& large = large_regions_[at_mix(pid, address >> large_shift << 32) % large_regions_.size()];
  if (holds(large)) return &large;
  Region& small = small_regions_[at_mix(pid, address >> small_shift << 24) % small_regions_.size()];
  if (holds(small)) return &small;

  const Mapping* mapping = table_.mapping_at(pid, address);
  if (mapping == nullptr) return nullptr;
  Region region{mapping->start, mapping->end, table_.generation(), pid,
                mapping->name,  mapping->name};
  if (names_.text(mapping->name).starts_with('/')) {
    find_in_file(region, *mapping, address);
  } else if (names_.text(mapping->name).starts_with("[anon_shmem:")) {
    // Only /proc has the name that a program gives such memory, and the kernel's records do not.
    name_after_file(region, names_.intern("/dev/zero (deleted)"));
  } else if (!find_in_bss(region, address) && mapping->name != heap_name_) {
    find_in_stack(region, *mapping, address);
  }
  return &((region.end - region.start >= least_large_region ? large : small) = region);
}

void DataNames::name_after_file(Region& region, u32 path) {
  region.mapping = path;
  // The kernel lists anonymous shared memory under this path.
  const std::string_view plain = plain_path(names_.text(path));
  region.object = names_.intern(plain == "/dev/zero" ? "[shared]" : file_name_of(plain));
}

// A binary's first segment lies before its code, and the others after it.
void DataNames::find_in_file(Region& region, const Mapping& mapping, u64 address) {
  // A segment is often unlinked once it is mapped, and is the same one before and after.
  const std::string_view path = names_.text(mapping.name);
  const bool is_segment = (mapping.map_flags & MAP_SHARED) != 0 && is_path_on_disk(path);
  name_after_file(region, is_segment ? names_.intern(plain_path(path)) : mapping.name);
  for (const ProcessLayout::Load* load : layouts_.of(region.pid).loads_around(address)) {
    if (load == nullptr || !load->is_of(mapping)) continue;
    load->binary->open(region.pid, load->code);
    const auto image = load->binary->image(load->code);
    if (image ? load->binary->is_segment(*image, mapping)
              : load->binary->failure() != BinaryNames::Lack::nothing) {
      region.binary = load->binary.get();
      region.bias = image ? image->bias : 0;
      return;
    }
  }
}

// A .bss is anonymous to the kernel, which merges it with its neighbours. Only the file tells
// where it ends.
bool DataNames::find_in_bss(Region& region, u64 address) {
  const ProcessLayout::Load* load = layouts_.of(region.pid).loads_around(address)[0];
  if (load == nullptr) return false;
  load->binary->open(region.pid, load->code);
  const auto image = load->binary->image(load->code);
  if (!image) {
    // So that the user hears why variables have no names.
    const bool may_be_bss = region.start == load->data_end && region.mapping == anonymous_name_;
    if (may_be_bss && load->binary->failure() != BinaryNames::Lack::nothing)
      region.binary = load->binary.get();
    return false;
  }
  if (image->can_be_unloaded && load->lowest_other_mapping < image->end) return false;
  const u64 end = end_of_page(image->end - 1);
  if (address >= end) {
    region.start = std::max(region.start, end);
    return false;
  }
  region.end = std::min(region.end, end);
  region.binary = load->binary.get();
  region.bias = image->bias;
  name_after_file(region, load->code.name);
  return true;
}

// A stack reaches from its guard up to the address that we know in it. Without a guard, nothing
// tells where the stack begins and other memory ends.
void DataNames::find_in_stack(Region& region, const Mapping& mapping, u64 address) {
  const auto [below, above] = layouts_.of(region.pid).stacks_around(address & ~(page_size_ - 1));
  if (below && below->address >= mapping.start) {
    region.start = std::max(region.start, end_of_page(below->address));
    return;
  }
  if (!above || above->address >= mapping.end) return;
  const Mapping* guard = table_.mapping_at(region.pid, mapping.start - 1);
  if (guard == nullptr || guard->protection != PROT_NONE ||
      guard->end - guard->start > largest_guard)
    return;
  region.end = std::min(region.end, end_of_page(above->address));
  text_.clear();
  fmt::format_to(std::back_inserter(text_), "[stack:{}]", above->tid);
  region.mapping = region.object =
      names_.intern(above->tid == region.pid ? "[stack]" : text_.c_str());
}

}  // namespace addrtop
