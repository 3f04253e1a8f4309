/* Parses SPE data and feeds it to the pipeline, from BPF_PROG_TEST_RUN: the SPE driver never runs
 * an attached program. The steps are global functions so that the verifier checks each once. */
#pragma once

#include "pipeline.bpf.h"
#include "spe_input.h"

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(map_flags, BPF_F_MMAPABLE);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct at_spe_input);
} spe_input SEC(".maps");

/* Each step returns an at_spe_stop. */

__noinline int spe_parse_packet(struct at_spe_input* input) {
  if (!input) return AT_SPE_NEEDS_BYTES;
  const __u32 left = input->size - input->used;
  /* Near the end of a piece, the next packet may go on in the next piece. */
  if (!input->ends_chunk && left < AT_SPE_MAX_PACKET) return AT_SPE_NEEDS_BYTES;
  const struct at_spe_packet packet = at_spe_read_packet(
      &input->bytes[input->used % AT_SPE_PIECE_BYTES], input->position + input->used);
  if (packet.length > left) {
    at_spe_end_stream(&input->parser, left != 0 && packet.field != AT_SPE_PADDING);
    input->used = input->size;
    return AT_SPE_NEEDS_BYTES;
  }
  input->used += packet.length;
  input->has_record = at_spe_add_packet(&input->parser, packet.field, packet.payload);
  return AT_SPE_RUNNING;
}

__noinline int spe_start_sample(const struct at_spe_input* input, struct at_sample* sample) {
  if (input && sample) at_spe_start_sample(sample, &input->parser, &input->origin);
  return AT_SPE_RUNNING;
}

__noinline int spe_describe_access(const struct at_spe_input* input,
                                   struct at_candidate* candidate) {
  if (!input || !candidate) return AT_SPE_RUNNING;
  at_set_data_src(&candidate->sample, at_spe_data_src(&input->parser, input->origin.core));
  candidate->sample.extra_words =
      at_spe_write_extra(candidate->extra, &input->parser, &input->origin);
  return AT_SPE_RUNNING;
}

/* The index of the last turn that starts no later than `time`. */
__noinline int spe_find_turn(const struct at_spe_input* input, __u64 time) {
  if (!input) return 0;
  __u64 index = 0;
  for (__u64 step = AT_SPE_TURNS / 2; step != 0; step /= 2) {
    if (input->turns[(index + step) % AT_SPE_TURNS].time <= time) index += step;
  }
  return (int)index;
}

/* Gives the sample its thread, and delivers it if the filter keeps it. */
__noinline int spe_finish_sample(struct at_spe_input* input, struct at_cpu* state) {
  if (!input || !state) return AT_SPE_NEEDS_BYTES;
  struct at_candidate* candidate = &state->candidate;
  const __u64 time = at_spe_lookup_time(&candidate->sample);
  struct at_spe_task task = at_spe_stated_task(&input->parser, &input->origin);
  input->needed_time = time;
  if (at_spe_needs_turn(task, &candidate->sample)) {
    if (time < input->turns[0].time || time > input->turns_last_time) return AT_SPE_NEEDS_TURNS;
    task = input->turns[(__u32)spe_find_turn(input, time) % AT_SPE_TURNS].task;
  }

  const struct at_spe_thread_slot* slot = &input->threads[task.tid % AT_SPE_THREAD_SLOTS];
  const struct at_spe_thread* thread = &slot->thread;
  if (slot->version != input->threads_version || thread->task.tid != task.tid ||
      time < thread->first_time || time > thread->last_time) {
    input->needed_tid = task.tid;
    return AT_SPE_NEEDS_THREAD;
  }
  if (slot->is_stranger) {
    input->strangers++;
    return AT_SPE_RUNNING;
  }
  if (task.pid == AT_SPE_NOBODY) task.pid = thread->task.pid;
  at_spe_set_task(&candidate->sample, task);
  candidate->comm[0] = thread->comm[0];
  candidate->comm[1] = thread->comm[1];

  if (passes_filter(state, candidate)) {
    deliver(state, 0, candidate, thread->exec_count);
    input->room--;
  }
  return AT_SPE_RUNNING;
}

__noinline int spe_use_record(struct at_spe_input* input, struct at_cpu* state) {
  if (!input || !state) return AT_SPE_NEEDS_BYTES;
  if (at_spe_is_access(&input->parser)) {
    if (input->room == 0) return AT_SPE_NEEDS_ROOM;
    spe_start_sample(input, &state->candidate.sample);
    spe_describe_access(input, &state->candidate);
    const int stop = spe_finish_sample(input, state);
    if (stop != AT_SPE_RUNNING) return stop;
  } else {
    state->counters.seen++;
    state->counters.filtered++;
  }
  at_spe_next_record(&input->parser);
  input->has_record = false;
  return AT_SPE_RUNNING;
}

static long spe_step(__u32 index, void* unused) {
  (void)index;
  (void)unused;
  const __u32 only = 0;
  struct at_spe_input* input = bpf_map_lookup_elem(&spe_input, &only);
  if (!input) return 1;
  if (input->has_record) {
    input->stop = spe_use_record(input, bpf_map_lookup_elem(&lanes, &only));
  } else {
    input->stop = spe_parse_packet(input);
  }
  return input->stop == AT_SPE_RUNNING ? 0 : 1;
}

SEC("tailored_hook")
int decode_spe(void* ctx) {
  (void)ctx;
  const __u32 only = 0;
  struct at_cpu* state = bpf_map_lookup_elem(&lanes, &only);
  struct at_spe_input* input = bpf_map_lookup_elem(&spe_input, &only);
  if (!state || !input) return 1;
  /* A step for each packet and for each record, and neither is shorter than a byte. */
  bpf_loop(2 * AT_SPE_PIECE_BYTES, spe_step, 0, 0);
  const __u64 lost = input->parser.lost_records - input->counted_losses;
  input->counted_losses += lost;
  state->counters.seen += lost;
  state->counters.lost += lost;
  return 0;
}
