#include "binary/split_dwarf.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <filesystem>

#include "binary/dwarf_entries.h"
#include "binary/dwarf_package.h"
#include "binary/file_witness.h"
#include "binary/mapped_file.h"
#include "system/guarded_path.h"

namespace addrtop {
namespace {

struct UnitHeader {
  explicit UnitHeader(Dwarf_Die unit) {
    dwarf_cu_info(unit.cu, &version, &type, nullptr, nullptr, &id, &address_size, nullptr);
  }

  Dwarf_Half version = 0;
  u8 type = 0;
  std::uint64_t id = 0;
  u8 address_size = 0;
};

// Copies of split files go by these ids, since the files have none of their own.
WantedBinary identity_of_unit(Dwarf_Die skeleton) {
  const std::uint64_t id = UnitHeader(skeleton).id;
  return {"", "dwo" + std::string(as_text(std::as_bytes(std::span(&id, 1))))};
}

WantedBinary identity_of_package(const ElfFile& skeletons) { return {"", "dwp" + skeletons.id()}; }

rings::UniqueFd memory_file_with(const std::string& bytes) {
  rings::UniqueFd file(::memfd_create("dwo", MFD_CLOEXEC));
  if (::write(file.get(), bytes.data(), bytes.size()) != static_cast<ssize_t>(bytes.size()))
    return {};
  return file;
}

}  // namespace

// A skeleton unit like another, but for the path of its .dwo file.
class SplitDwarf::SkeletonCopy {
 public:
  SkeletonCopy(Dwarf_Die original, const std::string& path) {
    const UnitHeader header(original);
    const bool is_standard = header.version >= 5;
    abbreviations.varint(1);
    abbreviations.varint(is_standard ? DW_TAG_skeleton_unit : DW_TAG_compile_unit);
    abbreviations.varint(DW_CHILDREN_no);
    put(header.version);
    if (is_standard) put(u8{DW_UT_skeleton}).put(header.address_size).put(u32{0}).put(header.id);
    if (!is_standard) put(u32{0}).put(header.address_size);
    rest_.varint(1);

    add_text(is_standard ? DW_AT_dwo_name : DW_AT_GNU_dwo_name, path);
    add_text(DW_AT_comp_dir, std::string(dwarf::text(original, DW_AT_comp_dir)));
    if (!is_standard) add(DW_AT_GNU_dwo_id, DW_FORM_data8).put(header.id);
    if (Dwarf_Addr base = 0; dwarf_lowpc(&original, &base) == 0) {
      add(DW_AT_low_pc, DW_FORM_addr);
      header.address_size == sizeof(u32) ? put(static_cast<u32>(base)) : put(base);
    }
    for (const unsigned attribute : {DW_AT_stmt_list, DW_AT_addr_base, DW_AT_GNU_addr_base,
                                     DW_AT_rnglists_base, DW_AT_GNU_ranges_base}) {
      if (const auto offset = dwarf::number(original, attribute))
        add(attribute, DW_FORM_sec_offset).put(static_cast<u32>(*offset));
    }
    add(0, 0).abbreviations.varint(0);

    const auto length = static_cast<u32>(rest_.size());
    entries.append(std::as_bytes(std::span(&length, 1)));
    entries.append(rest_.bytes());
  }

  ByteWriter abbreviations;
  ByteWriter entries;

 private:
  template <typename Number>
  SkeletonCopy& put(Number number) {
    rest_.append(std::as_bytes(std::span(&number, 1)));
    return *this;
  }
  SkeletonCopy& add(unsigned attribute, unsigned form) {
    abbreviations.varint(attribute);
    abbreviations.varint(form);
    return *this;
  }
  void add_text(unsigned attribute, const std::string& text) {
    add(attribute, DW_FORM_string).rest_.append(std::as_bytes(std::span(text)));
    put(u8{0});
  }

  ByteWriter rest_;  // of the unit, after its length
};

// libdw joins a split unit only to a skeleton that names its file, and opens whatever is there. In
// Debian 12 it reads no package, and one section of each name. So it gets a plain .dwo file that we
// have put together, through a copy of the skeleton.
class SplitDwarf::Unit {
 public:
  Unit(Dwarf_Die skeleton, std::span<const NamedSection> parts, const GElf_Ehdr& model)
      : file_(memory_file_with(elf_image_of(parts, model))),
        copy_(skeleton, path_of_descriptor(file_)),
        image_(sections_around(skeleton), model) {
    Dwarf_CU* unit = nullptr;
    if (file_) dwarf_get_units(image_.dwarf(), nullptr, &unit, nullptr, nullptr, nullptr, &tree);
    // libdw has mapped the file by now.
    file_ = {};
  }

  Dwarf_Die tree{};  // empty if the parts are not those of the skeleton's unit

 private:
  [[nodiscard]] std::vector<NamedSection> sections_around(Dwarf_Die skeleton) const {
    std::vector<NamedSection> sections{{".debug_info", copy_.entries.bytes()},
                                       {".debug_abbrev", copy_.abbreviations.bytes()}};
    for (const char* name : {".debug_addr", ".debug_ranges", ".debug_rnglists", ".debug_line",
                             ".debug_line_str", ".debug_str"})
      sections.push_back({name, dwarf::section_beside(skeleton.cu, name)});
    return sections;
  }

