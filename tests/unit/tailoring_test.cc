// Programs that are tailored to their settings, held against the kernel's runs of the originals.
#include "capture/bpf/tailoring.h"

#include <bpf/bpf.h>

#include <random>

#include "rings/unique_fd.h"
#include "support/catch.h"

namespace test {
namespace {

using addrtop::u32;
using addrtop::u64;
using addrtop::u8;
using BpfCode = std::vector<bpf_insn>;

bpf_insn bpf_instruction(int code, u64 destination, u64 source, int offset, u64 number) {
  bpf_insn made{static_cast<u8>(code), 0, 0, static_cast<__s16>(offset), static_cast<int>(number)};
  made.dst_reg = destination & 0xfU;
  made.src_reg = source & 0xfU;
  return made;
}

// A frozen map of a few words, as libbpf makes one for read-only data.
struct FrozenSettings {
  explicit FrozenSettings(std::span<const u64> words) {
    bpf_map_create_opts options{};
    options.sz = sizeof options;
    options.map_flags = BPF_F_RDONLY_PROG;
    map =
        addrtop::rings::UniqueFd(bpf_map_create(BPF_MAP_TYPE_ARRAY, "settings", sizeof(u32),
                                                static_cast<u32>(words.size_bytes()), 1, &options));
    const u32 only = 0;
    REQUIRE(bpf_map_update_elem(map.get(), &only, words.data(), BPF_ANY) == 0);
    REQUIRE(bpf_map_freeze(map.get()) == 0);
    const auto* bytes = reinterpret_cast<const u8*>(words.data());
    constants[map.get()].assign(bytes, bytes + words.size_bytes());
  }

  [[nodiscard]] BpfCode load_address(u64 destination) const {
    return {bpf_instruction(BPF_LD | BPF_DW, destination, BPF_PSEUDO_MAP_VALUE, 0,
                            static_cast<u64>(map.get())),
            bpf_insn{}};
  }

  addrtop::rings::UniqueFd map;
  addrtop::ConstantMaps constants;
};

// What the program returns for each argument.
std::vector<u32> results_in_kernel(const BpfCode& code, std::span<const u64> arguments) {
  const addrtop::rings::UniqueFd program(std::max(
      -1,
      bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, "", "GPL", code.data(), code.size(), nullptr)));
  REQUIRE(program.get() >= 0);
  std::vector<u32> results;
  for (const u64& argument : arguments) {
    bpf_test_run_opts options{};
    options.sz = sizeof options;
    options.ctx_in = &argument;
    options.ctx_size_in = sizeof argument;
    REQUIRE(bpf_prog_test_run_opts(program.get(), &options) == 0);
    results.push_back(options.retval);
  }
  return results;
}

// Writes programs that compute with their argument and their settings in r6 to r9, and call a
// function of their own.
class RandomPrograms {
 public:
  u64 number() {
    constexpr std::array<u64, 12> edges{
        0, 0, 0, 1, 1, 31, 32, 64, 0x7fffffff, 0x80000000, ~u64{0} << 31, ~u64{0}};
    return random_() % 4 != 0 ? one_of(edges) : random_();
  }

  BpfCode program(const FrozenSettings& settings) {
    BpfCode code;
    for (u64 index = 6; index <= 9; ++index) {
      code.push_back(random_() % 2 == 0
                         ? bpf_instruction(BPF_LDX | BPF_MEM | BPF_DW, index, 1, 0, 0)
                         : bpf_instruction(BPF_ALU64 | BPF_MOV, index, 0, 0, number()));
    }
    append(code, block(settings, 2));
    code.push_back(bpf_instruction(BPF_ALU64 | BPF_MOV | BPF_X, 0, 6, 0, 0));
    for (u64 index = 7; index <= 9; ++index) {
      append(code, {bpf_instruction(BPF_ALU64 | BPF_MUL, 0, 0, 0, 1'000'003),
                    bpf_instruction(BPF_ALU64 | BPF_ADD | BPF_X, 0, index, 0, 0)});
    }
    const bpf_insn exit = bpf_instruction(BPF_JMP | BPF_EXIT, 0, 0, 0, 0);
    append(code, {bpf_instruction(BPF_ALU64 | BPF_MOV | BPF_X, 1, 0, 0, 0),
                  bpf_instruction(BPF_ALU64 | BPF_RSH, 1, 0, 0, 32),
                  bpf_instruction(BPF_ALU64 | BPF_XOR | BPF_X, 0, 1, 0, 0), exit});
    bool has_call = false;
    for (std::size_t index = 0; index < code.size(); ++index) {
      if (code[index].code != (BPF_JMP | BPF_CALL)) continue;
      code[index].imm = static_cast<int>(code.size() - index - 1);
      has_call = true;
    }
    if (has_call) {
      append(code, {bpf_instruction(BPF_ALU64 | BPF_MOV | BPF_X, 0, 1, 0, 0),
                    bpf_instruction(BPF_ALU64 | BPF_ADD, 0, 0, 0, 5), exit});
    }
    return code;
  }

 private:
  template <typename Choice, std::size_t Count>
  Choice one_of(const std::array<Choice, Count>& choices) {
    return choices.at(random_() % choices.size());
  }
  u64 variable() { return 6 + random_() % 4; }
  static void append(BpfCode& code, const BpfCode& more) {
    code.insert(code.end(), more.begin(), more.end());
  }

