#include "analysis/field_value.h"

#include <array>
#include <bit>
#include <charconv>

#include "binary/mapped_file.h"
#include "model/text.h"

namespace addrtop {
namespace {

void append_number(std::string& out, u64 number, int base) {
  std::array<char, 20> digits{};
  out.append(digits.data(), std::to_chars(digits.begin(), digits.end(), number, base).ptr);
}

}  // namespace

bool has_named_object(const Sample& sample, const ProcessTable& processes) {
  const auto object = processes.name(Field::object, sample);
  const auto mapping = processes.name(Field::mapping, sample);
  if (!object || object == mapping) return false;
  const std::string_view name = processes.names().text(*object);
  return !mapping ||
         (name != "[shared]" && name != file_name_of(plain_path(processes.names().text(*mapping))));
}

Cell cell_of(Field field, std::optional<u64> value, const NamePool& names, const RunInfo& info) {
  if (!value) return {};
  if (field == Field::event)
    return *value < info.events.size() ? text_cell(info.events[*value]) : Cell{};
  if (field == Field::op && *value == (AT_OP_LOAD | AT_OP_STORE)) return text_cell("load+store");
  switch (info_of(field).shape) {
    case Shape::address:
    case Shape::hex: return {Cell::Kind::hex, *value};
    case Shape::name: return {Cell::Kind::text, 0, names.text(*value)};
    case Shape::word: return text_cell(word_for(info_of(field).words, *value));
    case Shape::boolean: return {Cell::Kind::boolean, *value};
    default: return {Cell::Kind::number, *value};
  }
}

void append_cell(std::string& out, const Cell& cell) {
  switch (cell.kind) {
    case Cell::Kind::absent: out += '-'; break;
    case Cell::Kind::number: append_number(out, cell.number, 10); break;
    case Cell::Kind::boolean: out += cell.number != 0 ? "true" : "false"; break;
    case Cell::Kind::hex: append_number(out += "0x", cell.number, 16); break;
    case Cell::Kind::decimal: out += cell.text; break;
    case Cell::Kind::text: append_printable(out, cell.text); break;
  }
}

Fields implied_keys(const Fields& keys) {
  Fields implied;
  if (std::ranges::any_of(keys, is_address) && !contains(keys, Field::pid))
    implied.push_back(Field::pid);
  if (contains(keys, Field::thread) && !contains(keys, Field::tid)) implied.push_back(Field::tid);
  return implied;
}

void write_keys(std::span<const Field> columns, SampleBatch samples, const FieldContext& context,
                std::span<u64> keys, u64 tag) {
  if (samples.empty()) return;
  const std::size_t width = columns.size() + 1;
  for (std::size_t i = 0; i < samples.size(); ++i) keys[i * width + columns.size()] = tag;
  for (std::size_t column = 0; column < columns.size(); ++column) {
    u64* const values = &keys[column];
    u64* const masks = &keys[columns.size()];
    const u64 absent = u64{1} << column;
    const auto flagged = [=](auto member, at_sample_flag flag, u64 mask) {
      for (std::size_t i = 0; i < samples.size(); ++i) {
        const bool is_present = has(*samples[i], flag);
        values[i * width] = is_present ? samples[i]->*member & mask : 0;
        if (!is_present) masks[i * width] |= absent;
      }
    };
    // The keys of large reports do without a call for each sample.
    const Field field = columns[column];
    const u64 granule = is_address(field) ? context.sizes.granule(field) : 0;
    if (field == Field::pid) {
      flagged(&Sample::pid, AT_HAS_PID, ~u64{0});
    } else if (std::has_single_bit(granule)) {
      flagged(&Sample::addr, AT_HAS_ADDR, -granule);
    } else {
      const auto read = info_of(field).value;
      for (std::size_t i = 0; i < samples.size(); ++i) {
        const std::optional<u64> value = read(*samples[i], context);
        values[i * width] = value.value_or(0);
        if (!value) masks[i * width] |= absent;
      }
    }
  }
}

}  // namespace addrtop
