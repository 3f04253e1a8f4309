#include "symbols/code_names.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include "binary/mapped_file.h"

namespace addrtop {
namespace {

constexpr std::size_t remembered_places = 4096;

}  // namespace

CodeNames::CodeNames(const ProcessTable& table, ProcessLayouts& layouts, NamePool& names,
                     NameWarnings& warnings)
    : table_(table), layouts_(layouts), names_(names), warnings_(warnings) {}

std::optional<u32> CodeNames::name(Field field, const Sample& sample) {
  if (field == Field::caller) return caller_of(sample);
  if (!has(sample, AT_HAS_IP) || (!has(sample, AT_HAS_PID) && !is_kernel_address(sample.ip)))
    return {};
  Place& place = place_of(sample.pid, sample.ip);
  return field == Field::function ? function_of(place) : srcline_of(place);
}

std::span<const Frame> CodeNames::frames(u32 pid, u64 ip) {
  const Place& place = place_of(pid, ip);
  only_frame_.function = function_of(place);
  only_frame_.lacks_symbol = place.lacks_symbol;
  if (place.code != nullptr) return place.code->frames;
  return {&only_frame_, place.function ? 1U : 0U};
}

CodeNames::Place& CodeNames::place_of(u32 pid, u64 ip) {
  if (places_.empty()) places_.resize(remembered_places);
  if (is_kernel_address(ip)) pid = kernel_pid;
  Place& place = places_[at_mix(pid, ip) % remembered_places];
  if (place.ip != ip || place.pid != pid || place.generation != table_.generation()) {
    place = {ip, table_.generation(), pid};
    find(place);
  }
  return place;
}

void CodeNames::find(Place& place) {
  // Whoever names a return address asks for the byte before it.
  if (place.ip == unsure_frame - 1) {
    place.srcline = place.function = names_.intern("[unsure]");
    return;
  }
  const Mapping* mapping = nullptr;
  if (place.pid != kernel_pid) {
    mapping = table_.mapping_at(place.pid, place.ip);
    if (mapping == nullptr || (mapping->protection & PROT_EXEC) == 0) return;
    if (BinaryNames* binary = layouts_.binary_of(place.pid, *mapping)) {
      binary->open(place.pid, *mapping);
      // A JIT may keep its code in a file, which then has no build id.
      if (mapping->build_id || layouts_.of(place.pid).symbol_at(place.ip) == nullptr) {
        place.code = &binary->code_at(place.ip - mapping->start + mapping->file_offset);
        place.function = place.code->function;
        place.lack = place.code->lack_of_function;
        place.account = &binary->account();
        return;
      }
    }
  }
  if (const SymbolMap::Symbol* symbol = layouts_.of(place.pid).symbol_at(place.ip)) {
    if (!symbol->name) symbol->name = names_.intern(symbol->text);
    place.function = symbol->name;
  } else if (mapping == nullptr) {
    place.srcline = place.function = names_.intern("[kernel]");
    place.lack = NameWarnings::Lack::kernel_symbols;
    place.account = &kernel_account_;
  } else {
    place.srcline = place.function = name_offset(mapping->name, place.ip - mapping->start);
    place.lacks_symbol = true;
    if (names_.text(mapping->name) != "[vdso]") place.lack = NameWarnings::Lack::perf_map;
    place.account = &warnings_.account_of(runtimes_.of(place.pid), place.pid);
  }
}

u32 CodeNames::name_offset(u32 name, u64 offset) {
  text_.clear();
  fmt::format_to(std::back_inserter(text_), "{}+{:#x}", plain_path(names_.text(name)), offset);
  return names_.intern(text_);
}

std::optional<u32> CodeNames::function_of(const Place& place) {
  warnings_.count(NameWarnings::Subject::code, place.account, place.lack);
  return place.function;
}

std::optional<u32> CodeNames::srcline_of(Place& place) {
  warnings_.count(NameWarnings::Subject::code, place.account,
                  place.code != nullptr ? place.code->lack_of_srcline : place.lack);
  if (place.code != nullptr) return place.code->srcline;
  if (place.function && !place.srcline) {
    const SymbolMap::Symbol* symbol = layouts_.of(place.pid).symbol_at(place.ip);
    place.srcline = name_offset(*place.function, place.ip - symbol->start);
  }
  return place.srcline;
}

// The first frame of a user chain is where the thread was interrupted, and the others are return
// addresses, which may already lie in the next function.
std::optional<u32> CodeNames::caller_of(const Sample& sample) {
  const std::span<const u64> chain = extra_block(sample, AT_EXTRA_USER_CHAIN);
  if (chain.empty() || !has(sample, AT_HAS_PID)) return {};
  if (has(sample, AT_IN_KERNEL)) return function_of(place_of(sample.pid, chain[0]));
  const BinaryNames::Code* code =
      place_of(sample.pid, has(sample, AT_HAS_IP) ? sample.ip : chain[0]).code;
  if (code != nullptr && code->inlined_in) return code->inlined_in;
  // A chain from a process with unknown mappings could not be checked.
  if (chain.size() < 2 || chain[1] == unsure_frame || is_kernel_address(chain[1] - 1)) return {};
  return function_of(place_of(sample.pid, chain[1] - 1));
}

}  // namespace addrtop
