// The field names are those of the Arm Architecture Reference Manual's A64 encoding index.
#include <array>
#include <bit>
#include <cstring>

#include "decode/instruction.h"

namespace addrtop::decode {
namespace {

class Arm64Reader {
 public:
  Arm64Reader(u32 word, Instruction& result) : word_(word), result_(result) {}

  void read() {
    result_.length = sizeof word_;
    result_.is_padding = word_ == nop;
    result_.traps = bits(31, 21) == brk || bits(31, 16) == 0;
    result_.clobbered = 0;
    if (bit(27) && !bit(25)) {
      read_load_or_store();
    } else if (bits(28, 26) == 0b101) {
      read_branch_or_system();
    } else if (bits(28, 26) == 0b100 || bits(27, 25) == 0b101) {
      read_integer_operation();
    } else if (bits(27, 25) == 0b111) {
      read_vector_operation();
    } else if (bit(31) && (bits(28, 25) == 0b0010 || bits(30, 25) == 0b110000)) {
      // SVE and SME, whose offsets count in vectors of a length that we do not know.
      give_up(bits(31, 29) == 0b110 ? Form::gather : Form::unsupported);
    } else {
      result_.clobbered = all_registers;
    }
    // ldrsb x27, [xN]
    if ((word_ & 0xfffffc1fU) == 0x3980001b && result_.memory) result_.memory->may_test_nil = true;
    // ldr and ldur of a whole general register.
    if ((word_ & 0xfec00000U) == 0xf8400000 && result_.memory && !result_.memory->stores)
      result_.filling = Instruction::Filling::with_zeroes;
  }

 private:
  using Form = MemoryOperand::Form;
  enum class Op { load, store, update, prefetch };

  static constexpr u32 nop = 0xd503201f;
  static constexpr u32 chkfeat = 0xd503251f;
  static constexpr u32 brk = 0b11010100001;
  static constexpr u32 dc_zva = 0xd50b7420;
  static constexpr Register link_register = 30;
  static constexpr u32 zero_register = 31;  // as a base, this number is the stack pointer
  static constexpr u8 untagged_bits = 56;

  static Register unless_zero(u32 number) {
    return number < zero_register ? static_cast<Register>(number) : no_register;
  }

  [[nodiscard]] u32 bits(u32 high, u32 low) const {
    return word_ >> low & ((2U << (high - low)) - 1);
  }
  [[nodiscard]] bool bit(u32 place) const { return bits(place, place) != 0; }
  [[nodiscard]] u64 signed_bits(u32 high, u32 low) const {
    return static_cast<u64>(static_cast<std::int32_t>(word_ << (31 - high)) >> (31 - high + low));
  }
  [[nodiscard]] u32 rt() const { return bits(4, 0); }  // also Rd
  [[nodiscard]] Register rn() const { return static_cast<Register>(bits(9, 5)); }
  [[nodiscard]] u32 rt2() const { return bits(14, 10); }
  [[nodiscard]] u32 rm() const { return bits(20, 16); }  // also Rs
  [[nodiscard]] u32 size() const { return bits(31, 30); }
  [[nodiscard]] bool is_simd() const { return bit(26); }
  [[nodiscard]] Op op_by_bit_22() const { return bit(22) ? Op::load : Op::store; }

  // Rm as the `option` field extends it, for the options of 32 bits or more.
  [[nodiscard]] Term extended_rm(u32 shift) const {
    const Term::Part half = bit(15) ? Term::Part::signed_32 : Term::Part::unsigned_32;
    return {unless_zero(rm()), u64{1} << shift, bit(13) ? Term::Part::whole : half};
  }

  void give_up(Form form = Form::unsupported) {
    result_.memory = MemoryOperand{.form = form};
    result_.clobbered = all_registers;
  }

  // Returns the address, for the forms that have more than a base and a displacement.
  Sum& access(Op op, u32 width, u64 displacement = 0) {
    return result_.memory
        .emplace(MemoryOperand{.address = {{Term{rn()}}, displacement},
                               .address_bits = untagged_bits,
                               .width = width,
                               .loads = op == Op::load || op == Op::update,
                               .stores = op == Op::store || op == Op::update,
                               .prefetches = op == Op::prefetch})
        .address;
  }

