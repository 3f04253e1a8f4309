#include "symbols/binary_names.h"

#include <fmt/format.h>

#include "binary/file_search.h"
#include "binary/mapped_file.h"
#include "symbols/function_ranges.h"
#include "symbols/source_code.h"
#include "symbols/symbol_table.h"
#include "symbols/variable_types.h"

namespace addrtop {

// The tables of the file, each read on first use. One that was read from a file which has been
// rewritten meanwhile is dropped.
class BinaryNames::Contents {
 public:
  Contents(ElfFile file, WantedBinary identity, u32 pid, NamePool& names, bool skips_separate_dwarf)
      : file_(std::move(file)),
        identity_(std::move(identity)),
        pid_(pid),
        names_(names),
        skips_separate_dwarf_(skips_separate_dwarf) {}

  [[nodiscard]] const std::vector<GElf_Phdr>& segments() const { return segments_; }
  [[nodiscard]] bool is_program() const { return is_program_; }

  SymbolTable& symbols() {
    if (symbols_) return *symbols_;
    const ElfFile* whole = file_with(&ElfFile::has_symbols);
    is_stripped_ = whole == nullptr;
    const ElfFile& source = is_stripped_ ? file_ : *whole;
    symbols_.emplace(names_).read(source);
    return source.was_rewritten() ? symbols_.emplace(names_) : *symbols_;
  }
  // After symbols().
  [[nodiscard]] bool is_stripped() const { return is_stripped_; }

  FunctionRanges& function_ranges() {
    if (!function_ranges_) {
      function_ranges_ = read_function_ranges(file_);
      if (file_.was_rewritten()) function_ranges_.emplace();
    }
    return *function_ranges_;
  }

  // These two are null without DWARF.
  SourceCode* source_code() {
    if (!source_code_ && debug_info() != nullptr) source_code_.emplace(*debug_info_, names_);
    return source_code_ ? &*source_code_ : nullptr;
  }
  VariableTypes* variable_types() {
    if (!variable_types_ && debug_info() != nullptr) variable_types_.emplace(*debug_info_);
    return variable_types_ ? &*variable_types_ : nullptr;
  }

 private:
  const ElfFile* file_with(bool (ElfFile::*has_it)() const) {
    if ((file_.*has_it)()) return &file_;
    if (!std::exchange(sought_debug_file_, true))
      debug_file_ = find_debug_file(debug_file_for(file_, identity_), pid_);
    return debug_file_ && (*debug_file_.*has_it)() ? &*debug_file_ : nullptr;
  }

  const DebugInfo* debug_info() {
    if (!std::exchange(sought_dwarf_, true)) {
      const ElfFile* file = file_with(&ElfFile::has_dwarf);
      const bool is_spared = skips_separate_dwarf_ && file != &file_;
      if (file != nullptr && !is_spared) debug_info_ = DebugInfo::open(*file, pid_);
    }
    return debug_info_.get();
  }

  // Only programs name an interpreter, apart from the C library, which stays loaded too. A static
  // one has no soname either, but neither has many a plugin, so it goes by its type or its flag.
  [[nodiscard]] bool find_if_program() const {
    GElf_Ehdr header;
    if (gelf_getehdr(file_.elf(), &header) != nullptr && header.e_type == ET_EXEC) return true;
    if (!file_.segments(PT_INTERP).empty()) return true;
    Elf_Data* dynamic = elf_getdata(file_.section(".dynamic"), nullptr);
    GElf_Dyn entry;
    for (int index = 0; gelf_getdyn(dynamic, index, &entry) != nullptr; ++index) {
      if (entry.d_tag == DT_FLAGS_1) return (entry.d_un.d_val & (DF_1_PIE | DF_1_NODELETE)) != 0;
    }
    return false;
  }

