/* How a timer sample gets its address: userspace decodes the code before an ip once, and the
 * recipe then says what to make of the registers. */
#pragma once

#include "table.h"

/* The general registers have perf's numbers, which are all below these. */
enum at_register {
  AT_REGISTER_IP = 32,
  AT_REGISTER_FS, /* the segments' bases; 0 is unknown */
  AT_REGISTER_GS,
  AT_REGISTER_COUNT,
  AT_NO_REGISTER = 255,
};

/* What tells which ways into an x86 instruction were open. On arm64 all are clear. */
enum at_condition {
  AT_CARRY = 1 << 0,
  AT_ZERO = 1 << 1,
  AT_SIGN = 1 << 2,
  AT_OVERFLOW = 1 << 3,
  AT_DOWNWARD = 1 << 4,   /* of string instructions */
  AT_COUNT_LEFT = 1 << 5, /* for a rep prefix */
  AT_CONDITION_SETS = 1 << 6,
};

AT_INLINE __u32 at_x86_conditions(__u64 flags, __u64 rcx) {
  return (__u32)((flags & 1) * AT_CARRY | (flags >> 6 & 1) * AT_ZERO | (flags >> 7 & 1) * AT_SIGN |
                 (flags >> 11 & 1) * AT_OVERFLOW | (flags >> 10 & 1) * AT_DOWNWARD |
                 (__u64)(rcx != 0) * AT_COUNT_LEFT);
}

enum { AT_CODE_WORDS = 5, AT_CODE_WORDS_BEFORE = 3 };

/* The words are aligned, so that each lies in one page. */
AT_INLINE __u64 at_code_start(__u64 ip) { return (ip / 8 - AT_CODE_WORDS_BEFORE) * 8; }

/* The thread at the moment of a sample. */
struct at_machine {
  __u64 registers[AT_REGISTER_COUNT];
  __u64 code[AT_CODE_WORDS]; /* from at_code_start(); a word that could not be read is 0 */
  __u64 comm[AT_COMM_WORDS]; /* only if the filter tests it */
  __u32 conditions;
  __u32 is_32_bit;
};

/* A sample without a recipe has this block first. It never leaves the capture. */
enum { AT_EXTRA_MACHINE = 255, AT_MACHINE_WORDS = sizeof(struct at_machine) / 8 };

enum at_index_form { AT_INDEX_WHOLE, AT_INDEX_UNSIGNED_32, AT_INDEX_SIGNED_32, AT_INDEX_NEGATED };

/* One instruction that may have run last, and its address in terms of the registers after it. */
struct at_way {
  __u64 when; /* bit N is set if this is the way under the at_condition bits N */
  __s64 displacement;
  __s64 ip_offset; /* from the sampled ip to the instruction */
  __u8 base;
  __u8 index;
  __u8 index_form;
  __u8 shift;
  __u8 dropped_bits; /* at the top of the address, before the segment is added */
  __u8 segment;
  __u8 op;
  __u8 access;
};

enum { AT_RECIPE_WAYS = 3, AT_RECIPE_SETS = 4096 };

/* Where no way applies, the predecessor is unknown. */
struct at_recipe {
  __u64 ip;
  __u64 code[AT_CODE_WORDS];
  struct at_way ways[AT_RECIPE_WAYS];
  __u64 checksum; /* userspace writes while programs read, and this gives a torn copy away */
};

struct at_recipe_set {
  struct at_recipe places[2];
};

AT_INLINE __u32 at_recipe_set_index(const struct at_machine* machine) {
  __u64 hash = at_mix(0, machine->registers[AT_REGISTER_IP]);
  for (int i = 0; i < AT_CODE_WORDS; i++) hash = at_mix(hash, machine->code[i]);
  return (__u32)hash % AT_RECIPE_SETS;
}

AT_INLINE __u64 at_recipe_checksum(const struct at_recipe* recipe) {
  typedef __u64 __attribute__((may_alias)) any_word;
  const any_word* words = (const any_word*)recipe;
  __u64 sum = 1;
  for (__u32 i = 0; i < __builtin_offsetof(struct at_recipe, checksum) / 8; i++)
    sum = at_mix(sum, words[i]);
  return sum;
}

/* Returns whether `set` has a whole recipe for this ip and these code bytes, and copies it. */
AT_INLINE bool at_find_recipe(const struct at_recipe_set* set, const struct at_machine* machine,
                              struct at_recipe* copy) {
  for (int place = 0; place < 2; place++) {
    __builtin_memcpy(copy, &set->places[place], sizeof *copy);
    /* Or the compiler could check the copy and then use the original. */
    __asm__ volatile("" : : "r"(copy) : "memory");
    __u64 differs = copy->ip ^ machine->registers[AT_REGISTER_IP];
    for (int i = 0; i < AT_CODE_WORDS; i++) differs |= copy->code[i] ^ machine->code[i];
    if (differs == 0 && copy->checksum == at_recipe_checksum(copy)) return true;
  }
  return false;
}

AT_INLINE __u64 at_register_value(const struct at_machine* machine, __u64 number) {
  /* Keeps clang from checking one copy of the number and using another. */
  __asm__ volatile("" : "+r"(number));
  return number < AT_REGISTER_COUNT ? machine->registers[number] : 0;
}

AT_INLINE bool at_gives_address(const struct at_way* way) {
  const __u32 recovery = way->access & 0xfU;
  return recovery == AT_RECOVERED || recovery == AT_RECOVERED_AT_BRANCH_TARGET;
}

AT_INLINE __u8 at_with_recovery(__u8 access, __u32 recovery) {
  return (__u8)((access & 0xf0U) | recovery);
}

AT_INLINE void at_follow_way(const struct at_way* way, const struct at_machine* machine,
                             struct at_sample* sample) {
  sample->ip += (__u64)way->ip_offset;
  sample->op = way->op;
  sample->access = way->access;
  if (!at_gives_address(way)) return;
  const __u64 segment = at_register_value(machine, way->segment);
  if (way->segment != AT_NO_REGISTER && segment == 0) {
    sample->access = at_with_recovery(way->access, AT_UNSUPPORTED_FORM);
    return;
  }
  __u64 index = at_register_value(machine, way->index);
  if (way->index_form == AT_INDEX_UNSIGNED_32) index = (__u32)index;
  if (way->index_form == AT_INDEX_SIGNED_32) index = (__u64)(__s64)(__s32)index;
  if (way->index_form == AT_INDEX_NEGATED) index = -index;
  const __u64 offset =
      at_register_value(machine, way->base) + (index << way->shift) + (__u64)way->displacement;
  sample->addr = segment + (offset & ~0ULL >> way->dropped_bits);
  sample->flags |= AT_HAS_ADDR;
}

/* Moves the sample to the instruction that ran last, and gives it an address or a reason. */
AT_INLINE void at_follow_recipe(const struct at_recipe* recipe, const struct at_machine* machine,
                                struct at_sample* sample) {
  for (int i = 0; i < AT_RECIPE_WAYS; i++) {
    if ((recipe->ways[i].when >> (machine->conditions % AT_CONDITION_SETS) & 1) == 0) continue;
    at_follow_way(&recipe->ways[i], machine, sample);
    return;
  }
  sample->access = AT_UNKNOWN_PREDECESSOR;
}
