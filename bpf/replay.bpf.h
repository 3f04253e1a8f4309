/* Feeds stored samples to the pipeline, from BPF_PROG_TEST_RUN. */
#pragma once

#include "pipeline.bpf.h"

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(map_flags, BPF_F_MMAPABLE);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct at_replay_input);
} replay_input SEC(".maps");

/* Each sample is preceded by its process's exec count. */
static long replay_one(__u32 index, void* unused) {
  (void)unused;
  const __u32 only = 0;
  struct at_cpu* state = bpf_map_lookup_elem(&lanes, &only);
  struct at_replay_input* input = bpf_map_lookup_elem(&replay_input, &only);
  if (!state || !input) return 1;
  if (index == 0) input->next_word = 0;
  __u64* item = &input->words[input->next_word % (AT_REPLAY_BYTES / 8)];
  struct at_candidate* candidate = (struct at_candidate*)(item + 1);
  input->next_word +=
      1 + __builtin_offsetof(struct at_candidate, extra) / 8 + candidate->sample.extra_words;
  if (passes_filter(state, candidate)) deliver(state, only, candidate, item[0]);
  return 0;
}

/* The argument is the number of samples. */
SEC("tailored_hook")
int replay(struct bpf_raw_tracepoint_args* ctx) {
  return (int)bpf_loop(ctx->args[0], replay_one, 0, 0);
}
