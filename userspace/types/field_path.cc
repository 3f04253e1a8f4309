#include "types/field_path.h"

#include <fmt/format.h>

#include <array>
#include <span>

namespace addrtop::types {
namespace {

constexpr int most_steps = 256;

// The members of a record that have a byte, as the source code would name them.
class Holders {
 public:
  struct Holder {
    const Member* member;
    u64 offset;  // within it
  };

  Holders(const Type& record, u64 offset, u32 width) : width_(width) { collect(record, offset); }

  [[nodiscard]] std::span<const Holder> listed() const {
    return std::span(listed_).first(std::min(count_, listed_.size()));
  }
  [[nodiscard]] bool has_more() const { return count_ > listed_.size(); }

 private:
  void collect(const Type& record, u64 offset) {
    for (const Member& member : record.members) {
      if (!member.is_reached(offset, width_)) continue;
      if (member.name.empty()) {
        if (++steps_ < most_steps) collect(*member.type, offset - member.start);
      } else if (count_++ < listed_.size()) {
        listed_[count_ - 1] = {&member, offset - member.start};
      }
    }
  }

  u32 width_;
  int steps_ = 0;
  std::array<Holder, 4> listed_{};
  std::size_t count_ = 0;
};

void append_alternatives(std::string& path, char separator, const Holders& holders) {
  (path += separator) += '{';
  for (const auto& holder : holders.listed()) path.append(holder.member->name) += '|';
  if (holders.has_more()) path += "...|";
  path.back() = '}';
}

bool is_foreign_array(const Type& type) {
  return type.is(Type::Kind::opaque) && type.size != 0 && type.entry.addr != nullptr &&
         dwarf::tag_of(type.entry) == DW_TAG_array_type;
}

// For an array that does not count from 0, as "(3,1)" in Fortran and Ada, and "[3,1]" in Pascal.
void append_indexes(std::string& path, Dwarf_Die array, u64 element) {
  const ArrayShape shape(array);
  const std::size_t rank = shape.dimensions.size();
  std::vector<i64> indexes(rank);
  for (std::size_t done = 0; done < rank; ++done) {
    const std::size_t place = shape.is_column_major ? done : rank - 1 - done;
    const auto [first, count] = shape.dimensions[place];
    const bool is_outermost = done + 1 == rank || count == 0;
    indexes[place] =
        static_cast<i64>(static_cast<u64>(first) + (is_outermost ? element : element % count));
    element = is_outermost ? 0 : element / count;
  }
  const std::string_view brackets = dwarf::is_fortran(array) || dwarf::is_ada(array) ? "()" : "[]";
  fmt::format_to(std::back_inserter(path), "{}{}{}", brackets[0], fmt::join(indexes, ","),
                 brackets[1]);
}

// Rust and Go wrap a value in their libraries' types, as in an atomic or a mutex. Tuples, slices
// and strings are the language's own.
bool is_library_wrapper(const Type& record) {
  return record.is_library && !record.is_slice && !record.own_name.starts_with('(') &&
         (record.language == Language::rust || record.language == Language::go);
}

void append_member(std::string& path, char separator, const Type& record, std::string_view name) {
  // The members of a tuple are called __0 and so on.
  if (record.language == Language::rust && name.starts_with("__") &&
      name.find_first_not_of("0123456789", 2) == std::string_view::npos)
    name.remove_prefix(2);
  (path += separator) += name;
}

}  // namespace

void append_field_path(std::string& path, TypeReader& reader, const Type& type, u64 offset,
                       u32 width) {
  const bool is_fortran = type.entry.addr != nullptr && dwarf::is_fortran(type.entry);
  const char separator = is_fortran ? '%' : '.';
  const Type* current = &type;
  for (int step = 0; step < most_steps; ++step) {
    if (current->is(Type::Kind::array) || is_foreign_array(*current)) {
      const Type& element =
          current->element != nullptr ? *current->element : reader.type_of(current->entry);
      if (element.size == 0) return;
      if (current->is(Type::Kind::array)) {
        fmt::format_to(std::back_inserter(path), "[{}]", offset / element.size);
      } else {
        append_indexes(path, current->entry, offset / element.size);
      }
      offset %= element.size;
      current = &element;
      continue;
    }
    if (!current->is(Type::Kind::record)) return;

    const Holders holders(*current, offset, width);
    const bool is_wrapper = is_library_wrapper(*current);
    if (is_wrapper && holders.listed().size() != 1) return;
    if (holders.listed().empty()) {
      fmt::format_to(std::back_inserter(path), "+{:#x}", offset);
      return;
    }
    for (const auto& holder : holders.listed()) {
      if (holder.member->kind == Member::Kind::internal) return;
    }
    if (holders.listed().size() > 1) return append_alternatives(path, separator, holders);
    const auto [member, within] = holders.listed().front();
    if (member->kind != Member::Kind::elements && !is_wrapper)
      append_member(path, separator, *current, member->name);
    current = member->type;
    offset = within;
  }
}

}  // namespace addrtop::types
