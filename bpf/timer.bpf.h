/* Gives a clock's samples the address of the instruction that ran last. */
#pragma once

#include "event.bpf.h"
#include "recipe.h"

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(map_flags, BPF_F_MMAPABLE);
  __uint(max_entries, AT_RECIPE_SETS);
  __type(key, __u32);
  __type(value, struct at_recipe_set);
} recipes SEC(".maps");

/* Each CPU's element holds what the kernel adds there to the address of a per-CPU variable. */
struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, __u64);
} per_cpu_bases SEC(".maps");

/* The kernel's gs. No helper tells it, but the element is itself such a variable. 0 is unknown. */
AT_INLINE __u64 per_cpu_base(void) {
  const __u32 only = 0;
  volatile __u64* own = bpf_map_lookup_elem(&per_cpu_bases, &only);
  if (!own || !bpf_core_field_exists(((struct bpf_array*)0)->pptrs)) return 0;
  if (*own != 0) return *own;
  /* The verifier allows arithmetic on these two pointers once they have been through memory. */
  *own = (__u64)&per_cpu_bases;
  const struct bpf_array* array = (const struct bpf_array*)*own;
  *own = (__u64)own;
  __u64 common = 0;
  bpf_core_read(&common, sizeof common, &array->pptrs);
  *own = common != 0 ? *own - common : 0;
  return *own;
}

/* From the side that the thread was on. What cannot be read becomes 0. */
AT_INLINE bool read_memory(const struct at_machine* machine, void* to, __u32 size, __u64 from) {
  return (at_is_in_kernel(machine) ? bpf_probe_read_kernel(to, size, (const void*)from)
                                   : bpf_probe_read_user(to, size, (const void*)from)) == 0;
}

/* It is read to where it must be if the sample turns out to have no recipe. */
AT_INLINE struct at_machine* machine_of(struct at_candidate* candidate) {
  return (struct at_machine*)&candidate->extra[1];
}

AT_INLINE void read_machine(struct bpf_perf_event_data* ctx, struct at_machine* machine) {
  const volatile __u64* frame = ctx->regs;
  const __u64 ip = frame[AT_IP_REGISTER];
  machine->registers[AT_REGISTER_IP] = ip;
  machine->has_reread = false;
#if defined(__TARGET_ARCH_x86)
  enum { CS = 17, FLAGS = 18, RCX = 11, COMPAT_CS = 0x23 };
  /* Where rax to rsp, and r8 to r15, are in the kernel's frame. */
  const __u8 older[8] = {10, 5, 11, 12, 13, 14, 4, 19};
  const __u8 newer[8] = {9, 8, 7, 6, 3, 2, 1, 0};
#pragma unroll
  for (int i = 0; i < 8; i++) {
    machine->registers[i] = frame[older[i]];
    machine->registers[16 + i] = frame[newer[i]];
  }
  const struct task_struct* task = bpf_get_current_task_btf();
  machine->registers[AT_REGISTER_FS] = task->thread.fsbase;
  machine->registers[AT_REGISTER_GS] = ip >> 63 ? per_cpu_base() : task->thread.gsbase;
  machine->conditions = at_x86_conditions(frame[FLAGS], frame[RCX]);
  machine->is_32_bit = (__u16)frame[CS] == COMPAT_CS;
#else
  enum { PSTATE = 33, AARCH32 = 0x10 };
#pragma unroll
  for (int i = 0; i < AT_REGISTER_IP; i++) machine->registers[i] = frame[i];
  machine->conditions = 0;
  machine->is_32_bit = (frame[PSTATE] & AARCH32) != 0;
#endif
  if (read_memory(machine, machine->code, sizeof machine->code, at_code_start(ip))) return;
#pragma unroll
  for (int i = 0; i < AT_CODE_WORDS; i++)
    read_memory(machine, &machine->code[i], 8, at_code_start(ip) + 8 * i);
}

