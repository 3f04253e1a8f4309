#pragma once

#include <memory>

#include "binary/elf_file.h"

namespace addrtop {

// Unpacks a compressed section block by block, so that neither form need be in memory whole.
class PackedSection {
 public:
  // `is_gnu_form` is for a section named .zdebug_*. Both functions throw Malformed, with a text
  // that can follow the section's name.
  PackedSection(const ElfFile& file, const GElf_Shdr& header, bool is_gnu_form);
  PackedSection(PackedSection&&) noexcept;
  ~PackedSection();

  [[nodiscard]] u64 unpacked_size() const { return unpacked_size_; }
  // Fills `block` with the next bytes.
  void read(std::span<std::byte> block);

 private:
  class Decoder;

  int file_;
  u64 offset_;  // of the packed bytes that are still unread
  u64 end_;
  u64 unpacked_size_ = 0;
  bool is_zstd_ = false;
  bool is_rationed_;
  std::unique_ptr<Decoder> decoder_;
};

}  // namespace addrtop
