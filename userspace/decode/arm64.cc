// The field names are those of the Arm Architecture Reference Manual's A64 encoding index.
#include <array>
#include <cstring>

#include "decode/instruction.h"

namespace addrtop::decode {
namespace {

class Arm64Reader {
 public:
  explicit Arm64Reader(u32 word) : word_(word) {}

  Instruction read() {
    result_.length = sizeof word_;
    result_.is_padding = word_ == nop;
    if (bit(27) && !bit(25)) {
      read_load_or_store();
    } else if (bits(28, 26) == 0b101) {
      read_branch_or_system();
    } else if (bit(31) && (bits(28, 25) == 0b0010 || bits(30, 25) == 0b110000)) {
      // SVE and SME, whose offsets count in vectors of a length that we do not know.
      give_up(bits(31, 29) == 0b110 ? AT_GATHER : AT_UNSUPPORTED_FORM);
    }
    return result_;
  }

 private:
  static constexpr u32 nop = 0xd503201f;
  static constexpr u32 dc_zva = 0xd50b7420;
  static constexpr u32 zero_register = 31;  // as a base, this number is the stack pointer
  static constexpr u8 tag_bits = 8;
  static constexpr u8 load_and_store = AT_OP_LOAD | AT_OP_STORE;

  [[nodiscard]] u32 bits(u32 high, u32 low) const {
    return word_ >> low & ((2U << (high - low)) - 1);
  }
  [[nodiscard]] bool bit(u32 place) const { return bits(place, place) != 0; }
  [[nodiscard]] std::int64_t signed_bits(u32 high, u32 low) const {
    return static_cast<std::int32_t>(word_ << (31 - high)) >> (31 - high + low);
  }
  [[nodiscard]] u32 rt() const { return bits(4, 0); }
  [[nodiscard]] u32 rt2() const { return bits(14, 10); }
  [[nodiscard]] u32 rm() const { return bits(20, 16); }  // also Rs
  [[nodiscard]] u32 size() const { return bits(31, 30); }
  [[nodiscard]] bool is_simd() const { return bit(26); }
  [[nodiscard]] u8 op_by_bit_22() const { return bit(22) ? AT_OP_LOAD : AT_OP_STORE; }

  void give_up(at_recovery reason) { result_.access = way_without_address(reason); }

  void access(u8 op, u32 width, std::int64_t displacement = 0) {
    at_way& way = result_.access;
    way.base = static_cast<u8>(bits(9, 5));
    way.displacement = displacement;
    way.dropped_bits = tag_bits;
    way.op = op;
    way.access = at_access(AT_RECOVERED, op == AT_OP_PREFETCH ? 0 : width);
  }

  void writes(u32 number) {
    at_way& way = result_.access;
    if (number != zero_register && (number == way.base || number == way.index))
      way.access = at_with_recovery(way.access, AT_REGISTER_OVERWRITTEN);
  }

  void loads_into(u32 number) {
    if (!is_simd() && (result_.access.op & AT_OP_LOAD) != 0) writes(number);
  }

  void read_load_or_store() {
    if (bits(29, 27) == 0b111) return read_single();
    if (bits(29, 27) == 0b101) return read_pair();
    if (bits(29, 27) == 0b011 && !bit(24)) return read_literal();
    if (bits(29, 24) == 0b001000) return read_exclusive();
    if (bits(29, 25) == 0b00110 && !bit(31)) return read_structures();
    if (bits(29, 24) != 0b011001 || bit(21) || bits(11, 10) != 0)
      return give_up(AT_UNSUPPORTED_FORM);
    // ldapur and stlur
    access(bits(23, 22) == 0 ? AT_OP_STORE : AT_OP_LOAD, 1U << size(), signed_bits(20, 12));
    loads_into(rt());
  }

  void read_single() {
    const u32 opc = bits(23, 22);
    const u32 scale = is_simd() ? size() | (opc & 2) << 1 : size();
    u8 op = op_by_bit_22();
    if (!is_simd() && opc >= 2) op = size() == 3 ? AT_OP_PREFETCH : AT_OP_LOAD;
    if (bit(24)) {
      access(op, 1U << scale, bits(21, 10) << scale);
    } else if (!bit(21)) {
      // After a write-back, the base is the address itself (pre-index) or beyond it (post-index).
      const std::int64_t offset = signed_bits(20, 12);
      const std::array<std::int64_t, 4> displacements{offset, -offset, offset, 0};
      access(op, 1U << scale, displacements.at(bits(11, 10)));
    } else if (bits(11, 10) == 0b10) {
      access(op, 1U << scale);
      read_index(scale);
    } else if (bits(11, 10) == 0 && (!bit(15) || bits(13, 12) == 0)) {
      const bool is_ldapr = bits(15, 12) == 0b1100;
      access(is_ldapr ? u8{AT_OP_LOAD} : load_and_store, 1U << size());
    } else {
      return give_up(AT_UNSUPPORTED_FORM);
    }
    loads_into(rt());
  }

