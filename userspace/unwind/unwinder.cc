#include "unwind/unwinder.h"

#include <sys/mman.h>

#include <bit>

#include "binary/file_search.h"
#include "binary/mapped_file.h"

namespace addrtop::unwind {
namespace {

// A frame takes two words or more, so only tables that lead in a circle get this far.
constexpr std::size_t max_frames = AT_MAX_EXTRA_WORDS / 2;

}  // namespace

Unwinder::Chain Unwinder::unwind(const Sample& sample, bool starts_at_return) {
  frames_.clear();
  bool is_whole = false;
  if (architecture_ != nullptr) {
    const Registers registers = registers_of(sample);
    const StackCopy stack{registers.get(architecture_->sp).value_or(0),
                          extra_block(sample, AT_EXTRA_USER_STACK)};
    is_whole = walk(sample.pid, registers, stack, starts_at_return);
  }
  if (frames_.empty() && has(sample, AT_HAS_IP) && !has(sample, AT_IN_KERNEL))
    frames_.push_back(sample.ip);
  return {frames_, is_whole};
}

void Unwinder::drop_nameless_tables() {
  std::erase_if(tables_,
                [this](const auto& entry) { return processes_.names().text(entry.first).empty(); });
}

Registers Unwinder::registers_of(const Sample& sample) const {
  const auto block = extra_block(sample, AT_EXTRA_USER_REGISTERS);
  const u64 mask = block.empty() ? 0 : block[0];
  Registers registers;
  for (unsigned number = 0; number < architecture_->perf_numbers.size(); ++number) {
    const u64 its_bit = u64{1} << architecture_->perf_numbers[number];
    const std::size_t place = 1 + static_cast<std::size_t>(std::popcount(mask & (its_bit - 1)));
    if ((mask & its_bit) != 0 && place < block.size()) registers.set(number, block[place]);
  }
  return registers;
}

bool Unwinder::walk(u32 pid, Registers registers, const StackCopy& stack, bool is_return_address) {
  while (frames_.size() < max_frames) {
    const auto pc = registers.get(architecture_->pc);
    const auto sp = registers.get(architecture_->sp);
    if (!pc || !sp) return false;
    if (*pc == 0) return is_return_address;
    // A call can be the last instruction of its function.
    const u64 instruction = is_return_address ? *pc - 1 : *pc;
    const Mapping* code = code_at(pid, instruction);
    if (code != nullptr || frames_.empty()) frames_.push_back(*pc);
    FrameTable* table = code != nullptr ? table_of(pid, *code) : nullptr;
    const FrameRule* rule =
        table != nullptr ? table->rule_at(instruction - code->start + code->file_offset) : nullptr;
    if (rule == nullptr) return false;
    if (rule->is_outermost) return true;

    rule->apply(*architecture_, stack, registers);
    is_return_address = !rule->is_signal_frame;
    // A handler may have run on a stack of its own.
    if (is_return_address && registers.get(architecture_->sp) < sp) return false;
  }
  return false;
}

const Mapping* Unwinder::code_at(u32 pid, u64 address) const {
  const Mapping* mapping = processes_.mapping_at(pid, address);
  if (mapping == nullptr || (mapping->protection & PROT_EXEC) == 0) return nullptr;
  // A return probe has put that address in the place of the caller's.
  return processes_.names().text(mapping->name) == "[uprobes]" ? nullptr : mapping;
}

FrameTable* Unwinder::table_of(u32 pid, const Mapping& mapping) {
  const NamePool& names = processes_.names();
  // Nothing else can prove that a file is still the one that was mapped.
  const bool is_own_vdso = !mapping.build_id && is_live_ && mapping.start >> 32 != 0 &&
                           names.text(mapping.name) == "[vdso]";
  if (!mapping.build_id && !is_own_vdso) return nullptr;
  const auto [entry, is_new] = tables_.try_emplace(mapping.build_id.value_or(mapping.name));
  if (is_new) {
    const WantedBinary wanted{std::string(names.text(mapping.name)),
                              std::string(is_own_vdso ? "" : names.text(*mapping.build_id))};
    auto file = is_own_vdso ? ElfFile::own_vdso() : find_binary(wanted, pid, mapping).file;
    const auto find_debug_file = [wanted](const ElfFile& binary) {
      return find_debug_file_in(open_root(static_cast<u32>(::getpid())),
                                debug_file_for(binary, wanted));
    };
    if (file && file->is_made_for(*architecture_))
      entry->second.emplace(std::move(*file), find_debug_file, *architecture_);
  }
  return entry->second ? &*entry->second : nullptr;
}

}  // namespace addrtop::unwind
