#pragma once

#include <deque>

#include "binary/packed_section.h"

namespace addrtop {

struct NamedSection {
  std::string name;
  Bytes bytes;
};

// Empty if there is no such section.
Bytes bytes_named(std::span<const NamedSection> sections, std::string_view name);

// Some debug sections of a file, unpacked. Under a ration they are unpacked into a temporary file.
class DwarfSections {
 public:
  enum class Kind { entries_and_lines, frames, split };

  // `file` must outlive it.
  DwarfSections(const ElfFile& file, Kind kind);

  // Unpacks until the ration has no more time, and says whether that is over.
  bool unpack_some();
  // Unpacks what is left. A name may come several times, and never has the z of .zdebug.
  std::span<const NamedSection> all();
  // Why there are no sections; empty if nothing went wrong.
  [[nodiscard]] const std::string& problem() const { return problem_; }

 private:
  struct Packed {
    std::string name;
    PackedSection source;
    u64 start;  // in the unpacked bytes
  };

  void add(std::string name, Elf_Scn* section, const GElf_Shdr& header, bool is_gnu_form);
  void make_room();
  void unpack_block();
  void give_up(std::string problem);

  const ElfFile& file_;
  std::vector<NamedSection> sections_;
  std::deque<Packed> waiting_;
  u64 unpacked_size_ = 0;
  u64 done_ = 0;
  std::unique_ptr<std::byte[]> memory_;  // for all the unpacked bytes, or for one block of them
  rings::UniqueFd temporary_;
  Pager::View view_;
  std::string problem_;
};

}  // namespace addrtop
