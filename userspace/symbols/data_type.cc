#include "symbols/data_type.h"

#include <fmt/format.h>

#include <array>
#include <span>

namespace addrtop {
namespace {

using Member = DataType::Member;

constexpr int most_steps = 256;

// The members of a record that have a byte, as the source code would name them.
class Holders {
 public:
  struct Holder {
    const Member* member;
    u64 offset;  // within it
  };

  Holders(const DataType& record, u64 offset, u32 width) : width_(width) {
    collect(record, offset);
  }

  [[nodiscard]] std::span<const Holder> listed() const {
    return std::span(listed_).first(std::min(count_, listed_.size()));
  }
  [[nodiscard]] bool has_more() const { return count_ > listed_.size(); }

 private:
  void collect(const DataType& record, u64 offset) {
    for (const Member& member : record.members) {
      // A bit field is reached through a whole word, which may start in one of its neighbours.
      const u64 reach = member.kind == Member::Kind::bit_field ? std::max(width_, 1U) : 1;
      if (offset >= member.end || offset + reach <= member.start) continue;
      if (member.kind == Member::Kind::transparent) {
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

void append_member_path(std::string& path, const DataType& type, u64 offset, u32 width) {
  const DataType* current = &type;
  for (int step = 0; step < most_steps; ++step) {
    if (current->element != nullptr) {
      for (const u64 stride : current->strides) {
        fmt::format_to(std::back_inserter(path), "[{}]", offset / stride);
        offset %= stride;
      }
      current = current->element;
      continue;
    }
    if (!current->is_record) return;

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

}  // namespace addrtop
