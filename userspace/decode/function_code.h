#pragma once

#include <functional>
#include <map>
#include <vector>

#include "binary/binary.h"
#include "decode/instruction.h"

namespace addrtop::decode {

// Nothing for a machine that we cannot decode.
std::optional<Isa> isa_of(const GElf_Ehdr& header);

// The instruction with which `code` starts. What is data becomes one that leads nowhere, and is as
// short as an instruction can be.
Instruction instruction_or_data(Isa isa, Code code);

// One function, decoded forward from its start and cut into basic blocks. Addresses are the file's
// own. Instructions and blocks go by their indexes, which are in the order of their addresses.
class FunctionCode {
 public:
  // Instructions that run one after the other. A call does not end a block.
  struct Block {
    u32 first;
    u32 last;
  };
  // A way from the end of one block to the start of another.
  struct Edge {
    u32 from;  // may be `elsewhere`
    u32 to;
    bool is_jump;  // if not, control falls through
  };
  // A jump to other code, such as the part that the compiler has moved away as cold.
  struct Exit {
    u64 target;
    bool is_conditional;
  };

  static constexpr u32 elsewhere = ~u32{0};

  // A `rough` stretch need not start or end with a function, and may have data in between.
  enum class Extent : u8 { exact, rough };

  FunctionCode(Isa isa, u64 start, std::vector<u8> bytes, Extent extent = Extent::exact);

  [[nodiscard]] Isa isa() const { return isa_; }
  [[nodiscard]] bool is_rough() const { return extent_ == Extent::rough; }
  [[nodiscard]] u64 start() const { return start_; }
  [[nodiscard]] Code bytes() const { return bytes_; }
  [[nodiscard]] bool contains(u64 address) const { return address - start_ < bytes_.size(); }
  [[nodiscard]] std::size_t memory_used() const;

  [[nodiscard]] u32 size() const { return static_cast<u32>(outlines_.size()); }
  // How many instructions start before `address`.
  [[nodiscard]] u32 count_before(u64 address) const;
  // The index of the instruction that starts at `address`.
  [[nodiscard]] std::optional<u32> index_at(u64 address) const;
  [[nodiscard]] u32 offset_of(u32 index) const { return outlines_[index].offset; }
  [[nodiscard]] Flow flow_of(u32 index) const { return outlines_[index].flow; }
  // Decodes the instruction anew, since to keep them all would take too much memory.
  [[nodiscard]] Instruction instruction(u32 index) const;

  [[nodiscard]] std::span<const Block> blocks() const { return blocks_; }
  [[nodiscard]] u32 block_of(u32 index) const;
  // The edges into a block: first the fall-through, then the jumps.
  [[nodiscard]] std::span<const Edge> predecessors(u32 block) const;
  [[nodiscard]] std::span<const Edge> successors(u32 block) const;
  // Whether there may be jumps without an edge, as through a table.
  [[nodiscard]] bool has_hidden_jumps() const { return has_hidden_jumps_; }
  void expect_hidden_jumps() { has_hidden_jumps_ = true; }

  [[nodiscard]] std::vector<Exit> exits() const;
  // Adds an edge for each jump from `other` into this function. That renumbers the blocks.
  void add_entries_from(const FunctionCode& other);

 private:
  struct Outline {
    u32 offset;
    Flow flow;
    bool is_padding;
  };
  struct Jump {
    u64 target;
    u32 source;  // an instruction, or `elsewhere`
  };

  [[nodiscard]] std::optional<Instruction> decode_at(u32 offset) const;
  [[nodiscard]] std::optional<InstructionOutline> outline_at(u32 offset) const;
  void find_blocks();

  Isa isa_;
  Extent extent_;
  u64 start_;
  std::vector<u8> bytes_;
  std::vector<Outline> outlines_;
  std::vector<Jump> jumps_;
  std::vector<Block> blocks_;
  std::vector<Edge> edges_by_source_;
  std::vector<Edge> edges_by_target_;
  bool has_hidden_jumps_ = false;
};

// Where code comes from. `read` gives fewer bytes than were asked for if there are no more.
struct CodeReader {
  std::function<std::optional<Bounds>(u64 address)> function_at;
  std::function<std::vector<u8>(u64 address, u64 size)> read;
};

// The functions of one binary, each decoded when first asked for, and kept within a budget.
class DecodedFunctions {
 public:
  explicit DecodedFunctions(Binary& binary);
  DecodedFunctions(std::optional<Isa> isa, CodeReader reader, std::size_t budget);

  [[nodiscard]] std::size_t memory_used() const { return memory_used_; }

  // Null where no function is known, or the machine is one that we cannot decode. Valid until the
  // next call.
  const FunctionCode* function_at(u64 address);
  // For code that has changed.
  void forget();

 private:
  [[nodiscard]] std::optional<FunctionCode> read_function(Bounds bounds) const;
  void add_entries_from_other_parts(FunctionCode& function);

  std::optional<Isa> isa_;
  CodeReader reader_;
  std::size_t budget_;
  // By start and size, since .eh_frame and a symbol may disagree on the size.
  std::map<std::pair<u64, u64>, std::optional<FunctionCode>> functions_;
  std::size_t memory_used_ = 0;
};

}  // namespace addrtop::decode
