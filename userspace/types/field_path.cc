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

void append_alternatives(std::string& path, const Holders& holders) {
  path += ".{";
  for (const auto& holder : holders.listed()) path.append(holder.member->name) += '|';
  if (holders.has_more()) path += "...|";
  path.back() = '}';
}

}  // namespace

void append_field_path(std::string& path, const Type& type, u64 offset, u32 width) {
  const Type* current = &type;
  for (int step = 0; step < most_steps; ++step) {
    if (current->is(Type::Kind::array)) {
      current = current->element;
      fmt::format_to(std::back_inserter(path), "[{}]", offset / current->size);
      offset %= current->size;
      continue;
    }
    if (!current->is(Type::Kind::record)) return;

    const Holders holders(*current, offset, width);
    if (holders.listed().empty()) {
      fmt::format_to(std::back_inserter(path), "+{:#x}", offset);
      return;
    }
    for (const auto& holder : holders.listed()) {
      if (holder.member->kind == Member::Kind::internal) return;
    }
    if (holders.listed().size() > 1) return append_alternatives(path, holders);
    const auto [member, within] = holders.listed().front();
    if (member->kind != Member::Kind::elements) (path += '.') += member->name;
    current = member->type;
    offset = within;
  }
}

}  // namespace addrtop::types
