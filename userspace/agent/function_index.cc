#include "agent/function_index.h"

#include <unistd.h>

#include <algorithm>
#include <span>
#include <tuple>

namespace addrtop::agent {

FunctionIndex::FunctionIndex(ElfFile file, const std::vector<GElf_Phdr>& segments, std::size_t room)
    : file_(std::move(file)), segments_(segments) {
  if (!file_.has_symbols()) room -= go_.emplace(file_, room).memory_used();
  GElf_Shdr table;
  GElf_Shdr strings;
  if (gelf_getshdr(file_.section(file_.has_symbols() ? ".symtab" : ".dynsym"), &table) == nullptr ||
      gelf_getshdr(elf_getscn(file_.elf(), table.sh_link), &strings) == nullptr)
    return;
  strings_ = strings.sh_offset;
  const bool is_wide = gelf_getclass(file_.elf()) == ELFCLASS64;
  const u64 symbols = table.sh_size / (is_wide ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym));
  lacked_room_ = symbols > room / sizeof(Function);
  if (lacked_room_) return;
  functions_.reserve(symbols);
  is_wide ? read<Elf64_Sym>(table) : read<Elf32_Sym>(table);
  std::ranges::sort(functions_, {}, &Function::start);
}

// In blocks, since libelf would read or map the whole table.
template <typename Symbol>
void FunctionIndex::read(const GElf_Shdr& table) {
  std::vector<Symbol> block(2048);
  const u64 block_size = block.size() * sizeof(Symbol);
  for (u64 done = 0; done < table.sh_size; done += block_size) {
    const ssize_t size =
        ::pread(file_.fd(), block.data(), std::min(block_size, table.sh_size - done),
                static_cast<off_t>(table.sh_offset + done));
    if (size <= 0) return;
    for (const Symbol& symbol :
         std::span(block).first(static_cast<std::size_t>(size) / sizeof(Symbol))) {
      const int type = GELF_ST_TYPE(symbol.st_info);
      if ((type != STT_FUNC && type != STT_GNU_IFUNC) || symbol.st_shndx == SHN_UNDEF) continue;
      for (const GElf_Phdr& segment : segments_) {
        const u64 within = symbol.st_value - segment.p_vaddr;
        if (within >= segment.p_filesz || segment.p_offset + within > ~u32{0}) continue;
        functions_.push_back({static_cast<u32>(segment.p_offset + within),
                              static_cast<u32>(symbol.st_size) & 0x7fffffffU,
                              GELF_ST_BIND(symbol.st_info) != STB_LOCAL, symbol.st_name});
        break;
      }
    }
  }
}

std::optional<u32> FunctionIndex::find(u64 file_offset) const {
  const auto next = std::ranges::upper_bound(functions_, file_offset, {}, &Function::start);
  if (next == functions_.begin()) return find_in_go(file_offset);
  const Function& last = *std::prev(next);
  if (file_offset - last.start >= std::max<u64>(last.size, 1)) return find_in_go(file_offset);
  return static_cast<u32>(next - functions_.begin() - 1);
}

std::optional<u32> FunctionIndex::find_in_go(u64 file_offset) const {
  for (const GElf_Phdr& segment : segments_) {
    const u64 within = file_offset - segment.p_offset;
    if (!go_ || within >= segment.p_filesz) continue;
    if (const auto function = go_->find(segment.p_vaddr + within))
      return static_cast<u32>(functions_.size()) + *function;
  }
  return {};
}

// Of aliases, it takes the one that reports show: malloc, not __libc_malloc.
std::string FunctionIndex::symbol_of(u32 function) const {
  if (function >= functions_.size()) {
    const std::string name = go_->name_of(function - static_cast<u32>(functions_.size()));
    return file_.was_rewritten() ? "" : name;
  }
  constexpr u32 most_aliases = 16;
  constexpr std::size_t longest_symbol = 4096;
  std::tuple<bool, std::size_t, std::string> best;
  for (u32 back = 0; back <= std::min(function, most_aliases); ++back) {
    const Function& alias = functions_[function - back];
    if (alias.start != functions_[function].start) break;
    std::string name(longest_symbol, '\0');
    if (::pread(file_.fd(), name.data(), name.size(), static_cast<off_t>(strings_ + alias.name)) <
        0)
      continue;
    name.resize(std::min(name.find_first_of(std::string_view("@\0", 2)), name.size()));
    best = std::max(best, {alias.is_global != 0, ~name.find_first_not_of('_'), name});
  }
  return file_.was_rewritten() ? "" : std::get<std::string>(best);
}

}  // namespace addrtop::agent
