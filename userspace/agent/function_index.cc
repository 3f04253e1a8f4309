#include "agent/function_index.h"

#include <unistd.h>

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <span>
#include <tuple>

#include "symbols/namesakes.h"
#include "symbols/short_name.h"

namespace addrtop::agent {
namespace {

constexpr std::size_t longest_symbol = 4096;
constexpr u32 last_source_file = (1U << 17) - 1;

}  // namespace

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
  if (source_files_.size() > 1) hash_stems();
  std::ranges::sort(functions_, {}, &Function::start);
}

// In the order of the string table, so that it is read once and in blocks.
void FunctionIndex::hash_stems() {
  std::ranges::sort(functions_, {}, &Function::name);
  std::vector<char> block(16 * longest_symbol);
  std::string_view texts;
  std::optional<u64> start;
  for (Function& function : functions_) {
    if (!start || function.name - *start + longest_symbol > block.size()) {
      start = function.name;
      const ssize_t size =
          ::pread(file_.fd(), block.data(), block.size(), static_cast<off_t>(strings_ + *start));
      texts = {block.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0))};
    }
    const auto text =
        texts.substr(std::min<u64>(function.name - *start, texts.size()), longest_symbol);
    function.stem =
        std::hash<std::string_view>{}(stem_of(text.substr(0, text.find('\0')))) & 0x7fffU;
  }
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
      if (type == STT_FILE) source_files_.push_back(symbol.st_name);
      if ((type != STT_FUNC && type != STT_GNU_IFUNC) || symbol.st_shndx == SHN_UNDEF) continue;
      for (const GElf_Phdr& segment : segments_) {
        const u64 within = symbol.st_value - segment.p_vaddr;
        if (within >= segment.p_filesz || segment.p_offset + within > ~u32{0}) continue;
        const auto file = static_cast<u32>(source_files_.size() - 1);
        const bool is_local = GELF_ST_BIND(symbol.st_info) == STB_LOCAL &&
                              GELF_ST_VISIBILITY(symbol.st_other) == STV_DEFAULT;
        functions_.push_back({static_cast<u32>(segment.p_offset + within),
                              static_cast<u32>(symbol.st_size) & 0x7fffffffU, !is_local,
                              symbol.st_name,
                              (file <= last_source_file ? file : 0) & last_source_file, 0});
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

std::string FunctionIndex::text_at(u32 offset) const {
  std::string text(longest_symbol, '\0');
  if (::pread(file_.fd(), text.data(), text.size(), static_cast<off_t>(strings_ + offset)) < 0)
    return "";
  return text.substr(0, text.find('\0'));
}

// Of aliases, it takes the one that reports show: malloc, not __libc_malloc.
std::string FunctionIndex::name_of(u32 function) const {
  if (function >= functions_.size()) {
    const std::string name = go_->name_of(function - static_cast<u32>(functions_.size()));
    return file_.was_rewritten() ? "" : short_name(name);
  }
  constexpr u32 most_aliases = 16;
  std::tuple<bool, std::size_t, std::string, u32> best;
  for (u32 back = 0; back <= std::min(function, most_aliases); ++back) {
    const Function& alias = functions_[function - back];
    if (alias.start != functions_[function].start) break;
    std::string name = text_at(alias.name);
    name.resize(std::min(name.find('@'), name.size()));
    best =
        std::max(best, {alias.is_global != 0, ~name.find_first_not_of('_'), name, function - back});
  }
  const auto& [is_global, merit, symbol, chosen] = best;
  const bool may_be_static = !is_global || symbol.find('.') != std::string::npos;
  const std::string origin = may_be_static ? origin_of(functions_[chosen]) : "";
  if (symbol.empty() || file_.was_rewritten()) return "";
  return origin.empty() ? short_name(symbol) : fmt::format("{} ({})", short_name(symbol), origin);
}

// What tells a static function from others of its name, or nothing.
std::string FunctionIndex::origin_of(const Function& function) const {
  if (source_files_.size() == 1) return "";
  std::deque<std::string> texts;
  const auto as_namesake = [&](const Function& one) {
    return Namesake{.symbol = texts.emplace_back(text_at(one.name)),
                    .is_local = one.is_global == 0,
                    .file_number = one.source_file,
                    .file = texts.emplace_back(text_at(source_files_[one.source_file]))};
  };
  const Namesake own = as_namesake(function);
  std::vector<Namesake> all;
  for (const Function& other : functions_) {
    if (other.stem != function.stem) continue;
    if (const Namesake one = as_namesake(other); stem_of(one.symbol) == stem_of(own.symbol))
      all.push_back(one);
  }
  return origin_among(own, all);
}

}  // namespace addrtop::agent
