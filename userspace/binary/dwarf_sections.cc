#include "binary/dwarf_sections.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <array>

#include "model/units.h"

namespace addrtop {
namespace {

constexpr std::size_t unpacked_block_size = 256 << 10;

// Macros and the indexes of names are large, and of no use to us.
bool is_of_kind(std::string_view name, DwarfSections::Kind kind) {
  constexpr auto parts = std::to_array<std::string_view>(
      {".debug_info", ".debug_types", ".debug_abbrev", ".debug_str", ".debug_str_offsets",
       ".debug_addr", ".debug_line", ".debug_line_str", ".debug_loc", ".debug_loclists",
       ".debug_ranges", ".debug_rnglists"});
  if (kind == DwarfSections::Kind::frames) return name == ".debug_frame";
  if (kind == DwarfSections::Kind::split) {
    if (!name.ends_with(".dwo")) return name == ".debug_cu_index" || name == ".debug_tu_index";
    name = name.substr(0, name.rfind('.'));
  }
  return std::ranges::count(parts, name) != 0;
}

// /var/tmp comes before /tmp, which is often memory. Others need the disk too, so half stays free.
rings::UniqueFd make_temporary_file(u64 size) {
  constexpr u64 largest = u64{4} << 30;
  for (const char* folder :
       std::array<const char*, 3>{::secure_getenv("TMPDIR"), "/var/tmp", "/tmp"}) {
    struct statvfs disk {};
    if (folder == nullptr || ::statvfs(folder, &disk) != 0 ||
        size > std::min<u64>(largest, disk.f_bavail / 2 * disk.f_frsize))
      continue;
    rings::UniqueFd file(::open(folder, O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600));
    if (file) return file;
  }
  return {};
}

// libdw trusts the last text of such a section to end.
Bytes whole_texts(std::string_view name, Bytes bytes) {
  const bool has_texts = name.ends_with("_str") || name.ends_with("_str.dwo");
  return has_texts ? bytes.first(as_text(bytes).rfind('\0') + 1) : bytes;
}

}  // namespace

Bytes bytes_named(std::span<const NamedSection> sections, std::string_view name) {
  const auto found = std::ranges::find(sections, name, &NamedSection::name);
  return found != sections.end() ? found->bytes : Bytes();
}

DwarfSections::DwarfSections(const ElfFile& file, Kind kind) : file_(file) {
  std::size_t names = 0;
  if (elf_getshdrstrndx(file.elf(), &names) != 0) return;
  for (Elf_Scn* each = nullptr; (each = elf_nextscn(file.elf(), each)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(each, &header) == nullptr || header.sh_type == SHT_NOBITS) continue;
    const char* text = elf_strptr(file.elf(), names, header.sh_name);
    std::string name = text != nullptr ? text : "";
    const bool is_gnu_form = name.starts_with(".zdebug_");
    if (is_gnu_form) name.erase(1, 1);
    if (problem_.empty() && is_of_kind(name, kind)) add(std::move(name), each, header, is_gnu_form);
  }
  if (!waiting_.empty()) make_room();
}

void DwarfSections::add(std::string name, Elf_Scn* section, const GElf_Shdr& header,
                        bool is_gnu_form) {
  if (!is_gnu_form && (header.sh_flags & SHF_COMPRESSED) == 0) {
    const Bytes bytes = whole_texts(name, bytes_of(section));
    sections_.push_back({std::move(name), bytes});
    return;
  }
  try {
    waiting_.push_back({name, PackedSection(file_, header, is_gnu_form), unpacked_size_});
    unpacked_size_ += waiting_.back().source.unpacked_size();
  } catch (const Malformed& error) {
    give_up(fmt::format("its section {} {}", name, error.what()));
  }
}

void DwarfSections::make_room() {
  Ration* ration = file_.ration();
  memory_.reset(new (std::nothrow)
                    std::byte[ration != nullptr ? unpacked_block_size : unpacked_size_]);
  if (!memory_)
    return give_up(fmt::format("its {} do not fit in memory", format_size(unpacked_size_)));
  if (ration == nullptr) return;
  temporary_ = make_temporary_file(unpacked_size_);
  if (temporary_) view_ = ration->pager.view_of(temporary_.get(), unpacked_size_);
  if (!view_) {
    give_up(fmt::format("none of $TMPDIR, /var/tmp and /tmp can take its {} when unpacked",
                        format_size(unpacked_size_)));
  }
}

bool DwarfSections::unpack_some() {
  while (!waiting_.empty()) {
    unpack_block();
    if (file_.ration() != nullptr && !file_.ration()->has_time()) break;
  }
  return waiting_.empty();
}

std::span<const NamedSection> DwarfSections::all() {
  while (!waiting_.empty()) unpack_block();
  return sections_;
}

void DwarfSections::unpack_block() {
  Packed& packed = waiting_.front();
  const u64 end = packed.start + packed.source.unpacked_size();
  const std::span block(memory_.get() + (view_ ? 0 : done_),
                        std::min<u64>(unpacked_block_size, end - done_));
  try {
    packed.source.read(block);
  } catch (const Malformed& error) {
    return give_up(fmt::format("its section {} {}", packed.name, error.what()));
  }
  if (view_ &&
      ::write(temporary_.get(), block.data(), block.size()) != static_cast<ssize_t>(block.size()))
    return give_up("the temporary file into which it is unpacked cannot be written");
  done_ += block.size();
  if (done_ != end) return;

  const Bytes unpacked = view_ ? *view_ : Bytes(memory_.get(), unpacked_size_);
  sections_.push_back(
      {packed.name, whole_texts(packed.name, unpacked.first(end).subspan(packed.start))});
  waiting_.pop_front();
  if (!view_) return;
  // A piece that was read just now may reach into the next section, which was not written yet.
  file_.ration()->pager.drop_pieces();
  if (waiting_.empty()) memory_.reset();
}

void DwarfSections::give_up(std::string problem) {
  problem_ = std::move(problem);
  sections_.clear();
  waiting_.clear();
  memory_.reset();
  view_.reset();
  temporary_ = {};
}

}  // namespace addrtop
