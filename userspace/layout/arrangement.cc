#include "layout/arrangement.h"

#include <fmt/format.h>

#include <numeric>

#include "types/type.h"

namespace addrtop::layout {
namespace {

using types::round_up;

// The System V rules, which Go and Rust's repr(C) follow too.
u64 first_bit_after(u64 used_bits, const Field& field) {
  if (field.kind != Field::Kind::bits) return round_up(used_bits, 8 * field.alignment);
  const u64 word = 8 * std::max<u64>(field.type_size, 1);
  return used_bits % word + field.bits > word ? round_up(used_bits, word) : used_bits;
}

bool is_placed_by_compiler(const Field& field) {
  return field.kind == Field::Kind::base || field.kind == Field::Kind::vptr;
}

FieldList all_fields_of(const Record& record) {
  FieldList all(record.fields.size());
  std::iota(all.begin(), all.end(), 0);
  return all;
}

// A field, with the bit fields that adjoin it if it is one.
FieldList run_around(const Record& record, std::size_t field) {
  const auto is_bits = [&](std::size_t i) {
    return i < record.fields.size() && record.fields[i].kind == Field::Kind::bits;
  };
  while (is_bits(field) && is_bits(field - 1)) --field;
  FieldList run{field};
  while (is_bits(field) && is_bits(field + 1)) run.push_back(++field);
  return run;
}

class OrderMaker {
 public:
  explicit OrderMaker(const Record& record) : record_(record), is_taken_(record.fields.size()) {}

  void take(std::size_t index) {
    for (const std::size_t each : run_around(record_, index)) {
      if (is_taken_[each]) continue;
      const Field& field = record_.fields[each];
      const u64 first =
          is_placed_by_compiler(field) ? field.first_bit : first_bit_after(used_, field);
      used_ = std::max(used_, first + field.bits);
      is_taken_[each] = true;
      order_.push_back(each);
    }
  }

  // Each time it takes the first of `candidates` that needs the least padding.
  void take_all(FieldList candidates) {
    const auto padding = [this](std::size_t index) {
      return first_bit_after(used_, record_.fields[index]) - used_;
    };
    for (;;) {
      std::erase_if(candidates, [this](std::size_t index) {
        return is_taken_[index] || record_.fields[index].kind == Field::Kind::flexible;
      });
      if (candidates.empty()) return;
      take(*std::ranges::min_element(candidates, {}, padding));
    }
  }

  FieldList finish() && {
    for (const std::size_t index : all_fields_of(record_)) take(index);
    return std::move(order_);
  }

