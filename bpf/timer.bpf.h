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

/* It is read to where it must be if the sample turns out to have no recipe. */
AT_INLINE struct at_machine* machine_of(struct at_candidate* candidate) {
  return (struct at_machine*)&candidate->extra[1];
}

AT_INLINE void read_machine(struct bpf_perf_event_data* ctx, struct at_machine* machine) {
  const volatile __u64* frame = ctx->regs;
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
  machine->registers[AT_REGISTER_GS] = task->thread.gsbase;
  machine->conditions = at_x86_conditions(frame[FLAGS], frame[RCX]);
  machine->is_32_bit = (__u16)frame[CS] == COMPAT_CS;
#else
  enum { PSTATE = 33, AARCH32 = 0x10 };
#pragma unroll
  for (int i = 0; i < AT_REGISTER_IP; i++) machine->registers[i] = frame[i];
  machine->conditions = 0;
  machine->is_32_bit = (frame[PSTATE] & AARCH32) != 0;
#endif
  const __u64 ip = frame[AT_IP_REGISTER];
  machine->registers[AT_REGISTER_IP] = ip;
#pragma unroll
  for (int i = 0; i < AT_CODE_WORDS; i++)
    bpf_probe_read_user(&machine->code[i], 8, (const __u64*)at_code_start(ip) + i);
}

/* Without a recipe, the sample takes the machine along and has no recovery yet. */
__noinline int recover_address(struct at_candidate* candidate) {
  if (!candidate) return 0;
  struct at_machine* machine = machine_of(candidate);
  const __u32 index = at_recipe_set_index(machine);
  const struct at_recipe_set* set = bpf_map_lookup_elem(&recipes, &index);
  struct at_recipe recipe;
  if (set && at_find_recipe(set, machine, &recipe)) {
    at_follow_recipe(&recipe, machine, &candidate->sample);
    return 0;
  }
  __builtin_memcpy(machine->comm, candidate->comm, sizeof machine->comm);
  candidate->extra[0] = at_extra_header(AT_EXTRA_MACHINE, AT_MACHINE_WORDS);
  candidate->sample.extra_words = 1 + AT_MACHINE_WORDS;
  return 0;
}

/* A kernel thread has none. */
AT_INLINE void add_calling_ip(struct bpf_perf_event_data* ctx, struct at_candidate* candidate) {
  if (bpf_get_stack(ctx, &candidate->extra[1], 8, BPF_F_USER_STACK) != 8) return;
  candidate->extra[0] = at_extra_header(AT_EXTRA_USER_CHAIN, 1);
  candidate->sample.extra_words = 2;
}

SEC("perf_event")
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
  if (sample->flags & AT_IN_KERNEL) {
    sample->access = AT_KERNEL_MODE;
    if (!settings.aggregate && !(settings.want & AT_WANT_CHAIN)) add_calling_ip(ctx, candidate);
  } else {
    read_machine(ctx, machine_of(candidate));
    recover_address(candidate);
  }
  if (settings.filter_needs_recovery) {
    if (sample->access == 0) {
      state->counters.seen++; /* userspace filters it */
    } else if (!passes_filter(state, candidate)) {
      return 0;
    }
  }
  sample->time = bpf_ktime_get_ns();
  finish_sample(ctx, state, cpu);
  return 0;
}
