/* How a timer sample gets its address: userspace decodes the code before an ip once, and the
 * recipe then says what to make of the registers. */
#pragma once

#include "table.h"

enum { AT_MOST_REREADS = 3 };

/* The general registers have perf's numbers, which are all below these. */
enum at_register {
  AT_REGISTER_IP = 32,
  AT_REGISTER_FS, /* the segments' bases; 0 is unknown */
  AT_REGISTER_GS,
  AT_REGISTER_CUT,    /* see at_cut */
  AT_REGISTER_REREAD, /* the first of the values that were loaded again: see at_ways */
  AT_REGISTER_COUNT = AT_REGISTER_REREAD + AT_MOST_REREADS,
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
  __u16 is_32_bit;
  __u16 has_reread; /* only BPF can, since memory has moved on by the time userspace looks */
};

AT_INLINE bool at_is_in_kernel(const struct at_machine* machine) {
  return machine->registers[AT_REGISTER_IP] >> 63 != 0;
}

/* A sample without a recipe has this block first. It never leaves the capture. */
enum { AT_EXTRA_MACHINE = 255, AT_MACHINE_WORDS = sizeof(struct at_machine) / 8 };

enum at_index_form { AT_INDEX_WHOLE, AT_INDEX_UNSIGNED_32, AT_INDEX_SIGNED_32, AT_INDEX_NEGATED };

struct at_index {
  __u8 number;
  __u8 form;
  __u8 shift;
};

/* An address in terms of the registers at the sample. */
struct at_place {
  __s64 displacement;
  __u8 base;
  struct at_index indexes[2];
  __u8 segment;
};

enum at_way_trait {
  AT_WAY_REREADS = 1 << 0,
  AT_WAY_COPIES = 1 << 1,       /* an x86 `movs` in the kernel, whose user side counts */
  AT_WAY_HIDES_KERNEL = 1 << 2, /* it may give a user's address, but none of the kernel's */
};

/* One instruction that may have run last, and its address in terms of the registers after it. */
struct at_way {
  __u64 when; /* bit N is set if this is the way under the at_condition bits N */
  struct at_place place;
  __s32 ip_offset;   /* from the sampled ip to the instruction */
  __u8 dropped_bits; /* at the top of the address, before the segment is added */
  __u8 traits;
  __u8 op;
  __u8 access;
};

/* Some bits of a register, as a hash table's index is made: they are shifted down, lose their top,
 * and are masked by another register. */
struct at_cut {
  __u8 number;
  __u8 low_bits_dropped;
  __u8 high_bits_dropped; /* after the shift */
  __u8 mask;              /* AT_NO_REGISTER for none */
};

enum { AT_RECIPE_WAYS = 3, AT_RECIPE_SETS = 4096 };

/* Where no way applies, the predecessor is unknown. A way with AT_WAY_REREADS first needs the
 * rereads, from the last to the first: each loads one of the registers from AT_REGISTER_REREAD. */
struct at_ways {
  struct at_way list[AT_RECIPE_WAYS];
  struct at_place rereads[AT_MOST_REREADS];
  __u8 reread_widths[4]; /* 0 where there is none */
  struct at_cut cut;     /* for AT_REGISTER_CUT */
};

