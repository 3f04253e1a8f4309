#include "capture/allocs/allocator.h"

#include <fcntl.h>

#include <algorithm>
#include <map>
#include <set>

#include "binary/elf_symbols.h"
#include "capture/allocs/returns.h"

namespace addrtop::allocs {
namespace {

struct Function {
  std::string_view name;
  at_alloc_form form;
};

constexpr auto c_functions = std::to_array<Function>({
    {"malloc", AT_LIKE_MALLOC},
    {"valloc", AT_LIKE_MALLOC},
    {"pvalloc", AT_LIKE_MALLOC},
    {"mallocx", AT_LIKE_MALLOC},
    {"calloc", AT_LIKE_CALLOC},
    {"realloc", AT_LIKE_REALLOC},
    {"rallocx", AT_LIKE_REALLOC},
    {"memalign", AT_LIKE_MEMALIGN},
    {"aligned_alloc", AT_LIKE_MEMALIGN},
    {"posix_memalign", AT_LIKE_POSIX_MEMALIGN},
    {"free", AT_LIKE_FREE},
    {"cfree", AT_LIKE_FREE},
    {"free_sized", AT_LIKE_FREE},
    {"free_aligned_sized", AT_LIKE_FREE},
    {"dallocx", AT_LIKE_FREE},
    {"sdallocx", AT_LIKE_FREE},
    {"xallocx", AT_LIKE_FREE},  // it may shrink the block
});

std::string_view without_prefix(std::string_view symbol) {
  for (const std::string_view prefix : {"je_", "_rjem_", "tc_"}) {
    if (symbol.starts_with(prefix)) return symbol.substr(prefix.size());
  }
  return symbol;
}

// Only the replaceable operators: a placement form allocates nothing.
std::optional<at_alloc_form> form_of_operator(std::string_view symbol) {
  const auto skip = [&symbol](std::string_view part) {
    const bool is_there = symbol.starts_with(part);
    if (is_there) symbol.remove_prefix(part.size());
    return is_there;
  };
  const bool is_new = skip("_Znwm") || skip("_Znam");
  if (!is_new && !skip("_ZdlPv") && !skip("_ZdaPv")) return {};
  if (!is_new) skip("m");
  skip("St11align_val_t");
  skip("RKSt9nothrow_t");
  if (!symbol.empty()) return {};
  return is_new ? AT_LIKE_NEW : AT_LIKE_FREE;
}

std::optional<at_alloc_form> form_of(std::string_view name) {
  const auto* known = std::ranges::find(c_functions, name, &Function::name);
  return known != c_functions.end() ? std::optional(known->form) : form_of_operator(name);
}

// The entries go by address, since most of them have several names.
std::map<u64, Probe> find_entries(const Binary& binary) {
  std::map<u64, Probe> entries;
  std::set<std::string> names;
  for_each_function_symbol(binary.file(), [&](const FunctionSymbol& symbol) {
    const u64 address = symbol.entry.st_value;
    const std::string_view name = without_prefix(symbol.name());
    const auto form = form_of(name);
    const auto offset = form ? binary.offset_of_code(address) : std::nullopt;
    if (!offset) return;
    names.emplace(name);
    Probe& entry =
        entries.try_emplace(address, Probe{Probe::Place::entry, *offset, *form}).first->second;
    if (name == "malloc" || name == "free" || name == "_Znwm" || name == "_ZdlPv" ||
        name == "_ZdlPvm")
      entry.is_hot = true;
  });
  // The operators of any other file call some malloc, or are open to inlining, which would hide
  // ends.
  if (!names.contains("malloc") || !names.contains("free")) entries.clear();
  return entries;
}

}  // namespace

std::optional<Allocator> find_allocator(rings::UniqueFd file) {
  auto elf = ElfFile::from(rings::UniqueFd(::fcntl(file.get(), F_DUPFD_CLOEXEC, 0)));
  if (!elf || !elf->is_made_for(own_architecture)) return {};
  Binary binary(std::move(*elf));
  const std::map<u64, Probe> entries = find_entries(binary);
  if (entries.empty()) return {};

  std::vector<Probe> probes;
  std::vector<u64> throwing;
  for (const auto& [address, entry] : entries) {
    probes.push_back(entry);
    if (entry.form == AT_LIKE_NEW) {
      throwing.push_back(address);
    } else if (entry.form != AT_LIKE_FREE) {
      probes.push_back({Probe::Place::after_return, entry.file_offset, entry.form, entry.is_hot});
    }
  }
  for (const u64 address : find_returns(binary, std::move(throwing))) {
    const u64 offset = binary.offset_of_code(address).value();
    probes.push_back({Probe::Place::return_instruction, offset, AT_LIKE_NEW, true});
  }

  std::ranges::stable_sort(probes, {}, [](const Probe& probe) {
    return std::tuple(probe.place, probe.form != AT_LIKE_FREE, probe.form != AT_LIKE_REALLOC);
  });
  return Allocator{std::move(file), std::move(probes)};
}

}  // namespace addrtop::allocs
