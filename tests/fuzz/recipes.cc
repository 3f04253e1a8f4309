// From a target's code to the address of a timer sample.
#include "decode/carried_code.h"
#include "decode/function_code.h"
#include "decode/ways.h"
#include "fuzz/target.h"
#include "model/sample.h"
#include "support/process.h"

namespace fuzz {
namespace {

using namespace addrtop;

void follow_recipe(const decode::FunctionCode& function, u64 ip, u64 register_seed) {
  at_recipe recipe{};
  recipe.ways = decode::ways_to(function, ip,
                                is_kernel_address(ip) ? decode::Mode::kernel : decode::Mode::user);
  at_machine machine{};
  for (u64& value : machine.registers) value = register_seed = at_mix(register_seed, ip);
  machine.registers[AT_REGISTER_IP] = ip;

  u64 covered = 0;
  for (const at_way& way : recipe.ways.list) {
    if (way.when == 0) continue;
    require((covered & way.when) == 0, "at most one way applies");
    covered |= way.when;
    for (const u8 number : {way.place.base, way.place.indexes[0].number,
                            way.place.indexes[1].number, way.place.segment})
      require(number < AT_REGISTER_COUNT || number == AT_NO_REGISTER, "a register exists");

    machine.conditions = static_cast<u32>(std::countr_zero(way.when));
    Sample sample{};
    sample.ip = ip;
    at_follow_recipe(&recipe, &machine, &sample);
    const u32 recovery = at_recovery_of(&sample);
    const bool is_recovered = at_is_recovered(recovery);
    require(recovery != 0 && recovery < AT_RECOVERY_COUNT, "a sample has a known recovery");
    require(has(sample, AT_HAS_ADDR) == is_recovered, "a sample has an address or a reason");
    require(!is_recovered || sample.op != 0, "an access has a kind");
    require(sample.ip == ip || function.contains(sample.ip), "a sample stays in its function");
  }
}

// A byte for the instruction set, the function's address, and its code.
void run_recipes(std::string_view input) {
  const auto isa = static_cast<decode::Isa>(take<u8>(input) % 3);
  const auto start = take<u64>(input);
  const decode::FunctionCode function(isa, start, {input.begin(), input.end()});
  for (const auto& exit : function.exits())
    require(!function.contains(exit.target), "an exit leaves the function");
  for (u64 offset = 0; offset <= input.size(); ++offset)
    follow_recipe(function, start + offset, start);
  const decode::FunctionCode stretch(isa, start, {input.begin(), input.end()},
                                     decode::FunctionCode::Extent::rough);
  for (u32 offset = 0; offset <= input.size(); offset += 5) {
    follow_recipe(stretch, start + offset, start);
    require(decode::agreed_start(isa, stretch.bytes(), offset) < offset, "a start comes first");
  }
}

Seeds recipe_seeds() {
  using namespace std::string_literals;
  const std::string start = "\0\0\x40\0\0\0\0\0"s;
  // A chained load in a loop, `count++` by the ip, a load through fs, `rep movsb`, a call, a
  // gather.
  const std::string x86 =
      "\x48\x89\xf1\x48\xc1\xe1\x06\x49\x8b\x0c\x0b\x48\x39\x0f\x75\xf0"
      "\x8b\x05\x10\0\0\0\xff\xc0\x89\x05\x08\0\0\0\x64\x48\x8b\x04\x25\x28\0\0\0"
      "\xf3\xa4\xe8\0\0\0\0\xc4\xe2\x6d\x90\x04\x88\x50\xc3\x90"s;
  // add, ldr by a register, stp with writeback, ldadd, ldr of a literal, cbnz, ret.
  const auto arm64 = std::to_array<u32>(
      {0x8b011800, 0xf8627800, 0xa9bf7bfd, 0xf8210062, 0x58000041, 0xb5ffff61, 0xd65f03c0});
  return {'\0' + start + x86, '\1' + start + x86,
          '\2' + start + std::string(reinterpret_cast<const char*>(arm64.data()), sizeof arm64)};
}

// An ELF file, whose functions are found by its symbols and unwinding tables.
void run_code_file(std::string_view input) {
  auto file = ElfFile::from(memory_file(input), ElfFile::Access::never_mapped);
  if (!file) return;
  Binary binary(std::move(*file));
  decode::DecodedFunctions functions(binary);
  for (u64 offset = 0; offset < input.size(); offset += input.size() / 12 + 1) {
    const auto address = binary.address_of(offset);
    const decode::FunctionCode* function = address ? functions.function_at(*address) : nullptr;
    if (function == nullptr) continue;
    require(function->contains(*address), "a function holds the address that found it");
    follow_recipe(*function, *address, offset);
  }
}

Seeds code_file_seeds() { return {test::read_file(path_of(copy_own_vdso()))}; }

}  // namespace

Target recipes_target() { return {run_recipes, recipe_seeds, 128, 1500}; }
Target code_file_target() { return {run_code_file, code_file_seeds, 32'768, 500}; }

}  // namespace fuzz