struct at_recipe {
  __u64 ip;
  __u64 code[AT_CODE_WORDS];
  struct at_ways ways;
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

/* Call it before anything is read again. */
AT_INLINE void at_make_cut(const struct at_cut* cut, struct at_machine* machine) {
  const __u64 mask = cut->mask == AT_NO_REGISTER ? ~0ULL : at_register_value(machine, cut->mask);
  machine->registers[AT_REGISTER_CUT] =
      at_register_value(machine, cut->number) >> (cut->low_bits_dropped & 63) &
      ~0ULL >> (cut->high_bits_dropped & 63) & mask;
}

AT_INLINE bool at_gives_address(const struct at_way* way) {
  return at_is_recovered(way->access & 0xfU);
}

AT_INLINE __u8 at_with_recovery(__u8 access, __u32 recovery) {
  return (__u8)((access & 0xf0U) | recovery);
}

AT_INLINE __u64 at_index_value(const struct at_index* index, const struct at_machine* machine) {
  __u64 value = at_register_value(machine, index->number);
  if (index->form == AT_INDEX_UNSIGNED_32) value = (__u32)value;
  if (index->form == AT_INDEX_SIGNED_32) value = (__u64)(__s64)(__s32)value;
  if (index->form == AT_INDEX_NEGATED) value = -value;
  return value << index->shift;
}

AT_INLINE bool at_lacks_segment(const struct at_place* place, const struct at_machine* machine) {
  return place->segment != AT_NO_REGISTER && at_register_value(machine, place->segment) == 0;
}

AT_INLINE __u64 at_address_of(const struct at_place* place, __u32 dropped_bits,
                              const struct at_machine* machine) {
  enum { TAG_BITS = 8 };
  const __u64 sum = at_register_value(machine, place->base) + (__u64)place->displacement +
                    at_index_value(&place->indexes[0], machine) +
                    at_index_value(&place->indexes[1], machine);
  /* Under an arm64 tag, the next bit tells the kernel's half from the user's. */
  const __u64 offset = dropped_bits == TAG_BITS ? (__u64)((__s64)(sum << TAG_BITS) >> TAG_BITS)
                                                : sum & ~0ULL >> dropped_bits;
  return at_register_value(machine, place->segment) + offset;
}

/* Null if the predecessor is unknown. */
AT_INLINE const struct at_way* at_way_taken(const struct at_ways* ways,
                                            const struct at_machine* machine) {
  for (int i = 0; i < AT_RECIPE_WAYS; i++) {
    if ((ways->list[i].when >> (machine->conditions % AT_CONDITION_SETS) & 1) != 0)
      return &ways->list[i];
  }
  return 0; /* NOLINT(modernize-use-nullptr) */
}

/* In the kernel all reasons are one, so that the recovery tells the mode. */
AT_INLINE void at_give_reason(struct at_sample* sample, __u32 reason,
                              const struct at_machine* machine) {
  if (at_is_in_kernel(machine) && !at_is_of_kernel(reason)) reason = AT_KERNEL_MODE;
  sample->access = at_with_recovery(sample->access, reason);
}

/* Moves the sample to the instruction that ran last, and gives it an address or a reason. */
AT_INLINE void at_follow_way(const struct at_way* way, const struct at_machine* machine,
                             struct at_sample* sample) {
  enum { RSI = 4, RDI = 5 };
  if (!way) {
    at_give_reason(sample, AT_UNKNOWN_PREDECESSOR, machine);
    return;
  }
  sample->ip += (__u64)(__s64)way->ip_offset;
  sample->op = way->op;
  sample->access = way->access;
  __u64 address = at_address_of(&way->place, way->dropped_bits, machine);
  if ((way->traits & AT_WAY_COPIES) != 0 && machine->registers[RSI] >> 63 == 0) {
    address += machine->registers[RSI] - machine->registers[RDI];
    sample->op = AT_OP_LOAD;
  }
  if (!at_gives_address(way)) {
    at_give_reason(sample, way->access & 0xfU, machine);
  } else if (at_lacks_segment(&way->place, machine)) {
    at_give_reason(sample, AT_UNSUPPORTED_FORM, machine);
  } else if ((way->traits & AT_WAY_REREADS) != 0 && !machine->has_reread) {
    at_give_reason(sample, AT_REGISTER_OVERWRITTEN, machine);
  } else if ((way->traits & AT_WAY_HIDES_KERNEL) != 0 && address >> 63 != 0) {
    at_give_reason(sample, AT_KERNEL_MODE, machine);
  } else {
    sample->addr = address;
    sample->flags |= AT_HAS_ADDR;
  }
}

AT_INLINE void at_follow_recipe(const struct at_recipe* recipe, struct at_machine* machine,
                                struct at_sample* sample) {
  at_make_cut(&recipe->ways.cut, machine);
  at_follow_way(at_way_taken(&recipe->ways, machine), machine, sample);
}
