#include "decode/recipe_writer.h"

#include <algorithm>

#include "binary/mapped_file.h"
#include "decode/function_code.h"

namespace addrtop::decode {
namespace {

constexpr std::size_t most_open_files = 128;
constexpr std::size_t memory_budget = std::size_t{64} << 20;
constexpr std::string_view vdso_name = "[vdso]";

Code code_of(const at_machine& machine) {
  return {reinterpret_cast<const u8*>(machine.code), sizeof machine.code};
}

// `address` is the file's own for the sampled ip.
bool agrees_with_memory(const FunctionCode& function, u64 address, const at_machine& machine) {
  const u64 ip = machine.registers[AT_REGISTER_IP];
  const u64 first = address - (ip - at_code_start(ip));
  const Code seen = code_of(machine);
  for (std::size_t i = 0; i < seen.size(); ++i) {
    if (machine.code[i / 8] == 0 || !function.contains(first + i)) continue;
    if (function.bytes()[first + i - function.start()] != seen[i]) return false;
  }
  return true;
}

// Instructions of a fixed width need no boundaries, but who jumps here stays unknown.
Ways ways_from_arm64_bytes(const at_machine& machine) {
  constexpr u64 width = 4;
  const u64 ip = machine.registers[AT_REGISTER_IP];
  const u64 before = ip - width - at_code_start(ip);
  if (machine.code[before / 8] == 0) return no_ways(AT_UNREADABLE_CODE);
  const Code pair = code_of(machine).subspan(before, 2 * width);
  FunctionCode function(Isa::arm64, ip - width, {pair.begin(), pair.end()});
  function.expect_hidden_jumps();
  return ways_to(function, ip);
}

}  // namespace

struct RecipeWriter::FileCode {
  explicit FileCode(ElfFile file) : binary(std::move(file)) {}

  Binary binary;
  DecodedFunctions functions{binary};
};

RecipeWriter::RecipeWriter(const ProcessTable& processes, Isa isa)
    : processes_(processes), isa_(isa) {}

RecipeWriter::~RecipeWriter() = default;

Ways RecipeWriter::ways_for(u32 pid, const at_machine& machine, bool has_code) {
  if (isa_ == Isa::arm64 && machine.is_32_bit != 0) return no_ways(AT_UNSUPPORTED_FORM);
  if (has_code && machine.code[AT_CODE_WORDS_BEFORE] == 0) return no_ways(AT_UNREADABLE_CODE);
  const Ways ways = ways_from_file(pid, machine, has_code);
  const bool has_failed =
      ways[0].access == AT_NO_BOUNDARIES || ways[0].access == AT_UNREADABLE_CODE;
  return has_failed && has_code && isa_ == Isa::arm64 ? ways_from_arm64_bytes(machine) : ways;
}

Ways RecipeWriter::ways_from_file(u32 pid, const at_machine& machine, bool has_code) {
  const u64 ip = machine.registers[AT_REGISTER_IP];
  const Mapping* mapping = processes_.mapping_at(pid, ip);
  if (mapping == nullptr) return no_ways(AT_UNREADABLE_CODE);
  const std::string_view name = processes_.names().text(mapping->name);
  const bool is_vdso = name == vdso_name;
  // A JIT that must not write to its code maps shared memory twice.
  const bool is_memory = mapping->inode == 0 || name.starts_with("/dev/zero");
  if (is_memory && !is_vdso) return no_ways(AT_NO_BOUNDARIES);
  // A 32-bit process has another vdso than ours.
  if (is_vdso && ip >> 32 == 0) return no_ways(AT_UNREADABLE_CODE);

  const OpenFile& file = file_of(pid, *mapping);
  if (!file.code) {
    const bool is_generated = file.is_readable || name.starts_with("/memfd:");
    return no_ways(is_generated ? AT_NO_BOUNDARIES : AT_UNREADABLE_CODE);
  }
  const auto address =
      file.code->binary.address_of(ip - mapping->start + (is_vdso ? 0 : mapping->file_offset));
  const FunctionCode* function = address ? file.code->functions.function_at(*address) : nullptr;
  if (function == nullptr) return no_ways(AT_NO_BOUNDARIES);
  if (has_code && (machine.is_32_bit != 0) != (function->isa() == Isa::x86_32))
    return no_ways(AT_UNSUPPORTED_FORM);
  if (has_code && !agrees_with_memory(*function, *address, machine))
    return no_ways(AT_UNREADABLE_CODE);
  return ways_to(*function, *address);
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
    file.code = elf ? std::make_unique<FileCode>(std::move(*elf)) : nullptr;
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
