#include "unwind/unwinder.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>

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
    const auto chain = extra_block(sample, AT_EXTRA_USER_CHAIN);
    const Links links{chain.subspan(chain.empty() ? 0 : 1),
                      registers.get(architecture_->frame_pointer)};
    is_whole = walk(sample.pid, registers, stack, links, starts_at_return);
  }
  if (frames_.empty() && has(sample, AT_HAS_IP) && !has(sample, AT_IN_KERNEL))
    frames_.push_back(sample.ip);
  return {frames_, is_whole};
}

Unwinder::Chain Unwinder::check(const Sample& sample, bool may_be_unwound) {
  const auto chain = extra_block(sample, AT_EXTRA_USER_CHAIN);
  // Without the process's mappings there is nothing to go by, and no frame will have a name.
  if (chain.empty() || architecture_ == nullptr || processes_.mappings(sample.pid).empty())
    return {chain, true};
  const auto is_outermost = [](const Code& code) {
    return code.rule != nullptr && code.rule->is_outermost;
  };
  if (may_be_unwound && is_outermost(describe(sample.pid, chain.back() - 1))) return {chain, true};
  frames_.assign(1, chain[0]);
  const Code code = describe(sample.pid, chain[0]);
  const auto callers = chain.subspan(chain.size() > 1 && chain[1] == unsure_frame ? 2 : 1);
  const bool is_whole =
      is_outermost(code) || (is_trusted_to_link(code) && follow_links(sample.pid, callers));
  // Generated code has no link of its own at its first and last instructions, nor in stubs, and
  // only the stack would show that.
  if (frames_.size() > 1 && (code.kind == Code::of_java || code.kind == Code::of_node))
    frames_.insert(frames_.begin() + 1, unsure_frame);
  return {frames_, is_whole};
}