  rings::UniqueFd file_;
  SkeletonCopy copy_;
  DwarfImage image_;
};

SplitDwarf::SplitDwarf(const ElfFile& file, std::vector<std::string> paths, u32 pid)
    : file_(file), paths_(std::move(paths)), pid_(pid) {}

Dwarf_Die SplitDwarf::tree_of(Dwarf_Die unit) {
  if (UnitHeader(unit).type != DW_UT_skeleton && UnitHeader(unit).version >= 5) return unit;
  std::string_view name = dwarf::text(unit, DW_AT_dwo_name);
  if (name.empty()) name = dwarf::text(unit, DW_AT_GNU_dwo_name);
  if (name.empty()) return unit;
  const auto [known, is_new] = units_.try_emplace(unit.addr);
  std::shared_ptr<Unit>& found = known->second;
  if (is_new) found = from_own_file(unit, name);
  if (is_new && !found) find_packages();
  for (Package& package : packages_) {
    if (is_new && !found) found = from_package(unit, package);
  }
  if (!found && problem_.empty()) {
    problem_ = fmt::format(
        "it is split, and {} is missing or of another build; put that, or its .dwp package, beside "
        "the binary",
        name);
  }
  return found ? found->tree : unit;
}

std::optional<ElfFile> SplitDwarf::open(const std::string& path, bool is_in_process) const {
  return within_ration(ElfFile::from(is_in_process ? open_regular_file(open_root(pid_), path)
                                                   : open_regular_file(path)));
}

std::optional<ElfFile> SplitDwarf::within_ration(std::optional<ElfFile> file) const {
  if (file && file_.ration() != nullptr) file->read_within(*file_.ration());
  return file;
}

std::shared_ptr<SplitDwarf::Unit> SplitDwarf::from_own_file(Dwarf_Die skeleton,
                                                            std::string_view name) {
  namespace fs = std::filesystem;
  std::vector<fs::path> candidates;
  for (const std::string& path : paths_) {
    const fs::path folder = fs::path(path).parent_path();
    for (const fs::path& each : {folder / dwarf::text(skeleton, DW_AT_comp_dir) / name,
                                 folder / name, folder / fs::path(name).filename()}) {
      if (std::ranges::count(candidates, each) == 0) candidates.push_back(each);
    }
  }
  const WantedBinary identity = identity_of_unit(skeleton);
  const auto unit_in = [&](const std::optional<ElfFile>& file) -> std::shared_ptr<Unit> {
    if (!file) return nullptr;
    DwarfSections sections(*file, DwarfSections::Kind::split);
    auto unit = join(skeleton, sections.all());
    if (unit) FileWitness::tell({*file, identity, binary_cache::Part::debug_file, pid_});
    return unit;
  };
  for (const bool is_in_process : {false, true}) {
    for (const fs::path& path : candidates) {
      if (auto unit = unit_in(open(path, is_in_process))) return unit;
    }
  }
  return unit_in(within_ration(find_kept_split_file(identity)));
}

void SplitDwarf::find_packages() {
  if (std::exchange(has_looked_for_packages_, true)) return;
  auto& [kept, beside] = packages_;
  kept.file = within_ration(find_kept_split_file(identity_of_package(file_)));
  for (const bool is_in_process : {false, true}) {
    for (const std::string& path : paths_) {
      if (!beside.file) beside.file = open(path + ".dwp", is_in_process);
    }
  }
}

std::shared_ptr<SplitDwarf::Unit> SplitDwarf::from_package(Dwarf_Die skeleton, Package& package) {
  if (!package.file || package.file->was_rewritten()) return nullptr;
  if (!package.sections) package.sections.emplace(*package.file, DwarfSections::Kind::split);
  std::vector<NamedSection> parts =
      parts_in_package(package.sections->all(), UnitHeader(skeleton).id);
  if (parts.empty()) return nullptr;
  const UnitStrings own =
      strings_of_unit(package.sections->all(), parts, UnitHeader(skeleton).version);
  std::erase_if(parts,
                [](const NamedSection& part) { return part.name == ".debug_str_offsets.dwo"; });
  parts.push_back({".debug_str_offsets.dwo", std::as_bytes(std::span(own.offsets))});
  parts.push_back({".debug_str.dwo", std::as_bytes(std::span(own.texts))});
  auto unit = join(skeleton, parts);
  if (!unit) return nullptr;
  if (!std::exchange(package.was_used, true))
    FileWitness::tell(
        {*package.file, identity_of_package(file_), binary_cache::Part::debug_file, pid_});
  if (has_type_units(package.sections->all())) {
    problem_ =
        "its .dwp package has the type units of -fdebug-types-section; keep the .dwo files, or "
        "build without that flag";
  }
  return unit;
}

std::shared_ptr<SplitDwarf::Unit> SplitDwarf::join(Dwarf_Die skeleton,
                                                   std::span<const NamedSection> parts) const {
  u64 size = 0;
  for (const NamedSection& part : parts) size += part.bytes.size();
  if (file_.ration() != nullptr) file_.ration()->need_room_for(2 * size);
  auto unit = std::make_shared<Unit>(skeleton, parts, file_.header());
  return unit->tree.addr != nullptr ? unit : nullptr;
}

}  // namespace addrtop