  ElfFile file_;
  WantedBinary identity_;
  u32 pid_;
  NamePool& names_;
  bool skips_separate_dwarf_;
  std::vector<GElf_Phdr> segments_ = file_.segments(PT_LOAD);
  bool is_program_ = find_if_program();
  bool is_stripped_ = false;
  bool sought_debug_file_ = false;
  bool sought_dwarf_ = false;
  std::optional<ElfFile> debug_file_;
  std::unique_ptr<DebugInfo> debug_info_;
  std::optional<SymbolTable> symbols_;
  std::optional<FunctionRanges> function_ranges_;
  std::optional<SourceCode> source_code_;
  std::optional<VariableTypes> variable_types_;
};

BinaryNames::BinaryNames(std::string_view path, std::string_view id, NamePool& names,
                         NameWarnings& warnings, LibraryDwarf library_dwarf)
    : path_(path),
      id_(id),
      names_(names),
      account_(warnings.account_of(plain_path(path))),
      skips_separate_dwarf_(library_dwarf == LibraryDwarf::skip &&
                            (path.starts_with("/usr/lib") || path.starts_with("/lib"))) {}

BinaryNames::~BinaryNames() = default;

void BinaryNames::open(u32 pid, const Mapping& mapping) {
  if (contents_ || failure_ != Lack::nothing) return;
  if (relative_ != 0 && !open_root(pid)) pid = relative_;
  WantedBinary wanted{path_, id_};
  FoundBinary found = find_binary(wanted, pid, mapping);
  if (found.file) {
    contents_ = std::make_unique<Contents>(std::move(*found.file), std::move(wanted), pid, names_,
                                           skips_separate_dwarf_);
  } else if (id_.empty()) {
    failure_ = Lack::unidentified_file;
  } else {
    failure_ = found.path_has_another ? Lack::changed_file : Lack::missing_file;
  }
}

const BinaryNames::Code& BinaryNames::code_at(u64 file_offset) {
  if (const auto known = code_.find(file_offset); known != code_.end()) return known->second;
  Code code = describe(file_offset);
  // Nobody can get symbols for the vdso.
  if (!path_.starts_with('/')) code.lack_of_function = code.lack_of_srcline = Lack::nothing;
  return code_.emplace(file_offset, std::move(code)).first->second;
}

u32 BinaryNames::name_offset(u64 offset) {
  return names_.intern(fmt::format("{}+{:#x}", file_name_of(plain_path(path_)), offset));
}

BinaryNames::Code BinaryNames::describe(u64 file_offset) {
  std::optional<u64> found;
  for (const GElf_Phdr& segment :
       contents_ ? std::span(contents_->segments()) : std::span<const GElf_Phdr>()) {
    if (file_offset - segment.p_offset < segment.p_filesz)
      found = file_offset - segment.p_offset + segment.p_vaddr;
  }
  if (!found) {
    const u32 name = name_offset(file_offset);
    return {name, name, {}, {{name, {}}}, failure_, failure_};
  }
  const u64 address = *found;

  Code code;
  SourceCode* source = contents_->source_code();
  auto levels = source != nullptr ? source->levels_at(address) : std::vector<SourceCode::Level>();
  if (levels.empty()) levels.emplace_back();
  // The symbol is the name that callers use, where DWARF may have an internal alias.
  std::optional<u32>& outermost = levels.back().frame.function;
  if (const auto symbol = contents_->symbols().function_at(address)) outermost = symbol->name;
  if (!outermost) {
    const auto* range = contents_->function_ranges().find(address);
    const u64 start = range != nullptr ? range->start : address;
    const auto symbol = contents_->symbols().function_at(start);
    const bool lacks_size = symbol && symbol->start == start && symbol->end == start + 1;
    outermost = lacks_size ? symbol->name : name_offset(start);
    if (!lacks_size && contents_->is_stripped()) code.lack_of_function = Lack::symbols;
  }

  const auto is_users = [](const SourceCode::Level& level) {
    return level.frame.function && !level.is_standard_library;
  };
  const auto chosen = std::find_if(levels.begin(), levels.end() - 1, is_users);
  code.function = chosen->frame.function.value_or(0);
  if (chosen != levels.end() - 1)
    code.inlined_in = std::find_if(chosen + 1, levels.end() - 1, is_users)->frame.function;
  if (const Frame& frame = chosen->frame; frame.file && frame.line != 0) {
    code.srcline =
        names_.intern(fmt::format("{}:{}", file_name_of(names_.text(*frame.file)), frame.line));
  } else {
    code.srcline = name_offset(address);
    if (source == nullptr)
      code.lack_of_srcline = contents_->is_stripped() ? Lack::symbols : Lack::debug_info;
  }
  for (const SourceCode::Level& level : levels) code.frames.push_back(level.frame);
  return code;
}

std::optional<BinaryNames::Image> BinaryNames::image(const Mapping& code) const {
  if (!contents_) return {};
  const std::vector<GElf_Phdr>& segments = contents_->segments();
  const auto mapped = std::ranges::find_if(segments, [&code](const GElf_Phdr& segment) {
    return (segment.p_flags & PF_X) != 0 &&
           code.file_offset < segment.p_offset + segment.p_filesz &&
           segment.p_offset < code.file_offset + (code.end - code.start);
  });
  if (mapped == segments.end()) return {};
  const u64 bias = code.start - code.file_offset - (mapped->p_vaddr - mapped->p_offset);
  return Image{bias, bias + segments.front().p_vaddr,
               bias + segments.back().p_vaddr + segments.back().p_memsz, !contents_->is_program()};
}

bool BinaryNames::is_segment(const Image& image, const Mapping& mapping) const {
  return std::ranges::any_of(contents_->segments(), [&](const GElf_Phdr& segment) {
    return image.bias + segment.p_vaddr - segment.p_offset == mapping.start - mapping.file_offset;
  });
}

BinaryNames::Answer BinaryNames::variable_at(u64 address) {
  if (const auto symbol = contents_->symbols().variable_at(address)) return {symbol->name};
  return {{}, contents_->is_stripped() ? Lack::symbols : Lack::nothing};
}

BinaryNames::Answer BinaryNames::field_at(u64 address, u32 width) {
  const auto symbol = contents_->symbols().variable_at(address);
  if (!symbol) return variable_at(address);
  const u64 offset = address - symbol->start;
  field_ = names_.text(symbol->name);
  VariableTypes* types = contents_->variable_types();
  const auto found = types != nullptr ? types->find(symbol->start) : std::nullopt;
  if (found && (found->type->size != 0 || found->type->element != nullptr)) {
    append_member_path(field_, *found->type, found->offset + offset, width);
  } else if (offset != 0 || symbol->end - symbol->start > sizeof(u64)) {
    fmt::format_to(std::back_inserter(field_), "+{:#x}", offset);
  }
  return {names_.intern(field_), types != nullptr ? Lack::nothing : Lack::debug_info};
}

}  // namespace addrtop