  // `mode` is 1 for post-index and 3 for pre-index, which both write the sum back to the base.
  void indexed_access(Op op, u32 width, u64 offset, u32 mode) {
    access(op, width, mode == 1 ? 0 : offset);
    if (mode % 2 == 1) result_.step = {rn(), rn(), offset};
  }

  void loads_into(u32 first, u32 second = zero_register) {
    if (!is_simd() && result_.memory && result_.memory->loads)
      result_.destinations = {unless_zero(first), unless_zero(second)};
  }

  // For an instruction that only loads, or only stores.
  void transfers(u32 first, u32 second = zero_register) {
    loads_into(first, second);
    if (!result_.memory) return;
    if (!is_simd() && !result_.memory->loads && result_.memory->stores)
      result_.sources = {unless_zero(first), unless_zero(second)};
    const u32 each = result_.memory->width / (second == zero_register ? 1 : 2);
    result_.memory->is_real = is_simd() && (each == 4 || each == 8);
  }

  void read_load_or_store() {
    if (bits(29, 27) == 0b111) return read_single();
    if (bits(29, 27) == 0b101) return read_pair();
    if (bits(29, 27) == 0b011 && !bit(24)) return read_literal();
    if (bits(29, 24) == 0b001000) return read_exclusive();
    if (bits(29, 25) == 0b00110 && !bit(31)) return read_structures();
    if (bits(29, 24) != 0b011001 || bit(21) || bits(11, 10) != 0) return give_up();
    // ldapur and stlur
    access(bits(23, 22) == 0 ? Op::store : Op::load, 1U << size(), signed_bits(20, 12));
    loads_into(rt());
  }

  void read_single() {
    const u32 opc = bits(23, 22);
    const u32 scale = is_simd() ? size() | (opc & 2) << 1 : size();
    Op op = op_by_bit_22();
    if (!is_simd() && opc >= 2) op = size() == 3 ? Op::prefetch : Op::load;
    if (bit(24)) {
      access(op, 1U << scale, bits(21, 10) << scale);
    } else if (!bit(21)) {
      indexed_access(op, 1U << scale, signed_bits(20, 12), bits(11, 10));
    } else if (bits(11, 10) == 0b10) {
      access(op, 1U << scale).terms[1] = extended_rm(bit(12) ? scale : 0);
    } else if (bits(11, 10) == 0 && (!bit(15) || bits(13, 12) == 0)) {
      const bool is_ldapr = bits(15, 12) == 0b1100;
      access(is_ldapr ? Op::load : Op::update, 1U << size());
    } else {
      return give_up();
    }
    transfers(rt());
  }

  void read_pair() {
    const bool is_stgp = !is_simd() && size() == 1 && !bit(22);
    if (size() == 3 || is_stgp) return give_up();
    const u32 each = 4U << (is_simd() ? size() : size() / 2);
    indexed_access(op_by_bit_22(), 2 * each, signed_bits(21, 15) * each, bits(24, 23));
    transfers(rt(), rt2());
  }

  void read_literal() {
    const u32 width = 4U << (is_simd() ? size() : size() % 2);
    access(size() == 3 ? Op::prefetch : Op::load, width, signed_bits(23, 5) * 4).terms[0] = {
        instruction_start};
    loads_into(rt());
  }

