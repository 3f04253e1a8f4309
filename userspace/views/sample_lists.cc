#include "model/branch.h"
#include "views/row_members.h"
#include "views/trace_view.h"

namespace addrtop {
namespace {

// As perf numbers them. Short enough for a string's own buffer.
std::string register_name(unsigned number, std::string_view arch) {
  constexpr std::array x86{"ax", "bx",    "cx", "dx", "si", "di", "bp", "sp",
                           "ip", "flags", "cs", "ss", "ds", "es", "fs", "gs"};
  constexpr std::array arm64{"lr", "sp", "pc"};
  if (arch == "x86_64" || arch == "i686") {
    if (number < x86.size()) return x86.at(number);
    if (number < 24) return fmt::format("r{}", number - 8);
  } else if (arch == "aarch64" && number < 30 + arm64.size()) {
    return number < 30 ? fmt::format("x{}", number) : arm64.at(number - 30);
  }
  return fmt::format("reg{}", number);
}

template <typename Visit>
void for_each_register(const Sample& sample, std::string_view arch, Visit visit) {
  const auto block = extra_block(sample, AT_EXTRA_REGISTERS);
  u64 mask = block.empty() ? 0 : block[0];
  for (std::size_t next = 1; mask != 0 && next < block.size(); mask &= mask - 1) {
    visit(register_name(static_cast<unsigned>(std::countr_zero(mask)), arch), block[next++]);
  }
}

// With `processes`, frames have their names.
template <typename Visit>
void for_each_frame(const Sample& sample, const ProcessTable* processes, Visit visit) {
  Sample place = sample;
  place.flags |= AT_HAS_IP;
  for (const at_extra_kind side : {AT_EXTRA_KERNEL_CHAIN, AT_EXTRA_USER_CHAIN}) {
    u64 back = 0;  // from a return address into its call
    for (const u64 frame : extra_block(sample, side)) {
      place.ip = frame - std::exchange(back, 1);
      const bool is_on_its_side = is_kernel_address(place.ip) == (side == AT_EXTRA_KERNEL_CHAIN);
      const auto name = processes != nullptr && is_on_its_side
                            ? processes->name(Field::function, place)
                            : std::nullopt;
      visit(name ? text_cell(processes->names().text(*name)) : hex_cell(frame));
    }
  }
  if (has(sample, AT_CHAIN_BROKEN)) visit(text_cell("[broken]"));
  if (has(sample, AT_CHAIN_CUT)) visit(text_cell("..."));
}

bool has_list(Field field, const Sample& sample) {
  const auto has_block = [&sample](at_extra_kind kind) {
    return !extra_block(sample, kind).empty();
  };
  if (field == Field::callchain)
    return has(sample, AT_CHAIN_BROKEN) || has_block(AT_EXTRA_KERNEL_CHAIN) ||
           has_block(AT_EXTRA_USER_CHAIN);
  return has_block(field == Field::branches ? AT_EXTRA_BRANCHES : AT_EXTRA_REGISTERS);
}

Cell end_cell_of(const Branch& branch, u64 end) {
  return branch.known(end) ? hex_cell(end) : Cell{};
}

void add_branch(JsonWriter& json, const Branch& branch, const Sample& sample,
                const ProcessTable* processes) {
  json.open({}, '{');
  json.add("from", end_cell_of(branch, branch.from));
  json.add("to", end_cell_of(branch, branch.to));
  json.add("mispredicted", branch.mispredicted
                               ? Cell{Cell::Kind::boolean, *branch.mispredicted ? 1U : 0U}
                               : Cell{});
  json.add_number("cycles", branch.cycles);
  if (processes != nullptr) {
    const auto [from, to] = name_ends(branch, sample, *processes);
    add_branch_names(json, from, to);
  }
  json.close('}');
}

void append_branch(std::string& out, const Branch& branch) {
  char prediction = '-';
  if (branch.mispredicted) prediction = *branch.mispredicted ? 'M' : 'P';
  for (const u64 end : {branch.from, branch.to}) {
    // A dash would make a spreadsheet take the cell for a formula.
    append_cell(out, branch.known(end) ? hex_cell(end) : text_cell("?"));
    out += '/';
  }
  (out += prediction) += '/';
  append_cell(out, number_cell(branch.cycles));
}

}  // namespace

void add_list(JsonWriter& json, Field field, const Sample& sample, std::string_view arch,
              const ProcessTable* processes) {
  if (!has_list(field, sample)) return json.add(name_of(field), {});
  if (field == Field::registers) {
    json.open(name_of(field), '{');
    for_each_register(sample, arch, [&json](std::string_view name, u64 value) {
      json.add(name, hex_cell(value));
    });
    return json.close('}');
  }
  json.open(name_of(field), '[');
  if (field == Field::branches) {
    for_each_branch(sample,
                    [&](const Branch& branch) { add_branch(json, branch, sample, processes); });
  } else {
    for_each_frame(sample, nullptr, [&json](const Cell& frame) { json.add({}, frame); });
  }
  json.close(']');
}

void append_list(std::string& out, Field field, const Sample& sample, std::string_view arch) {
  const auto next_item = [&out, start = out.size()]() -> std::string& {
    return out.size() == start ? out : out += ' ';
  };
  if (field == Field::registers) {
    for_each_register(sample, arch, [&](std::string_view name, u64 value) {
      fmt::format_to(std::back_inserter(next_item()), "{}={:#x}", name, value);
    });
  } else if (field == Field::branches) {
    for_each_branch(sample, [&](const Branch& branch) { append_branch(next_item(), branch); });
  } else {
    for_each_frame(sample, nullptr, [&](const Cell& frame) { append_cell(next_item(), frame); });
  }
}

void append_named_chain(std::string& out, const Sample& sample, const ProcessTable& processes) {
  for_each_frame(sample, &processes, [&out, start = out.size()](const Cell& frame) {
    if (out.size() != start) out += " < ";
    append_cell(out, frame);
  });
}

}  // namespace addrtop
