#include "unwind/unwinder.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <bit>

#include "symbols/mapped_file.h"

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
  const auto [entry, is_new] = tables_.try_emplace({mapping.name, mapping.inode, mapping.build_id});
  if (is_new) {
    auto image = open_image(pid, mapping);
    const bool is_the_one =
        image && image->machine() == architecture_->machine &&
        (!mapping.build_id || image->build_id() == processes_.names().text(*mapping.build_id));
    if (is_the_one) entry->second.emplace(std::move(*image), *architecture_);
  }
  return entry->second ? &*entry->second : nullptr;
}

std::optional<ProgramImage> Unwinder::open_image(u32 pid, const Mapping& mapping) const {
  const std::string path(processes_.names().text(mapping.name));
  if (path == "[vdso]") {
    const bool is_64_bit = mapping.start >> 32 != 0;
    return (is_live_ && is_64_bit) || mapping.build_id ? ProgramImage::of_own_vdso() : std::nullopt;
  }
  if (!path.starts_with('/')) return {};
  if (auto file = open_mapped_file(pid, path, mapping.inode))
    return ProgramImage::of_file(std::move(file));
  // A copy is as good, if its build id proves it one.
  struct stat copy {};
  if (!mapping.build_id || ::stat(path.c_str(), &copy) != 0) return {};
  return ProgramImage::of_file(open_mapped_file(pid, path, copy.st_ino));
}

}  // namespace addrtop::unwind
