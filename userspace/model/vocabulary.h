#pragma once

#include <array>
#include <span>
#include <string_view>

#include "bpf/data_source.h"
#include "model/integers.h"
#include "model/untyped.h"

// The words for a sample's coded fields, as outputs print them and filters read them.
namespace addrtop {

struct Word {
  std::string_view text;
  u64 bits;
};

constexpr u64 bit(unsigned number) { return u64{1} << number; }

// The memory levels from near to far, which is how `level < RAM` compares.
inline constexpr auto level_words = std::to_array<Word>({
    {"L1", bit(AT_LEVEL_L1)},
    {"L1-miss", bit(AT_LEVEL_L1_MISS)},
    {"LFB", bit(AT_LEVEL_LFB)},
    {"L2", bit(AT_LEVEL_L2)},
    {"L2-miss", bit(AT_LEVEL_L2_MISS)},
    {"L3", bit(AT_LEVEL_L3)},
    {"L4", bit(AT_LEVEL_L4)},
    {"cache", bit(AT_LEVEL_CACHE)},
    {"L3-miss", bit(AT_LEVEL_L3_MISS)},
    {"RAM", bit(AT_LEVEL_RAM)},
    {"remote-cache", bit(AT_LEVEL_REMOTE_CACHE)},
    {"remote-RAM", bit(AT_LEVEL_REMOTE_RAM)},
    {"CXL", bit(AT_LEVEL_CXL)},
    {"PMEM", bit(AT_LEVEL_PMEM)},
    {"uncached", bit(AT_LEVEL_UNCACHED)},
    {"IO", bit(AT_LEVEL_IO)},
    {"minor", bit(AT_LEVEL_MINOR_FAULT)},
    {"major", bit(AT_LEVEL_MAJOR_FAULT)},
});
static_assert(level_words.size() == AT_LEVEL_COUNT - 1);

inline constexpr auto fault_words = std::to_array<Word>({
    {"first-touch", bit(AT_FAULT_FIRST_TOUCH)},
    {"copy-on-write", bit(AT_FAULT_COW)},
    {"file", bit(AT_FAULT_FILE)},
    {"major", bit(AT_FAULT_MAJOR)},
});

inline constexpr auto recovery_words = std::to_array<Word>({
    {"exact", bit(AT_RECOVERED)},
    {"branch-target", bit(AT_RECOVERED_AT_BRANCH_TARGET)},
    {"no-memory-operand", bit(AT_NO_MEMORY_OPERAND)},
    {"register-overwritten", bit(AT_REGISTER_OVERWRITTEN)},
    {"gather", bit(AT_GATHER)},
    {"unknown-predecessor", bit(AT_UNKNOWN_PREDECESSOR)},
    {"no-boundaries", bit(AT_NO_BOUNDARIES)},
    {"unreadable-code", bit(AT_UNREADABLE_CODE)},
    {"unsupported", bit(AT_UNSUPPORTED_FORM)},
    {"kernel", bit(AT_KERNEL_MODE)},
    {"inferred", bit(AT_RECOVERED_BY_INFERENCE)},
    {"reread", bit(AT_RECOVERED_BY_REREADING)},
    {"kernel-exact", bit(AT_RECOVERED_IN_KERNEL)},
    {"kernel-likely", bit(AT_LIKELY_IN_KERNEL)},
    {"interrupts-off", bit(AT_INTERRUPTS_OFF)},
});
static_assert(recovery_words.size() == AT_RECOVERY_COUNT - 1);

constexpr u64 bit_of(Untyped reason) { return bit(static_cast<unsigned>(reason)); }

inline constexpr auto untyped_words = std::to_array<Word>({
    {"no-dwarf", bit_of(Untyped::no_dwarf)},
    {"untyped-pointer", bit_of(Untyped::untyped_pointer)},
    {"conflict", bit_of(Untyped::conflict)},
    {"unknown-pointer", bit_of(Untyped::unknown_pointer)},
    {"outside-type", bit_of(Untyped::outside_type)},
    {"compiler-data", bit_of(Untyped::compiler_data)},
    {"no-access", bit_of(Untyped::no_access)},
    {"inexact-ip", bit_of(Untyped::inexact_ip)},
    {"no-code", bit_of(Untyped::no_code)},
    {"kernel", bit_of(Untyped::kernel)},
});
static_assert(untyped_words.size() == static_cast<std::size_t>(Untyped::kernel));

// In the next three tables, a value with several bits prints as the first word that it has.
inline constexpr auto op_words = std::to_array<Word>({
    {"store", AT_OP_STORE},
    {"load", AT_OP_LOAD},
    {"prefetch", AT_OP_PREFETCH},
    {"exec", AT_OP_EXEC},
});

inline constexpr auto snoop_words = std::to_array<Word>({
    {"hitm", AT_SNOOP_HITM},
    {"fwd", AT_SNOOP_FORWARD},
    {"peer", AT_SNOOP_PEER},
    {"hit", AT_SNOOP_HIT},
    {"miss", AT_SNOOP_MISS},
    {"none", AT_SNOOP_NONE},
});

inline constexpr auto tlb_words = std::to_array<Word>({
    {"hit", AT_TLB_HIT},
    {"miss", AT_TLB_MISS},
    {"walk", AT_TLB_WALK},
    {"fault", AT_TLB_FAULT},
    {"L1-hit", AT_TLB_L1_HIT},
    {"L1-miss", AT_TLB_L1_MISS},
    {"L2-hit", AT_TLB_L2_HIT},
    {"L2-miss", AT_TLB_L2_MISS},
});

// The word for a value; empty if there is none.
constexpr std::string_view word_for(std::span<const Word> words, u64 bits) {
  for (const Word& word : words) {
    if ((word.bits & bits) != 0) return word.text;
  }
  return {};
}

}  // namespace addrtop