/* Loads one of the machine's registers from AT_REGISTER_REREAD, and returns whether it could. */
__noinline int reread(const struct at_place* place, __u32 width, __u64 index,
                      struct at_machine* machine) {
  if (!place || !machine || index >= AT_MOST_REREADS || at_lacks_segment(place, machine)) return 0;
  __u64* value = &machine->registers[AT_REGISTER_REREAD + index];
  *value = 0;
  return read_memory(machine, value, (width - 1) % 8 + 1, at_address_of(place, 0, machine));
}

/* A function of its own is verified once, whatever the way to it. */
__noinline int make_cut(const struct at_cut* cut, struct at_machine* machine) {
  if (cut && machine) at_make_cut(cut, machine);
  return 0;
}

AT_INLINE bool reread_all(const struct at_ways* ways, struct at_machine* machine) {
#pragma unroll
  for (int i = AT_MOST_REREADS - 1; i >= 0; i--) {
    const __u32 width = ways->reread_widths[i];
    if (width != 0 && !reread(&ways->rereads[i], width, i, machine)) return false;
  }
  return true;
}

/* Without a recipe, the sample takes the machine along and has no recovery yet. */
__noinline int recover_address(struct at_candidate* candidate) {
  if (!candidate) return 0;
  struct at_machine* machine = machine_of(candidate);
  const __u32 index = at_recipe_set_index(machine);
  const struct at_recipe_set* set = bpf_map_lookup_elem(&recipes, &index);
  struct at_recipe recipe;
  if (set && at_find_recipe(set, machine, &recipe)) {
    make_cut(&recipe.ways.cut, machine);
    const struct at_way* way = at_way_taken(&recipe.ways, machine);
    if (way && (way->traits & AT_WAY_REREADS))
      machine->has_reread = reread_all(&recipe.ways, machine);
    at_follow_way(way, machine, &candidate->sample);
    return 0;
  }
  __builtin_memcpy(machine->comm, candidate->comm, sizeof machine->comm);
  candidate->extra[0] = at_extra_header(AT_EXTRA_MACHINE, AT_MACHINE_WORDS);
  candidate->sample.extra_words = 1 + AT_MACHINE_WORDS;
  return 0;
}

/* A kernel thread has none. */
AT_INLINE void add_calling_ip(struct bpf_perf_event_data* ctx, struct at_candidate* candidate) {
  __u64* block = open_block(candidate);
  if (bpf_get_stack(ctx, block, 8, BPF_F_USER_STACK) == 8)
    close_block(candidate, block, AT_EXTRA_USER_CHAIN, 1);
}

SEC("tailored_event")
int on_timer(struct bpf_perf_event_data* ctx) {
  const __u32 cpu = bpf_get_smp_processor_id();
  struct at_cpu* state = count_hit(cpu);
  if (!state) return 0;
  const __u32 weight = weight_of_hit(state);
  if (weight == 0) return 0;

  struct at_candidate* candidate = &state->candidate;
  struct at_sample* sample = &candidate->sample;
  begin_sample(ctx, candidate, cpu);
  if (settings.is_sliced && control.timer_period != 0) sample->period = control.timer_period;
  sample->period *= weight;
  state->counters.sampled_ns += sample->period;
  if (!settings.filter_needs_recovery && !passes_filter(state, candidate)) return 0;
  read_machine(ctx, machine_of(candidate));
  recover_address(candidate);
  if (settings.filter_needs_recovery) {
    if (sample->access == 0) {
      state->counters.seen++; /* userspace filters it */
    } else if (!passes_filter(state, candidate)) {
      return 0;
    }
  }
  if ((sample->flags & AT_IN_KERNEL) && !settings.aggregate && !(settings.want & AT_WANT_CHAIN))
    add_calling_ip(ctx, candidate);
  sample->time = bpf_ktime_get_ns();
  finish_sample(ctx, state, cpu);
  return 0;
}
