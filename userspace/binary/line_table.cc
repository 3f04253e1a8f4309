#include "binary/line_table.h"

#include "binary/dwarf_entries.h"
#include "binary/elf_file.h"
#include "formats/bytes.h"

namespace addrtop {

namespace {

u64 signed_varint(ByteReader& in) {
  const std::size_t before = in.rest().size();
  const u64 value = in.varint();
  const u64 sign = u64{1} << std::min<u64>(7 * (before - in.rest().size()) - 1, 63);
  return (value ^ sign) - sign;
}

// libdw has unpacked the section by now.
Bytes program_of(Dwarf_Die unit) {
  Elf* elf = dwarf_getelf(dwarf_cu_getdwarf(unit.cu));
  Elf_Scn* section = section_of(elf, ".debug_line");
  const Elf_Data* data =
      elf_getdata(section != nullptr ? section : section_of(elf, ".zdebug_line"), nullptr);
  const auto offset = dwarf::number(unit, DW_AT_stmt_list);
  if (data == nullptr || data->d_buf == nullptr || !offset || *offset >= data->d_size) return {};
  return std::span(static_cast<const std::byte*>(data->d_buf), data->d_size).subspan(*offset);
}

}  // namespace

// The state machine of the DWARF standard's section 6.2, as far as files and lines go.
class LineTable::Program {
 public:
  Program(LineTable& table, ByteReader bytes) : table_(table) {
    constexpr u64 mark_of_64_bits = 0xffffffff;
    u64 length = bytes.read<u32>();
    const bool is_wide = length == mark_of_64_bits;
    if (is_wide) length = bytes.read<u64>();
    code_ = ByteReader(bytes.take(length));
    const u64 version = code_.read<u16>();
    if (version >= 5) code_.take(2);  // the sizes of an address and a segment
    ByteReader header(code_.take(is_wide ? code_.read<u64>() : code_.read<u32>()));
    step_ = header.read<u8>();
    header.take(version >= 4 ? 2 : 1);  // operations in an instruction, and is_stmt
    line_base_ = (u32{header.read<u8>()} ^ 0x80) - 0x80;  // a signed byte
    line_range_ = header.read<u8>();
    first_special_ = header.read<u8>();
    operand_counts_ = header.take(first_special_ - 1);
  }

  void run() {
    while (!code_.empty() && line_range_ != 0) {
      const u64 opcode = code_.read<u8>();
      if (opcode == 0) {
        run_extended(ByteReader(code_.sized()));
      } else if (opcode < first_special_) {
        run_standard(opcode);
      } else {
        row_.address += (opcode - first_special_) / line_range_ * step_;
        row_.line.number += line_base_ + static_cast<u32>((opcode - first_special_) % line_range_);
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
      case DW_LNS_advance_pc: row_.address += code_.varint() * step_; return;
      case DW_LNS_advance_line: row_.line.number += static_cast<u32>(signed_varint(code_)); return;
      case DW_LNS_set_file: row_.line.file = static_cast<u32>(code_.varint()); return;
      case DW_LNS_const_add_pc:
        row_.address += (last_opcode - first_special_) / line_range_ * step_;
        return;
      case DW_LNS_fixed_advance_pc: row_.address += code_.read<u16>(); return;
      default:
        for (auto left = std::to_integer<u32>(operand_counts_[opcode - 1]); left != 0; --left)
          code_.varint();
    }
  }

  static constexpr Row initial_row{0, {1, 1}};

  LineTable& table_;
  ByteReader code_{{}};
  u64 step_ = 0;
  u32 line_base_ = 0;
  u64 line_range_ = 0;
  u64 first_special_ = 0;
  Bytes operand_counts_;
  Row row_ = initial_row;
  std::size_t first_row_ = 0;  // of the present sequence
  bool is_discarded_ = false;
};

LineTable::LineTable(Dwarf_Die unit) {
  try {
    Program(*this, ByteReader(program_of(unit))).run();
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