 private:
  const Record& record_;
  std::vector<bool> is_taken_;
  FieldList order_;
  u64 used_ = 0;
};

// Large fields go last, so that they do not come between the small ones.
FieldList widest_first(const Record& record, FieldList fields) {
  constexpr u64 most_bits_of_small = 8 * 32;
  std::ranges::stable_sort(fields, {}, [&](std::size_t index) {
    const Field& field = record.fields[index];
    return std::pair(field.bits > most_bits_of_small, ~field.alignment);
  });
  return fields;
}

std::vector<std::string> source_in_c(const Record& record) {
  std::vector<std::string> bases;
  std::vector<std::string> lines(1);
  std::string_view access = record.keyword == "class" ? "private" : "public";
  u64 alignment = 1;
  for (const Field& field : record.fields) {
    alignment = std::max(alignment, field.alignment);
    if (field.kind == Field::Kind::base)
      bases.push_back(fmt::format("{} {}", field.access, field.declaration));
    if (is_placed_by_compiler(field)) continue;
    if (!field.access.empty() && std::exchange(access, field.access) != field.access)
      lines.push_back(fmt::format(" {}:", access));
    lines.push_back(fmt::format("  {};", field.declaration));
  }
  std::string head(record.keyword);
  if (record.alignment > alignment) {
    head += record.language == Language::cpp
                ? fmt::format(" alignas({})", record.alignment)
                : fmt::format(" __attribute__((aligned({})))", record.alignment);
  }
  if (!record.is_typedef) (head += ' ') += record.own_name;
  if (!bases.empty()) head += fmt::format(" : {}", fmt::join(bases, ", "));
  lines[0] = fmt::format("{}{} {{", record.is_typedef ? "typedef " : "", head);
  lines.push_back(record.is_typedef ? fmt::format("}} {};", record.own_name) : "};");
  return lines;
}

// Rust and Go cannot align one field, so a gap that its type does not call for becomes a field.
std::vector<std::string> source_with_gaps(const Record& record) {
  const bool is_go = record.language == Language::go;
  std::vector<std::string> lines;
  const u64 natural =
      std::accumulate(record.fields.begin(), record.fields.end(), u64{1},
                      [](u64 most, const Field& field) { return std::max(most, field.alignment); });
  if (!is_go) {
    lines.push_back(record.alignment > natural
                        ? fmt::format("#[repr(C, align({}))]", record.alignment)
                        : "#[repr(C)]");
  }
  lines.push_back(is_go ? fmt::format("type {} struct {{", record.own_name)
                        : fmt::format("struct {} {{", record.own_name));
  u64 used = 0;
  const auto fill_up_to = [&](u64 start, u64 alignment) {
    if (round_up(used, alignment) >= start) return;
    lines.push_back(is_go ? fmt::format("    _ [{}]byte", start - used)
                          : fmt::format("    _gap{}: [u8; {}],", used, start - used));
  };
  for (const Field& field : record.fields) {
    fill_up_to(field.start(), field.alignment);
    lines.push_back(fmt::format("    {}{}", field.declaration, is_go ? "" : ","));
    used = field.end();
  }
  if (is_go) fill_up_to(record.size, natural);
  lines.emplace_back("}");
  return lines;
}

}  // namespace

Arrangement arrange(const Record& record, const FieldList& order) {
  Arrangement made{record, order};
  made.record.fields.clear();
  // A part of a record does not keep an alignment that was asked of the whole.
  if (order.size() != record.fields.size()) made.record.alignment = 1;
  u64 used = 0;
  for (const std::size_t index : order) {
    Field& field = made.record.fields.emplace_back(record.fields[index]);
    if (!is_placed_by_compiler(field)) field.first_bit = first_bit_after(used, field);
    used = std::max(used, field.first_bit + field.bits);
    made.record.alignment = std::max(made.record.alignment, field.alignment);
  }
  made.record.size = round_up(used, 8 * made.record.alignment) / 8;
  return made;
}

bool follows_usual_rules(const Record& record) {
  const Record made = arrange(record, all_fields_of(record)).record;
  return made.size == record.size &&
         std::ranges::equal(made.fields, record.fields, {}, &Field::first_bit, &Field::first_bit);
}

std::size_t count_leading_fields(const Record& record) {
  // C has no base classes, and casts an object to its first member instead.
  if (record.language == Language::c)
    return !record.fields.empty() && record.fields[0].is_record ? 1 : 0;
  const auto last =
      std::find_if(record.fields.rbegin(), record.fields.rend(), is_placed_by_compiler);
  return static_cast<std::size_t>(record.fields.rend() - last);
}

FieldList order_by_tiers(const Record& record, std::span<const FieldList> tiers) {
  const auto order_with_rest = [&](const FieldList& rest) {
    OrderMaker maker(record);
    for (std::size_t index = 0; index < count_leading_fields(record); ++index) maker.take(index);
    for (const FieldList& tier : tiers) maker.take_all(widest_first(record, tier));
    maker.take_all(rest);
    return std::move(maker).finish();
  };
  // The other fields keep their order where that costs no room.
  FieldList as_declared = order_with_rest(all_fields_of(record));
  FieldList by_width = order_with_rest(widest_first(record, all_fields_of(record)));
  const bool saves_room =
      arrange(record, by_width).record.size < arrange(record, as_declared).record.size;
  return saves_room ? std::move(by_width) : std::move(as_declared);
}

std::string aligned(std::string_view declaration, u64 alignment, Language language) {
  return fmt::format("{}({}) {}", language == Language::cpp ? "alignas" : "_Alignas", alignment,
                     declaration);
}

Arrangement pad_before(const Record& record, const FieldList& fields, u64 bytes) {
  Record padded = record;
  padded.alignment = std::max(record.alignment, bytes);
  for (const std::size_t index : fields) padded.fields[index].alignment = bytes;
  Arrangement made = arrange(padded, all_fields_of(record));
  const bool aligns_fields = record.language == Language::c || record.language == Language::cpp;
  for (const std::size_t index : fields) {
    Field& field = made.record.fields[index];
    if (aligns_fields) field.declaration = aligned(field.declaration, bytes, record.language);
    if (!aligns_fields) field.alignment = record.fields[index].alignment;
  }
  return made;
}

std::vector<std::string> source_of(const Record& record) {
  const bool is_like_c = record.language == Language::c || record.language == Language::cpp;
  return is_like_c ? source_in_c(record) : source_with_gaps(record);
}

}  // namespace addrtop::layout