void Unwinder::drop_nameless_tables() {
  std::erase_if(tables_, [this](const auto& entry) {
    const auto [path, build_id, stamp] = entry.first;
    return processes_.names().text(path).empty() || processes_.names().text(build_id).empty();
  });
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

// On arm64, Go links a frame just below its stack pointer.
void Unwinder::Links::skip_below(u64 sp, const StackCopy& stack) {
  while (frame_pointer && *frame_pointer < sp - sizeof(u64)) {
    const bool is_in_step =
        !callers.empty() && stack.at(*frame_pointer + sizeof(u64)) == callers[0];
    frame_pointer = is_in_step ? stack.at(*frame_pointer) : std::nullopt;
    if (is_in_step) callers = callers.subspan(1);
  }
}

bool Unwinder::walk(u32 pid, Registers registers, const StackCopy& stack, Links links,
                    bool is_return_address) {
  const unsigned fp_number = architecture_->frame_pointer;
  while (frames_.size() < max_frames) {
    const auto pc = registers.get(architecture_->pc);
    const auto sp = registers.get(architecture_->sp);
    if (!pc || !sp) return false;
    if (*pc == 0) return is_return_address;
    // A call can be the last instruction of its function.
    const Code code = describe(pid, is_return_address ? *pc - 1 : *pc);
    if (code.kind != Code::none || frames_.empty()) frames_.push_back(*pc);
    if (code.kind == Code::none || code.kind == Code::unreadable) return false;
    links.skip_below(*sp, stack);

    if (code.rule == nullptr) {
      const auto link = registers.get(fp_number);
      if (!link || !has_own_link(code, pid, *sp, *link, stack)) return false;
      const auto caller = stack.at(*link + sizeof(u64));
      // Only on x86-64 does the link tell where the caller's stack begins.
      if (!caller || architecture_->machine != EM_X86_64) {
        return link == links.frame_pointer && (caller || is_trusted_to_link(code)) &&
               follow_links(pid, links.callers);
      }
      registers = {};
      registers.set(architecture_->pc, caller);
      registers.set(architecture_->sp, *link + 2 * sizeof(u64));
      registers.set(fp_number, stack.at(*link));
      if (*caller == 0) return false;
      is_return_address = true;
      continue;
    }
    if (code.rule->is_outermost) return true;
    code.rule->apply(*architecture_, stack, registers);
    const auto frame = registers.get(architecture_->sp);
    if (!registers.get(architecture_->pc)) {
      return frame && code.rule->link_offset &&
             *frame + static_cast<u64>(*code.rule->link_offset) == links.frame_pointer &&
             follow_links(pid, links.callers);
    }
    is_return_address = !code.rule->is_signal_frame;
    // A handler may have run on a stack of its own.
    if (is_return_address && frame < sp) return false;
  }
  return false;
}

// The first of `callers` is known to be true.
bool Unwinder::follow_links(u32 pid, std::span<const u64> callers) {
  while (!callers.empty()) {
    const u64 address = callers[0] & architecture_->address_mask;
    const Code code = describe(pid, address - 1);
    if (code.kind == Code::none) return false;
    frames_.push_back(address);
    callers = callers.subspan(1);
    if (code.rule != nullptr && code.rule->is_outermost) return true;
    if (!is_trusted_to_link(code)) return false;
    // Nothing tells whether a chain should go on from a file that is not here.
    if (callers.empty()) return code.kind == Code::unreadable;
  }
  return false;
}

// Code without tables may have left the frame pointer of an outer function in the register. Its own
// return address then lies on the stack below that link. So do those of calls that have returned,
// and only for known runtimes can the two be told apart: Java always saves the register next to the
// return address, and V8 links every frame that it has begun.
bool Unwinder::has_own_link(const Code& code, u32 pid, u64 sp, u64 frame_pointer,
                            const StackCopy& stack) const {
  constexpr u64 largest_frame = u64{1} << 20;
  if (frame_pointer - sp > largest_frame || frame_pointer % sizeof(u64) != 0) return false;
  const u64 end =
      code.kind == Code::of_node ? std::min(frame_pointer, sp + 2 * sizeof(u64)) : frame_pointer;
  // An interrupted function may have saved nothing yet.
  bool may_be_return = frames_.size() == 1;
  for (u64 place = sp; place < end; place += sizeof(u64)) {
    const auto word = stack.at(place);
    if (!word) break;
    if ((may_be_return || code.kind == Code::without_rule) &&
        code_at(pid, *word & architecture_->address_mask) != nullptr)
      return false;
    may_be_return = *word == frame_pointer;
  }
  return true;
}

// Whether the link that the kernel followed out of this code is taken for its own, with no stack to
// tell. A recording from elsewhere would lose all its callers if files had to be readable for that.
bool Unwinder::is_trusted_to_link(const Code& code) const {
  if (code.rule != nullptr) return code.rule->link_offset.has_value();
  return code.kind == Code::of_java || code.kind == Code::of_node ||
         (code.kind == Code::unreadable && !is_live_);
}

Unwinder::Code Unwinder::describe(u32 pid, u64 address) {
  const Mapping* code = code_at(pid, address);
  if (code == nullptr) return {Code::none};
  FrameTable* table = table_of(pid, *code);
  if (table != nullptr) {
    if (const FrameRule* rule = table->rule_at(address - code->start + code->file_offset))
      return {Code::with_rule, rule};
  } else if (const std::string_view name = processes_.names().text(code->name);
             name == "[vdso]" || is_path_on_disk(name)) {
    return {Code::unreadable};
  }
  const Runtime runtime = runtimes_.of(pid);
  // V8's stubs lie in Node's file, and have no tables either.
  if (runtime == Runtime::node) return {Code::of_node};
  return {runtime == Runtime::java && table == nullptr ? Code::of_java : Code::without_rule};
}

const Mapping* Unwinder::code_at(u32 pid, u64 address) const {
  const Mapping* mapping = processes_.mapping_at(pid, address);
  if (mapping == nullptr || (mapping->protection & PROT_EXEC) == 0) return nullptr;
  // A return probe has put that address in the place of the caller's.
  return processes_.names().text(mapping->name) == "[uprobes]" ? nullptr : mapping;
}

FrameTable* Unwinder::table_of(u32 pid, const Mapping& mapping) {
  const auto [entry, is_new] = tables_.try_emplace(code_file_key(mapping));
  auto found = is_new ? open_code_file(pid, mapping, processes_.names(), is_live_) : std::nullopt;
  if (found && found->file.is_made_for(*architecture_)) {
    const auto find_debug_file = [wanted = found->identity](const ElfFile& binary) {
      return find_debug_file_in(open_root(static_cast<u32>(::getpid())),
                                debug_file_for(binary, wanted));
    };
    entry->second.emplace(std::move(found->file), find_debug_file, *architecture_,
                          found->identity.path == "[vdso]");
  }
  return entry->second ? &*entry->second : nullptr;
}

}  // namespace addrtop::unwind