  bpf_insn arithmetic() {
    const int group = random_() % 2 == 0 ? BPF_ALU : BPF_ALU64;
    const int operation =
        one_of(std::array{BPF_ADD, BPF_SUB, BPF_MUL, BPF_DIV, BPF_MOD, BPF_OR, BPF_AND, BPF_XOR,
                          BPF_LSH, BPF_RSH, BPF_ARSH, BPF_MOV, BPF_NEG});
    if (operation == BPF_NEG) return bpf_instruction(group | operation, variable(), 0, 0, 0);
    if (random_() % 4 == 0)
      return bpf_instruction(group | operation, variable(), 0, 0, 1 + random_() % 31);
    return bpf_instruction(group | operation | BPF_X, variable(), variable(), 0, 0);
  }

  BpfCode choice(const FrozenSettings& settings, int depth) {
    const int group = random_() % 2 == 0 ? BPF_JMP : BPF_JMP32;
    const int test = one_of(std::array{BPF_JEQ, BPF_JNE, BPF_JGT, BPF_JGE, BPF_JLT, BPF_JLE,
                                       BPF_JSGT, BPF_JSGE, BPF_JSLT, BPF_JSLE, BPF_JSET});
    const BpfCode first = block(settings, depth);
    const BpfCode second = block(settings, depth);
    // The verifier of some kernels warns of a register that is compared with itself.
    const u64 left = variable();
    const u64 right = 6 + (left - 6 + 1 + random_() % 3) % 4;
    BpfCode code{
        bpf_instruction(group | test | BPF_X, left, right, static_cast<int>(first.size()) + 1, 0)};
    append(code, first);
    code.push_back(bpf_instruction(BPF_JMP | BPF_JA, 0, 0, static_cast<int>(second.size()), 0));
    append(code, second);
    return code;
  }

  BpfCode block(const FrozenSettings& settings, int depth) {
    BpfCode code;
    for (u64 left = random_() % (3 + 3 * static_cast<u64>(depth)); left != 0; --left) {
      const u64 kind = random_() % 10;
      if (kind < 3) {
        append(code, settings.load_address(2));
        append(code,
               {bpf_instruction(BPF_ALU64 | BPF_ADD, 2, 0, 0, 8 * (random_() % 4)),
                bpf_instruction(BPF_LDX | BPF_MEM | one_of(std::array{BPF_B, BPF_H, BPF_W, BPF_DW}),
                                variable(), 2, 8 * static_cast<int>(random_() % 4), 0)});
      } else if (kind < 5 && depth != 0) {
        append(code, choice(settings, depth - 1));
      } else if (kind == 5) {
        append(code, {bpf_instruction(BPF_ALU64 | BPF_MOV | BPF_X, 1, variable(), 0, 0),
                      bpf_instruction(BPF_JMP | BPF_CALL, 0, BPF_PSEUDO_CALL, 0, 0),
                      bpf_instruction(BPF_ALU64 | BPF_MOV | BPF_X, variable(), 0, 0, 0)});
      } else {
        code.push_back(arithmetic());
      }
    }
    return code;
  }

  std::mt19937_64 random_{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp): each run is the same
};

TEST_CASE("a tailored program returns what the whole one does, and is shorter", "[tailoring]") {
  NEEDS_ROOT();
  RandomPrograms random;
  std::size_t before = 0;
  std::size_t after = 0;
  for (int round = 0; round < 1000; ++round) {
    INFO("round " << round);
    std::array<u64, 8> words{};
    std::array<u64, 8> arguments{};
    for (auto* numbers : {&words, &arguments})
      std::ranges::generate(*numbers, [&] { return random.number(); });
    const FrozenSettings settings(words);
    const BpfCode whole = random.program(settings);
    const BpfCode tailored = addrtop::tailor(whole, settings.constants).value().code;
    REQUIRE(results_in_kernel(tailored, arguments) == results_in_kernel(whole, arguments));
    before += whole.size();
    after += tailored.size();
  }
  CHECK(after < before * 2 / 3);
}

TEST_CASE("a loop that a setting bounds keeps its turns", "[tailoring]") {
  NEEDS_ROOT();
  const FrozenSettings settings(std::array<u64, 1>{7});
  BpfCode code = settings.load_address(2);
  code.insert(code.end(), {bpf_instruction(BPF_LDX | BPF_MEM | BPF_DW, 3, 2, 0, 0),
                           bpf_instruction(BPF_LDX | BPF_MEM | BPF_DW, 4, 1, 0, 0),
                           bpf_instruction(BPF_ALU64 | BPF_MOV, 0, 0, 0, 0),
                           bpf_instruction(BPF_ALU64 | BPF_ADD | BPF_X, 0, 4, 0, 0),
                           bpf_instruction(BPF_ALU64 | BPF_SUB, 3, 0, 0, 1),
                           bpf_instruction(BPF_JMP | BPF_JNE, 3, 0, -3, 0),
                           bpf_instruction(BPF_JMP | BPF_EXIT, 0, 0, 0, 0)});
  const BpfCode tailored = addrtop::tailor(code, settings.constants).value().code;
  CHECK(tailored.size() == code.size() - 2);
  CHECK(results_in_kernel(tailored, std::array<u64, 2>{1, 6}) == std::vector<u32>{7, 42});
}

}  // namespace
}  // namespace test
