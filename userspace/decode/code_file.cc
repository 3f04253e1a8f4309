#include "decode/code_file.h"

#include <gelf.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>

namespace addrtop::decode {
namespace {

// With these, one function takes at most some tens of milliseconds.
constexpr u64 largest_function = u64{512} << 10;
constexpr std::size_t most_other_parts = 4;
constexpr std::size_t function_budget = std::size_t{16} << 20;

using ElfHandle = std::unique_ptr<Elf, int (*)(Elf*)>;

// It keeps all that it has read, so it lives only as long as one question.
ElfHandle begin_elf(int file) {
  elf_version(EV_CURRENT);
  return {elf_begin(file, ELF_C_READ, nullptr), elf_end};
}

std::optional<Isa> isa_of(const GElf_Ehdr& header) {
  if (header.e_ident[EI_DATA] != ELFDATA2LSB) return {};
  switch (header.e_machine) {
    case EM_X86_64: return Isa::x86_64;
    case EM_386: return Isa::x86_32;
    case EM_AARCH64: return Isa::arm64;
    default: return {};
  }
}

std::optional<Bounds> bounds_covering(const std::vector<Bounds>& sorted, u64 address) {
  auto entry = std::ranges::upper_bound(sorted, address, {}, &Bounds::start);
  if (entry == sorted.begin()) return {};
  --entry;
  return address - entry->start < entry->size ? std::optional(*entry) : std::nullopt;
}

}  // namespace

CodeFile::CodeFile(rings::UniqueFd file) : file_(std::move(file)), stamp_(read_stamp()) {
  const ElfHandle elf = begin_elf(file_.get());
  GElf_Ehdr header;
  if (!elf || gelf_getehdr(elf.get(), &header) == nullptr) return;
  isa_ = isa_of(header);
  GElf_Phdr segment;
  for (int i = 0; i < header.e_phnum && gelf_getphdr(elf.get(), i, &segment) != nullptr; ++i) {
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0)
      segments_.push_back({segment.p_offset, segment.p_vaddr, segment.p_filesz});
  }
  if (isa_) frames_ = bounds_from_eh_frame(elf.get());
  memory_used_ = frames_.size() * sizeof(Bounds);
}

CodeFile::Stamp CodeFile::read_stamp() const {
  struct stat status {};
  ::fstat(file_.get(), &status);
  return {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

std::optional<u64> CodeFile::address_of(u64 offset) const {
  for (const Segment& segment : segments_) {
    if (offset - segment.offset < segment.size) return segment.address + (offset - segment.offset);
  }
  return {};
}

std::optional<Bounds> CodeFile::bounds_at(u64 address) {
  if (const auto bounds = bounds_covering(frames_, address)) return bounds;
  if (!symbols_) {
    const ElfHandle elf = begin_elf(file_.get());
    symbols_ = elf ? bounds_from_symbols(elf.get()) : std::vector<Bounds>{};
    memory_used_ += symbols_->size() * sizeof(Bounds);
  }
  return bounds_covering(*symbols_, address);
}

std::optional<FunctionCode> CodeFile::read_function(Bounds bounds) const {
  if (bounds.size > largest_function) return {};
  for (const Segment& segment : segments_) {
    if (bounds.start - segment.address >= segment.size) continue;
    std::vector<u8> bytes(bounds.size);
    const auto offset = static_cast<off_t>(segment.offset + (bounds.start - segment.address));
    if (::pread(file_.get(), bytes.data(), bytes.size(), offset) != std::ssize(bytes)) break;
    return FunctionCode(*isa_, bounds.start, std::move(bytes));
  }
  return {};
}

// A compiler moves unlikely blocks into a function of their own, from which they jump back.
void CodeFile::add_entries_from_other_parts(FunctionCode& function) {
  std::vector<u64> parts;
  for (const FunctionCode::Exit& exit : function.exits()) {
    const auto bounds = bounds_at(exit.target);
    const bool is_tail_call = bounds && bounds->start == exit.target && !exit.is_conditional;
    if (!bounds || is_tail_call || std::ranges::count(parts, bounds->start) != 0) continue;
    if (parts.size() == most_other_parts) return function.expect_hidden_jumps();
    parts.push_back(bounds->start);
    if (const auto part = read_function(*bounds)) function.add_entries_from(*part);
  }
}

const FunctionCode* CodeFile::function_at(u64 address) {
  const auto bounds = isa_ ? bounds_at(address) : std::nullopt;
  if (!bounds) return nullptr;
  const std::pair key{bounds->start, bounds->size};
  if (function_bytes_ > function_budget && !functions_.contains(key)) {
    functions_.clear();
    memory_used_ -= std::exchange(function_bytes_, 0);
  }
  const auto [entry, is_new] = functions_.try_emplace(key);
  std::optional<FunctionCode>& function = entry->second;
  if (is_new) function = read_function(*bounds);
  if (!function) return nullptr;
  if (is_new) {
    add_entries_from_other_parts(*function);
    function_bytes_ += function->memory_used();
    memory_used_ += function->memory_used();
  }
  return &*function;
}

rings::UniqueFd copy_own_vdso() {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const auto* header = reinterpret_cast<const Elf64_Ehdr*>(::getauxval(AT_SYSINFO_EHDR));
  rings::UniqueFd copy(::memfd_create("vdso", MFD_CLOEXEC));
  if (header == nullptr || !copy) return {};
  // The section headers come last.
  const std::size_t size = header->e_shoff + std::size_t{header->e_shnum} * header->e_shentsize;
  if (::write(copy.get(), header, size) != static_cast<ssize_t>(size)) return {};
  return copy;
}

}  // namespace addrtop::decode
