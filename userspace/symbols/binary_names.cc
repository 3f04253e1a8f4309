#include "symbols/binary_names.h"

#include <fmt/format.h>

#include "binary/binary.h"
#include "binary/file_search.h"
#include "binary/mapped_file.h"
#include "model/text.h"
#include "symbols/source_code.h"
#include "symbols/symbol_table.h"
#include "types/access_types.h"
#include "types/field_path.h"
#include "types/program.h"

namespace addrtop {

// The open binary, and the tables of names that are made from it, each on first use.
class BinaryNames::Contents {
 public:
  Contents(ElfFile file, const WantedBinary& identity, u32 pid, NamePool& names,
           bool skips_separate_dwarf)
      : binary_(std::move(file),
                [identity, pid](const ElfFile& own) {
                  return find_debug_file(debug_file_for(own, identity), pid);
                }),
        pid_(pid),
        names_(names),
        skips_dwarf_(skips_separate_dwarf && !binary_.file().has_dwarf()) {}

  // DWARF that was not looked for may well be installed.
  [[nodiscard]] Lack lack_without_dwarf() const {
    return skips_dwarf_ ? Lack::nothing : Lack::debug_info;
  }

  Binary& binary() { return binary_; }
  [[nodiscard]] bool stays_loaded() const { return stays_loaded_; }

  // A table that was read from a file which has been rewritten meanwhile is dropped.
  SymbolTable& symbols() {
    if (symbols_) return *symbols_;
    const ElfFile* whole = binary_.file_with_symbols();
    is_stripped_ = whole == nullptr;
    const ElfFile& source = is_stripped_ ? binary_.file() : *whole;
    symbols_.emplace(binary_, names_).read(source);
    return source.was_rewritten() ? symbols_.emplace(binary_, names_) : *symbols_;
  }
  // Whether only the dynamic symbols are left. It is known once symbols() was called.
  [[nodiscard]] bool is_stripped() const { return is_stripped_; }

  // The source code and the types are null without DWARF.
  SourceCode* source_code() {
    if (!source_code_ && program() != nullptr)
      source_code_.emplace(*dwarf_, program()->index, names_);
    return source_code_ ? &*source_code_ : nullptr;
  }
  types::Program* program() {
    if (!program_ && debug_info() != nullptr) program_.emplace(*debug_info());
    return program_ ? &*program_ : nullptr;
  }
  types::AccessTypes& access_types() {
    const auto start_of_variable = [this](u64 address) {
      const auto symbol = symbols().variable_at(address);
      return symbol ? std::optional(symbol->start) : std::nullopt;
    };
    const auto origin_of_variable = [this](u64 start, bool is_thread_local) {
      return symbols().origin_of_variable(start, is_thread_local);
    };
    if (!access_types_)
      access_types_.emplace(binary_, program(), start_of_variable, origin_of_variable);
    return *access_types_;
  }

  // Empty if all the DWARF that was needed so far could be read.
  [[nodiscard]] std::string_view dwarf_problem() const {
    return dwarf_ != nullptr ? std::string_view(dwarf_->problem()) : std::string_view();
  }

  void list_names(UsedNames& used) const {
    if (symbols_) symbols_->list_names(used);
    if (source_code_) source_code_->list_names(used);
  }

 private:
  const DebugInfo* debug_info() {
    if (!skips_dwarf_) dwarf_ = binary_.unopened_debug_info(pid_);
    return dwarf_ != nullptr && dwarf_->open() ? dwarf_ : nullptr;
  }

