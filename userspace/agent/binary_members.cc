#include "agent/binary_members.h"

#include "symbols/variable_origin.h"

namespace addrtop::agent {
namespace {

// The analysis takes about a kilobyte for each instruction while it runs.
constexpr u64 room_for_byte_of_code = 256;

ElfFile rationed(ElfFile file, Ration& ration) {
  file.read_within(ration);
  return file;
}

}  // namespace

BinaryMembers::BinaryMembers(ElfFile file, const WantedBinary& identity, u32 pid, Ration& ration)
    : ration_(ration),
      binary_(rationed(std::move(file), ration),
              [identity, pid](const ElfFile& own) {
                return find_debug_file(debug_file_for(own, identity), pid);
              }),
      dwarf_(binary_.unopened_debug_info(pid)) {}

bool BinaryMembers::make_tables() {
  if (dwarf_->was_rewritten() || binary_.file().was_rewritten()) return false;
  if (has_tables()) return true;
  if (!dwarf_->open()) return false;
  // The bounds of all functions are read now, so that no one function is blamed for their size.
  binary_.unwound_function_at(0);
  const ElfFile* symbols = binary_.file_with_symbols();
  variables_ = bounds_of_variables(symbols != nullptr ? *symbols : binary_.file());
  program_ = std::make_unique<types::Program>(*dwarf_);
  renew_types();
  return true;
}

void BinaryMembers::renew_types() {
  analysed_.clear();
  has_searched_on_ = false;
  const auto start_of_variable = [this](u64 address) {
    const auto variable = bounds_around(variables_, address);
    return variable ? std::optional(variable->start) : std::nullopt;
  };
  const auto origin = [this](u64 start, bool is_thread_local) {
    const ElfFile* symbols = binary_.file_with_symbols();
    return symbols != nullptr ? origin_of_variable(*symbols, start, is_thread_local) : "";
  };
  types_.emplace(binary_, program_.get(), start_of_variable, origin);
}

void BinaryMembers::drop_tables() {
  types_.reset();
  program_.reset();
  variables_ = std::vector<Bounds>();
  dwarf_->close();
  binary_.drop_tables();
}

std::optional<Bounds> BinaryMembers::function_of(u64 file_offset, at_ip_role role) {
  const auto address = binary_.address_of(file_offset);
  return address ? binary_.function_at(*address - (role == AT_IP_FOLLOWS ? 1 : 0)) : std::nullopt;
}

bool BinaryMembers::has_analysed(u64 file_offset, at_ip_role role) {
  const auto function = has_tables() ? function_of(file_offset, role) : std::nullopt;
  return function && analysed_.contains(function->start);
}

std::optional<std::string> BinaryMembers::member_at(u64 file_offset, at_ip_role role) {
  const auto function = function_of(file_offset, role);
  if (!function) return "";
  if (skipped_.contains(function->start)) return {};
  last_function_ = function->start;
  if (analysed_.insert(function->start).second) {
    // Most variables are in the unit of the code that uses them, which then needs no search.
    if (const auto unit = program_->index.unit_at(function->start))
      program_->statics.read_ahead(dwarf_->tree_of(*unit));
    program_->index.function_at(function->start);
    ration_.need_room_for(function->size * room_for_byte_of_code);
  }
  const u64 address = binary_.address_of(file_offset).value();
  types::TypedAccess access = role == AT_IP_FOLLOWS ? types_->before(address) : types_->at(address);
  return access.type.empty() ? "" : std::move(access.member);
}

bool BinaryMembers::is_searching() const {
  return has_tables() && program_->has_paused_search() &&
         ration_.has_room_for(UnitSearch::spared_room);
}

bool BinaryMembers::search_on() {
  if (is_searching()) {
    program_->search_on();
    has_searched_on_ = true;
  }
  if (!has_tables() || !has_searched_on_ || is_searching()) return false;
  // A type that was not found stays unknown to the reader that looked for it.
  types_.reset();
  program_ =
      std::make_unique<types::Program>(std::move(program_->index), std::move(program_->statics));
  renew_types();
  return true;
}

}  // namespace addrtop::agent