  void read_index(u32 scale) {
    at_way& way = result_.access;
    if (rm() != zero_register) way.index = static_cast<u8>(rm());
    if (!bit(13)) way.index_form = bit(15) ? AT_INDEX_SIGNED_32 : AT_INDEX_UNSIGNED_32;
    if (bit(12)) way.shift = static_cast<u8>(scale);
  }

  void read_pair() {
    const bool is_stgp = !is_simd() && size() == 1 && !bit(22);
    if (size() == 3 || is_stgp) return give_up(AT_UNSUPPORTED_FORM);
    const u32 each = 4U << (is_simd() ? size() : size() / 2);
    const std::int64_t offset = signed_bits(21, 15) * each;
    const std::array<std::int64_t, 4> displacements{offset, -offset, offset, 0};
    access(op_by_bit_22(), 2 * each, displacements.at(bits(24, 23)));
    loads_into(rt());
    loads_into(rt2());
  }

  void read_literal() {
    const u32 width = 4U << (is_simd() ? size() : size() % 2);
    access(size() == 3 ? AT_OP_PREFETCH : AT_OP_LOAD, width, signed_bits(23, 5) * 4);
    result_.access.base = AT_REGISTER_IP;
  }

  void read_exclusive() {
    const bool is_ordered = bit(23);
    const bool is_pair = !is_ordered && bit(21);
    const u32 width = is_pair ? 8U << size() % 2 : 1U << size();
    const bool is_cas = bit(21) && (is_ordered || !bit(31));
    access(is_cas ? load_and_store : op_by_bit_22(), width);
    if (is_cas) {
      writes(rm());
      if (is_pair) writes(rm() + 1);
    } else if (bit(22)) {
      writes(rt());
      if (is_pair) writes(rt2());
    } else if (!is_ordered) {
      writes(rm());  // the store's status
    }
  }

  // ld1 to ld4, and st1 to st4
  void read_structures() {
    u32 width = 0;
    if (bit(24)) {
      const u32 elements = (bits(13, 13) << 1 | bits(21, 21)) + 1;
      const u32 scale = bits(15, 14);
      width = elements << (scale == 3 ? bits(11, 10) : scale + (scale == 2 ? bits(10, 10) : 0));
    } else {
      constexpr std::array<u32, 16> registers{4, 0, 4, 0, 3, 0, 3, 1, 2, 0, 2};
      width = registers.at(bits(15, 12)) * (bit(30) ? 16 : 8);
    }
    access(op_by_bit_22(), width);
    if (!bit(23)) return;
    at_way& way = result_.access;
    if (rm() == zero_register) {
      way.displacement = -std::int64_t{width};
      return;
    }
    // A base that was added to itself has lost what was added.
    writes(rm());
    way.index = static_cast<u8>(rm());
    way.index_form = AT_INDEX_NEGATED;
  }

  void go(Flow flow, std::int64_t words = 0) {
    result_.flow = flow;
    result_.target = words * 4;
  }

  void read_branch_or_system() {
    if (bits(30, 26) == 0b00101) return go(bit(31) ? Flow::call : Flow::jump, signed_bits(25, 0));
    if (bits(31, 24) == 0b01010100 || bits(30, 25) == 0b011010)
      return go(Flow::branch, signed_bits(23, 5));
    if (bits(30, 25) == 0b011011) return go(Flow::branch, signed_bits(18, 5));
    if (bits(31, 25) == 0b1101011) {
      if (bits(23, 21) == 0) return go(Flow::computed_jump);
      return go(bits(23, 21) == 1 ? Flow::call : Flow::stop);
    }
    if (word_ - rt() == dc_zva && rt() != zero_register) {
      access(AT_OP_STORE, 0);
      result_.access.base = static_cast<u8>(rt());
    }
  }

  u32 word_;
  Instruction result_;
};

}  // namespace

std::optional<Instruction> decode_arm64(Code code) {
  u32 word = 0;
  if (code.size() < sizeof word) return {};
  std::memcpy(&word, code.data(), sizeof word);
  return Arm64Reader(word).read();
}

}  // namespace addrtop::decode