  void read_exclusive() {
    const bool is_ordered = bit(23);
    const bool is_pair = !is_ordered && bit(21);
    const u32 width = is_pair ? 8U << size() % 2 : 1U << size();
    const bool is_cas = bit(21) && (is_ordered || !bit(31));
    access(is_cas ? Op::update : op_by_bit_22(), width);
    if (is_cas) {
      loads_into(rm(), is_pair ? rm() + 1 : zero_register);
    } else if (bit(22)) {
      loads_into(rt(), is_pair ? rt2() : zero_register);
    } else if (!is_ordered) {
      result_.clobbered = set_of(unless_zero(rm()));  // the store's status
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
    if (bit(23)) result_.step = {rn(), rn(), rm() == zero_register ? width : 0, unless_zero(rm())};
  }

  void read_integer_operation() {
    // ccmp and ccmn have flags in the place of Rd.
    if (bits(28, 21) == 0b11010010) return;
    const bool adds = bits(28, 24) == 0b10001 || bits(28, 21) == 0b01011001;
    const bool masks = bits(28, 23) == 0b100100;
    const bool may_write_sp = (adds && !bit(29)) || (masks && bits(30, 29) != 0b11);
    const Register rd = may_write_sp ? static_cast<Register>(rt()) : unless_zero(rt());
    if (rd != no_register) result_.result = read_sum();
    if (result_.result) {
      result_.destinations[0] = rd;
    } else {
      result_.clobbered = set_of(rd);
      if (rd != no_register) result_.derivation = read_derivation(rd);
    }
  }

  [[nodiscard]] std::optional<Derivation> read_derivation(Register to) const {
    using enum Derivation::Kind;
    const Term::Part part = bit(31) ? Term::Part::whole : Term::Part::unsigned_32;
    const Term first{unless_zero(rn()), 1, part};
    const Term second{unless_zero(rm()), 1, part};
    const u64 sign = bit(30) ? ~u64{0} : 1;
    if (bits(28, 23) == 0b100010)  // add and sub of a number
      return Derivation{sum, to, {{first}, sign * bits(21, 10) << (bit(22) ? 12 : 0)}};
    if (bits(28, 21) == 0b01011000)  // of a shifted register
      return Derivation{sum, to, {{first, Term{second.number, sign << bits(15, 10), part}}}};
    if (bits(28, 21) == 0b01011001)  // of an extended one
      return Derivation{sum,
                        to,
                        {{Term{rn(), 1, part},
                          Term{second.number, sign << bits(12, 10), Term::Part::unsigned_32}}}};
    if (bits(30, 21) == 0b0011010100) {  // csel and csinc
      if (!bit(10)) return Derivation{choice, to, {{first, second}}};
      if (first.number == no_register && second.number == no_register) return Derivation{truth, to};
    }
    if (bits(30, 24) == 0b0011011 && !bit(22))  // madd and msub, also of 32-bit factors
      return Derivation{product,
                        to,
                        {{first, Term{second.number, bit(15) ? ~u64{0} : 1, part}}},
                        unless_zero(rt2())};
    // ubfiz, sbfiz and a 32-bit lsl
    if (bits(28, 23) == 0b100110 && !bit(29) && bits(15, 10) < bits(21, 16)) {
      const u32 shift = ((bit(31) ? 64 : 32) - bits(21, 16)) % 64;
      return Derivation{sum, to, {{Term{first.number, u64{1} << shift, Term::Part::unsigned_32}}}};
    }
    // and with one run of bits, whose length and rotation are given
    const bool is_one_run = bit(22) == bit(31) && (bit(31) || !bit(15));
    if (bits(28, 23) == 0b100100 && bit(30) == bit(29) && is_one_run) {
      const u64 run = (u64{2} << bits(15, 10)) - 1;
      const auto turn = static_cast<int>(bits(21, 16));
      return Derivation{
          mask,
          to,
          {{first}, bit(31) ? std::rotr(run, turn) : std::rotr(static_cast<u32>(run), turn)}};
    }
    return {};
  }

  [[nodiscard]] std::optional<Sum> read_sum() const {
    using Part = Term::Part;
    if (bits(28, 24) == 0b10000) {  // adr and adrp
      const u64 distance = signed_bits(23, 5) << 2 | bits(30, 29);
      if (bit(31)) return Sum{{Term{instruction_start, 1, Part::page}}, distance << 12};
      return Sum{{Term{instruction_start}}, distance};
    }
    if ((word_ & 0x7fe0ffe0) == 0x2a0003e0)  // mov
      return Sum{{Term{unless_zero(rm()), 1, bit(31) ? Part::whole : Part::unsigned_32}}};
    if (bits(30, 23) == 0b10100101) return Sum{{}, u64{bits(20, 5)} << 16 * bits(22, 21)};  // movz
    if (!bit(31)) return {};
    if (bits(28, 23) == 0b100010) {  // add and sub of a number
      const u64 number = u64{bits(21, 10)} << (bit(22) ? 12 : 0);
      return Sum{{Term{rn()}}, bit(30) ? -number : number};
    }
    const Register first = unless_zero(rn());
    if (bits(30, 10) == 0b001001101000000011111)  // sxtw
      return Sum{{Term{first, 1, Part::signed_32}}};
    if (bits(30, 22) == 0b101001101 && bits(21, 16) == bits(15, 10) + 1)  // lsl
      return Sum{{Term{first, u64{1} << (63 - bits(15, 10))}}};
    if (bit(30) || bits(28, 22) != 0b0101100) return {};
    // add of a shifted or an extended register
    if (!bit(21)) return Sum{{Term{first}, Term{unless_zero(rm()), u64{1} << bits(15, 10)}}};
    return bit(14) ? std::optional(Sum{{Term{rn()}, extended_rm(bits(12, 10))}}) : std::nullopt;
  }

  // Only the conversions, and the copies of an element, can reach a general register.
  void read_vector_operation() {
    const bool converts = !bit(30) && bits(28, 24) == 0b11110 && (!bit(21) || bits(15, 10) == 0);
    const bool is_from_integer = bits(18, 17) == 0b01 || bits(18, 16) == 0b111;
    const bool copies = bits(29, 21) == 0b001110000 && bits(15, 13) == 1 && bit(10);
    if ((converts && !is_from_integer) || copies) result_.clobbered = set_of(unless_zero(rt()));
  }

  void go(Flow flow, u64 words = 0) {
    result_.flow = flow;
    result_.target = static_cast<std::int64_t>(words * 4);
    if (flow == Flow::call) result_.clobbered = set_of(link_register);
  }

  // msr to daifclr, daif or icc_pmr_el1.
  [[nodiscard]] bool writes_interrupt_mask() const {
    return (word_ & 0xfffff0ffU) == 0xd50340ff || word_ - rt() == 0xd51b4220 ||
           word_ - rt() == 0xd5184600;
  }

  void read_branch_or_system() {
    if (bits(30, 26) == 0b00101) return go(bit(31) ? Flow::call : Flow::jump, signed_bits(25, 0));
    if (bits(31, 24) == 0b01010100 || bits(30, 25) == 0b011010)
      return go(Flow::branch, signed_bits(23, 5));
    if (bits(30, 25) == 0b011011) return go(Flow::branch, signed_bits(18, 5));
    if (bits(31, 25) == 0b1101011) {
      if (bits(23, 21) == 0) return go(Flow::computed_jump);
      if (bits(23, 21) == 1) {
        result_.callee = rn();
        return go(Flow::call);
      }
      return go(bits(24, 21) == 2 && !bit(11) ? Flow::ret : Flow::stop);
    }
    if (word_ - rt() == dc_zva && rt() != zero_register) {
      access(Op::store, 0).terms[0] = {unless_zero(rt())};
    } else if (bits(31, 12) == nop >> 12) {
      // A hint may sign or check the pointer in x17 or x30.
      if (word_ != nop) result_.clobbered = set_of(17) | set_of(link_register);
      if (word_ == chkfeat) result_.clobbered = set_of(16);
    } else if (bits(31, 22) == 0b1101010100) {  // barriers, and moves of system registers
      if (bit(21)) result_.clobbered = set_of(unless_zero(rt()));
      if (writes_interrupt_mask()) result_.unmasks = Instruction::Unmasks::at_once;
    } else {
      result_.clobbered = all_registers;
    }
  }

  u32 word_;
  Instruction& result_;
};

}  // namespace

std::optional<Instruction> decode_arm64(Code code) {
  std::optional<Instruction> result;
  if (u32 word = 0; code.size() >= sizeof word) {
    std::memcpy(&word, code.data(), sizeof word);
    Arm64Reader(word, result.emplace()).read();
  }
  return result;
}

}  // namespace addrtop::decode
