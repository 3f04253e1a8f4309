#include "decode/recipe_writer.h"

#include <algorithm>

#include "binary/mapped_file.h"
#include "decode/carried_code.h"
#include "system/procfs.h"

namespace addrtop::decode {
namespace {

constexpr std::size_t most_open_files = 128;
constexpr std::size_t memory_budget = std::size_t{64} << 20;
constexpr std::size_t kernel_budget = std::size_t{2} << 20;
constexpr std::string_view vdso_name = "[vdso]";

std::optional<Bounds> code_segment_at(const Binary& binary, u64 address) {
  for (const GElf_Phdr& segment : binary.segments()) {
    if ((segment.p_flags & PF_X) != 0 && address - segment.p_vaddr < segment.p_filesz)
      return Bounds{segment.p_vaddr, segment.p_filesz};
  }
  return {};
}

}  // namespace

struct RecipeWriter::FileCode {
  FileCode(ElfFile file, u64 number) : binary(std::move(file)), owner(~number) {}

  Binary binary;
  DecodedFunctions functions{binary};
  u64 owner;  // of its inferred code, and so unlike any pid
};

RecipeWriter::RecipeWriter(const ProcessTable& processes, Isa isa)
    : processes_(processes), isa_(isa) {}

RecipeWriter::~RecipeWriter() = default;

void RecipeWriter::read_kernel_with(CodeReader reader, bool shows_addresses) {
  reader.read = [this, read = std::move(reader.read)](u64 address, u64 size) {
    kernel_credit_.spend(size);
    return read(address, size);
  };
  kernel_.emplace(isa_, std::move(reader), kernel_budget);
  shows_kernel_addresses_ = shows_addresses;
}

void RecipeWriter::note_functions(const ProcessEvent& event) {
  using Kind = ProcessEvent::Kind;
  if (event.kind == Kind::exec || (event.kind == Kind::exit && event.pid == event.tid))
    jit_functions_.erase(event.pid);
  if (event.kind != Kind::symbol || event.pid == kernel_pid || event.length == 0) return;
  if (!jit_functions_.contains(event.pid)) {
    // The last lines of a map are read after its process's exit.
    std::erase_if(jit_functions_,
                  [this](const auto& entry) { return processes_.mappings(entry.first).empty(); });
  }
  RangeMap<JitFunction>& functions = jit_functions_[event.pid];
  const u64 end = end_of_range(event);
  const JitFunction* across = functions.covering(event.start);
  functions.erase(across != nullptr ? across->start : event.start, end - 1);
  functions.put({event.start, end});
}

Ways RecipeWriter::ways_for(u32 pid, const at_machine& machine, bool has_code) {
  if (at_is_in_kernel(&machine)) return ways_in_kernel(machine);
  if (isa_ == Isa::arm64 && machine.is_32_bit != 0) return no_ways(AT_UNSUPPORTED_FORM);
  if (has_code && machine.code[AT_CODE_WORDS_BEFORE] == 0) return no_ways(AT_UNREADABLE_CODE);
  const Ways ways = ways_in_process(pid, machine, has_code);
  // Instructions of one width are sure enough to stand in for a file that may yet be found.
  const u32 reason = ways.list[0].access;
  const bool has_failed =
      reason == AT_NO_BOUNDARIES || (reason == AT_UNREADABLE_CODE && isa_ == Isa::arm64);
  if (!has_failed || !has_code) return ways;
  return ways_from_carried_code(machine.is_32_bit != 0 ? Isa::x86_32 : isa_, machine, Mode::user);
}

Ways RecipeWriter::ways_in_kernel(const at_machine& machine) {
  const u64 ip = machine.registers[AT_REGISTER_IP];
  const FunctionCode* function =
      kernel_ && kernel_credit_.earn() ? kernel_->function_at(ip) : nullptr;
  // The kernel patches itself, and modules pass their addresses on.
  if (kernel_ && function != nullptr && !agrees_with_memory(*function, ip, machine)) {
    kernel_->forget();
    function = kernel_->function_at(ip);
  }
  Ways ways =
      function != nullptr && function->index_at(ip) && agrees_with_memory(*function, ip, machine)
          ? ways_to(*function, ip, Mode::kernel)
          : ways_from_carried_code(isa_, machine, Mode::kernel);
  if (!shows_kernel_addresses_) {
    for (at_way& way : ways.list) way.traits |= AT_WAY_HIDES_KERNEL;
  }
  return ways;
}

Ways RecipeWriter::ways_in_process(u32 pid, const at_machine& machine, bool has_code) {
  const u64 ip = machine.registers[AT_REGISTER_IP];
  const Mapping* mapping = processes_.mapping_at(pid, ip);
  if (mapping == nullptr) return no_ways(AT_UNREADABLE_CODE);
  const std::string_view name = processes_.names().text(mapping->name);
  const bool is_vdso = name == vdso_name;
  // A 32-bit process has another vdso than ours.
  if (is_vdso && ip >> 32 == 0) return no_ways(AT_UNREADABLE_CODE);
  // A JIT that must not write to its code maps shared memory twice.
  const bool is_memory =
      mapping->inode == 0 || name.starts_with("/dev/zero") || name.starts_with("/anon_hugepage");
  if (is_vdso || !is_memory) {
    const OpenFile& file = file_of(pid, *mapping);
    const u64 offset = ip - mapping->start + (is_vdso ? 0 : mapping->file_offset);
    if (file.code) return ways_from_file(*file.code, offset, machine, has_code);
    if (!file.is_readable && !name.starts_with("/memfd:")) return no_ways(AT_UNREADABLE_CODE);
  }
  // Without the sample's own bytes, nothing tells whether the code has changed since.
  return has_code ? ways_from_memory(pid, *mapping, machine) : no_ways(AT_NO_BOUNDARIES);
}

Ways RecipeWriter::ways_from_file(FileCode& file, u64 offset, const at_machine& machine,
                                  bool has_code) {
  const auto isa = isa_of(file.binary.file().header());
  const auto address = file.binary.address_of(offset);
  if (!isa || !address) return no_ways(AT_NO_BOUNDARIES);
  if (has_code && (machine.is_32_bit != 0) != (isa == Isa::x86_32))
    return no_ways(AT_UNSUPPORTED_FORM);
  if (const FunctionCode* function = file.functions.function_at(*address)) {
    if (has_code && !agrees_with_memory(*function, *address, machine))
      return no_ways(AT_UNREADABLE_CODE);
    if (function->index_at(*address)) return ways_to(*function, *address);
  }
  const auto segment = code_segment_at(file.binary, *address);
  if (!segment) return no_ways(AT_NO_BOUNDARIES);
  const auto read = [&file](u64 start, u64 size) { return file.binary.read_code(start, size); };
  return inferred_
      .ways_at(*address, {file.owner, *isa, *segment, {}, read}, has_code ? &machine : nullptr)
      .value_or(no_ways(AT_NO_BOUNDARIES));
}

Ways RecipeWriter::ways_from_memory(u32 pid, const Mapping& mapping, const at_machine& machine) {
  const u64 ip = machine.registers[AT_REGISTER_IP];
  InferredCode::Source source{
      .owner = pid,
      .isa = machine.is_32_bit != 0 ? Isa::x86_32 : isa_,
      .whole = {mapping.start, mapping.end - mapping.start},
      .function = {},
      .read = [pid](u64 start, u64 size) { return read_process_memory(pid, start, size); }};
  // The target writes the map, so it must not lead us to read other memory, such as a device's.
  const auto functions = jit_functions_.find(pid);
  if (const auto* found =
          functions != jit_functions_.end() ? functions->second.covering(ip) : nullptr;
      found != nullptr && found->start >= mapping.start && found->end <= mapping.end)
    source.function = Bounds{found->start, found->end - found->start};
  return inferred_.ways_at(ip, source, &machine).value_or(no_ways(AT_NO_BOUNDARIES));
}

const RecipeWriter::OpenFile& RecipeWriter::file_of(u32 pid, const Mapping& mapping) {
  stay_in_budget();
  OpenFile& file = files_[{mapping.device, mapping.inode, mapping.name}];
  file.last_use = ++uses_;
  // Another process may reach a file that the last could not, or run one that was rewritten since.
  if (std::exchange(file.checked_for, pid) != pid &&
      (!file.code || file.code->binary.file().was_rewritten())) {
    const std::string name(processes_.names().text(mapping.name));
    auto opened = name == vdso_name
                      ? copy_own_vdso()
                      : open_mapped_file(pid, name, mapping.inode, mapping.start, mapping.end);
    file.is_readable = static_cast<bool>(opened);
    auto elf = ElfFile::from(std::move(opened), ElfFile::Access::never_mapped);
    file.code = elf ? std::make_unique<FileCode>(std::move(*elf), uses_) : nullptr;
  }
  return file;
}

void RecipeWriter::stay_in_budget() {
  while (files_.size() > 1) {
    std::size_t used = 0;
    for (const auto& [key, file] : files_) {
      if (file.code) used += file.code->binary.memory_used() + file.code->functions.memory_used();
    }
    if (used <= memory_budget && files_.size() <= most_open_files) return;
    files_.erase(std::ranges::min_element(files_, {},
                                          [](const auto& entry) { return entry.second.last_use; }));
  }
}

}  // namespace addrtop::decode