  Binary binary_;
  u32 pid_;
  NamePool& names_;
  bool skips_dwarf_;
  bool stays_loaded_ = binary_.file().stays_loaded();
  bool is_stripped_ = false;
  DebugInfo* dwarf_ = nullptr;
  std::optional<SymbolTable> symbols_;
  std::optional<types::Program> program_;
  std::optional<SourceCode> source_code_;
  std::optional<types::AccessTypes> access_types_;
};

BinaryNames::BinaryNames(std::string_view path, std::string_view id, u32 stamp, NamePool& names,
                         NameWarnings& warnings, LibraryDwarf library_dwarf)
    : path_(path),
      id_(id),
      stamp_(stamp),
      names_(names),
      account_(warnings.account_of(plain_path(path))),
      skips_separate_dwarf_(library_dwarf == LibraryDwarf::skip &&
                            (path.starts_with("/usr/lib") || path.starts_with("/lib"))) {}

BinaryNames::~BinaryNames() = default;

void BinaryNames::open(u32 pid, const Mapping& mapping) {
  if (contents_ || failure_ != Lack::nothing) return;
  if (relative_ != 0 && !open_root(pid)) pid = relative_;
  const WantedBinary wanted{path_, id_, mapping.inode, stamp_};
  FoundBinary found = find_binary(wanted, pid, mapping);
  if (found.file) {
    account_.has_some_dwarf = found.file->has_dwarf();
    contents_ = std::make_unique<Contents>(std::move(*found.file), wanted, pid, names_,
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
  note_dwarf_problem();
  // Nobody can get symbols for the vdso.
  if (!path_.starts_with('/')) code.lack_of_function = code.lack_of_srcline = Lack::nothing;
  return code_.emplace(file_offset, std::move(code)).first->second;
}

BinaryNames::Access BinaryNames::access_at(u64 file_offset, at_ip_role role) {
  const u64 key = 2 * file_offset + (role == AT_IP_FOLLOWS ? 1 : 0);
  if (const auto known = accesses_.find(key); known != accesses_.end()) return known->second;
  Access access = describe_access(file_offset, role);
  note_dwarf_problem();
  if (!path_.starts_with('/')) access.lack = Lack::nothing;
  return accesses_[key] = access;
}

BinaryNames::Access BinaryNames::describe_access(u64 file_offset, at_ip_role role) {
  const auto address = contents_ ? contents_->binary().address_of(file_offset) : std::nullopt;
  if (!address) return {{.untyped = Untyped::no_code}, failure_};
  types::AccessTypes& code = contents_->access_types();
  const types::TypedAccess found =
      role == AT_IP_FOLLOWS ? code.before(*address) : code.at(*address);
  const auto id_of = [this](const std::string& text) {
    return text.empty() ? std::nullopt : std::optional(names_.intern(text));
  };
  return {{id_of(found.type), id_of(found.member), found.why_not},
          found.why_not == Untyped::no_dwarf ? contents_->lack_without_dwarf() : Lack::nothing,
          found.place};
}

Binary* BinaryNames::binary() { return contents_ ? &contents_->binary() : nullptr; }

types::Program* BinaryNames::program() { return contents_ ? contents_->program() : nullptr; }

std::optional<u32> BinaryNames::function_starting_at(u64 address) {
  const auto symbol = contents_ ? contents_->symbols().function_at(address) : std::nullopt;
  return symbol && symbol->start == address ? std::optional(symbol->name) : std::nullopt;
}

void BinaryNames::list_names(UsedNames& used) const {
  if (contents_) contents_->list_names(used);
  for (const auto& [key, access] : accesses_) {
    used.add(access.name.type);
    used.add(access.name.member);
  }
  for (const auto& [offset, code] : code_) {
    used.add(code.function);
    used.add(code.srcline);
    for (const Frame& frame : code.frames) {
      used.add(frame.function);
      used.add(frame.file);
    }
  }
}

void BinaryNames::note_dwarf_problem() {
  if (contents_ && account_.dwarf_problem.empty())
    account_.dwarf_problem = contents_->dwarf_problem();
}

u32 BinaryNames::name_offset(u64 offset) {
  return names_.intern(fmt::format("{}+{:#x}", file_name_of(plain_path(path_)), offset));
}

BinaryNames::Code BinaryNames::describe(u64 file_offset) {
  const auto found = contents_ ? contents_->binary().address_of(file_offset) : std::nullopt;
  if (!found) {
    const u32 name = name_offset(file_offset);
    return {name, name, {}, {{name, {}, 0, true}}, failure_, failure_};
  }
  const u64 address = *found;

  Code code;
  SourceCode* source = contents_->source_code();
  auto levels = source != nullptr ? source->levels_at(address) : std::vector<SourceCode::Level>();
  if (levels.empty()) levels.emplace_back();
  if (const auto line =
          source == nullptr ? contents_->binary().go_functions().line_at(address) : std::nullopt) {
    levels[0].frame.file = names_.intern(line->file);
    levels[0].frame.line = line->number;
  }
  const auto with_origin = [this](u32 name, u32 origin) {
    return names_.intern(fmt::format("{} ({})", names_.text(name), names_.text(origin)));
  };
  for (SourceCode::Level& level : levels) {
    std::optional<u32>& name = level.frame.function;
    if (name && level.private_to &&
        (level.origin || contents_->symbols().has_several_functions(names_.text(*name))))
      name = with_origin(*name, level.origin.value_or(*level.private_to));
  }
  // The symbol is the name that callers use, where DWARF may have an internal alias. A header's
  // static function is the same in every file that has a copy.
  std::optional<u32>& outermost = levels.back().frame.function;
  if (const auto symbol = contents_->symbols().function_at(address)) {
    outermost = levels.back().is_from_header ? symbol->name : symbol->full_name;
    // The symbols know nothing of namesakes that are inlined everywhere, and would number files of
    // one name without those.
    const std::optional<u32> origin = levels.back().origin;
    if (origin && (symbol->full_name == symbol->name || origin != levels.back().private_to))
      outermost = with_origin(symbol->name, *origin);
  }
  if (!outermost) {
    const auto bounds = contents_->binary().unwound_function_at(address);
    const u64 start = bounds ? bounds->start : address;
    const auto symbol = contents_->symbols().function_at(start);
    const bool lacks_size = symbol && symbol->start == start && symbol->end == start + 1;
    outermost = lacks_size ? symbol->name : name_offset(start);
    levels.back().frame.lacks_symbol = !lacks_size;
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
      code.lack_of_srcline =
          contents_->is_stripped() ? Lack::symbols : contents_->lack_without_dwarf();
  }
  for (const SourceCode::Level& level : levels) code.frames.push_back(level.frame);
  return code;
}

std::optional<BinaryNames::Image> BinaryNames::image(const Mapping& code) const {
  if (!contents_) return {};
  const std::span<const GElf_Phdr> segments = contents_->binary().segments();
  const auto mapped = std::ranges::find_if(segments, [&code](const GElf_Phdr& segment) {
    return (segment.p_flags & PF_X) != 0 &&
           code.file_offset < segment.p_offset + segment.p_filesz &&
           segment.p_offset < code.file_offset + (code.end - code.start);
  });
  if (mapped == segments.end()) return {};
  const u64 bias = code.start - code.file_offset - (mapped->p_vaddr - mapped->p_offset);
  return Image{bias, bias + segments.front().p_vaddr,
               bias + segments.back().p_vaddr + segments.back().p_memsz,
               !contents_->stays_loaded()};
}

bool BinaryNames::is_segment(const Image& image, const Mapping& mapping) const {
  return std::ranges::any_of(contents_->binary().segments(), [&](const GElf_Phdr& segment) {
    return image.bias + segment.p_vaddr - segment.p_offset == mapping.start - mapping.file_offset;
  });
}

BinaryNames::Answer BinaryNames::variable_at(u64 address) {
  if (const auto symbol = contents_->symbols().variable_at(address)) return {symbol->full_name};
  return {{}, contents_->is_stripped() ? Lack::symbols : Lack::nothing};
}

BinaryNames::Answer BinaryNames::field_at(u64 address, u32 width) {
  const auto symbol = contents_->symbols().variable_at(address);
  if (!symbol) return variable_at(address);
  const u64 offset = address - symbol->start;
  field_ = names_.text(symbol->name);
  types::Program* program = contents_->program();
  const auto found = program != nullptr ? program->statics.at(symbol->start, offset) : std::nullopt;
  if (found && found->is_in_common_block) (field_ += '%') += dwarf::text(found->entry, DW_AT_name);
  if (found && (found->type->size != 0 || found->type->element != nullptr ||
                types::is_descriptor(*found->type))) {
    types::append_field_path(field_, program->reader, *found->type, found->offset, width);
  } else if (offset != 0 || symbol->end - symbol->start > sizeof(u64)) {
    fmt::format_to(std::back_inserter(field_), "+{:#x}", offset);
  }
  field_ += names_.text(symbol->full_name).substr(names_.text(symbol->name).size());
  note_dwarf_problem();
  return {names_.intern(field_),
          program != nullptr ? Lack::nothing : contents_->lack_without_dwarf()};
}

}  // namespace addrtop
