#include "symbols/plt_stubs.h"

#include "binary/elf_symbols.h"
#include "decode/function_code.h"

namespace addrtop {
namespace {

// The place from which an instruction loads, after an `adrp` that gave `page`.
std::optional<u64> slot_read_by(const decode::Instruction& instruction, u64 address, u64 page) {
  if (!instruction.memory || !instruction.memory->loads) return {};
  const decode::Sum& sum = instruction.memory->address;
  return sum.constant + (sum.terms[0].number == decode::instruction_start ? address : page);
}

}  // namespace

// Each linker has its own sizes of stubs, but all end one with the jump through its slot. What
// follows that, up to the next aligned address, is padding or the way to the lazy binder.
void for_each_plt_stub(const Binary& binary,
                       const std::function<void(std::string_view target, Bounds)>& visit) {
  const ElfFile& file = binary.file();
  const auto isa = decode::isa_of(file.header());
  if (!isa) return;
  std::optional<std::unordered_map<u64, std::string>> targets;
  for (const char* name : {".plt", ".plt.sec", ".plt.got"}) {
    GElf_Shdr section;
    if (gelf_getshdr(file.section(name), &section) == nullptr ||
        section.sh_size > file.reading_limit())
      continue;
    if (!targets) targets = symbols_by_slot(file);
    const std::vector<u8> code = binary.read_code(section.sh_addr, section.sh_size);
    const u64 alignment = isa == decode::Isa::arm64 ? 4 : section.sh_entsize == 8 ? 8 : 16;
    u64 start = 0;
    u64 page = 0;
    auto target = targets->end();
    for (u64 offset = 0; offset < code.size();) {
      const auto instruction = decode::decode_instruction(*isa, decode::Code(code).subspan(offset));
      if (!instruction) break;
      const u64 address = section.sh_addr + offset;
      if (instruction->result && instruction->result->terms[0].part == decode::Term::Part::page)
        page = (address & ~u64{0xfff}) + instruction->result->constant;
      if (const auto slot = slot_read_by(*instruction, address, page))
        target = targets->find(*slot);
      offset += instruction->length;
      if (instruction->flow == decode::Flow::next &&
          (offset - instruction->length != start || !instruction->is_padding))
        continue;
      offset = (offset + alignment - 1) / alignment * alignment;
      if (target != targets->end())
        visit(target->second, {section.sh_addr + start, offset - start});
      target = targets->end();
      start = offset;
    }
  }
}

}  // namespace addrtop
