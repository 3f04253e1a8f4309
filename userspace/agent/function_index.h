#pragma once

#include "binary/go_functions.h"

namespace addrtop::agent {

// The functions of a binary, in 16 bytes each. Their names stay in the file until they are asked
// for, since those of a large program would be more than all the agent's memory.
class FunctionIndex {
 public:
  static constexpr std::size_t bytes_of_function = 16;

  // `file` has the symbols, and `segments` are those that the binary loads. The index is empty if
  // it could take more than `room` bytes.
  FunctionIndex(ElfFile file, const std::vector<GElf_Phdr>& segments, std::size_t room);

  [[nodiscard]] std::size_t memory_used() const {
    return functions_.size() * sizeof(Function) + source_files_.size() * sizeof(u32) +
           (go_ ? go_->memory_used() : 0);
  }
  [[nodiscard]] bool lacked_room() const { return lacked_room_; }

  // A number for the function at an offset in the binary.
  [[nodiscard]] std::optional<u32> find(u64 file_offset) const;
  // The name that reports give a function that find() gave; empty if the file has changed.
  [[nodiscard]] std::string name_of(u32 function) const;

 private:
  struct Function {
    u32 start;  // an offset in the binary
    u32 size : 31;
    u32 is_global : 1;
    u32 name;              // an offset in the string table
    u32 source_file : 17;  // 0 for none
    u32 stem : 15;         // a hash, by which its namesakes are found without reading all names
  };
  static_assert(sizeof(Function) == bytes_of_function);

  template <typename Symbol>
  void read(const GElf_Shdr& table);
  void hash_stems();
  [[nodiscard]] std::string text_at(u32 offset) const;
  [[nodiscard]] std::string origin_of(const Function& function) const;
  [[nodiscard]] std::optional<u32> find_in_go(u64 file_offset) const;

  ElfFile file_;
  u64 strings_ = 0;  // the string table's offset in the file
  std::vector<Function> functions_;
  std::vector<u32> source_files_{0};  // their names, as offsets in the string table
  // For a stripped Go program. Its functions have the numbers after those of the symbols.
  std::optional<GoFunctions> go_;
  std::vector<GElf_Phdr> segments_;
  bool lacked_room_ = false;
};

}  // namespace addrtop::agent
