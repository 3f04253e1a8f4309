#include "binary/line_table.h"

#include "binary/dwarf_entries.h"
#include "binary/line_header.h"

namespace addrtop {

namespace {

u64 signed_varint(ByteReader& in) {
  const std::size_t before = in.rest().size();
  const u64 value = in.varint();
  const u64 sign = u64{1} << std::min<u64>(7 * (before - in.rest().size()) - 1, 63);
  return (value ^ sign) - sign;
}

}  // namespace

// The state machine of the DWARF standard's section 6.2, as far as files and lines go.
class LineTable::Program {
 public:
  Program(LineTable& table, const LineHeader& header)
      : table_(table), header_(header), code_(header.program) {}

  void run() {
    while (!code_.empty() && header_.line_range != 0) {
      const u64 opcode = code_.read<u8>();
      if (opcode == 0) {
        run_extended(ByteReader(code_.sized()));
      } else if (opcode < header_.first_special) {
        run_standard(opcode);
      } else {
        row_.address += (opcode - header_.first_special) / header_.line_range * header_.step;
        row_.line.number += header_.line_base +
                            static_cast<u32>((opcode - header_.first_special) % header_.line_range);
        add_row();
      }
    }
  }

 private:
  // Of several rows at one address, the last is that of the instruction.
  void add_row() {
    std::vector<Row>& rows = table_.rows_;
    if (rows.size() > first_row_ && rows.back().address == row_.address) rows.pop_back();
    rows.push_back(row_);
  }

  void run_extended(ByteReader operation) {
    const u64 opcode = operation.read<u8>();
    if (opcode == DW_LNE_set_address) {
      row_.address =
          operation.rest().size() == sizeof(u32) ? operation.read<u32>() : operation.read<u64>();
      is_discarded_ = is_discarded_ || row_.address <= 1;
    }
    if (opcode != DW_LNE_end_sequence) return;
    std::vector<Row>& rows = table_.rows_;
    if (is_discarded_) rows.resize(first_row_);
    if (rows.size() > first_row_)
      table_.sequences_.add(rows[first_row_].address, row_.address, {first_row_, rows.size()});
    first_row_ = rows.size();
    row_ = initial_row;
    is_discarded_ = false;
  }

  void run_standard(u64 opcode) {
    constexpr u64 last_opcode = 255;
    switch (opcode) {
      case DW_LNS_copy: return add_row();
      case DW_LNS_advance_pc: row_.address += code_.varint() * header_.step; return;
      case DW_LNS_advance_line: row_.line.number += static_cast<u32>(signed_varint(code_)); return;
      case DW_LNS_set_file: row_.line.file = static_cast<u32>(code_.varint()); return;
      case DW_LNS_const_add_pc:
        row_.address += (last_opcode - header_.first_special) / header_.line_range * header_.step;
        return;
      case DW_LNS_fixed_advance_pc: row_.address += code_.read<u16>(); return;
      default:
        for (auto left = std::to_integer<u32>(header_.operand_counts[opcode - 1]); left != 0;
             --left)
          code_.varint();
    }
  }

  static constexpr Row initial_row{0, {1, 1}};

  LineTable& table_;
  const LineHeader& header_;
  ByteReader code_;
  Row row_ = initial_row;
  std::size_t first_row_ = 0;  // of the present sequence
  bool is_discarded_ = false;
};

LineTable::LineTable(Dwarf_Die unit) {
  try {
    Program(*this, LineHeader(unit)).run();
  } catch (const Malformed&) {
    // The sequences that were complete by then are sound.
    rows_.resize(sequences_.all().empty() ? 0 : sequences_.all().back().value.second);
  }
  rows_.shrink_to_fit();
  sequences_.sort();
}

std::optional<LineTable::Line> LineTable::at(u64 address) {
  const auto* sequence = sequences_.find(address);
  if (sequence == nullptr) return {};
  const auto rows = std::span(rows_).first(sequence->value.second).subspan(sequence->value.first);
  const auto after = std::ranges::upper_bound(rows, address, {}, &Row::address);
  return after != rows.begin() ? std::optional(std::prev(after)->line) : std::nullopt;
}

}  // namespace addrtop
