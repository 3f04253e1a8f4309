/* The memory through which userspace hands SPE data to the program. The program stops when it
 * lacks a fact about a task, and goes on with the same record once userspace has supplied it. */
#pragma once

#include "spe.h"

enum { AT_SPE_PIECE_BYTES = 64 * 1024, AT_SPE_TURNS = 512, AT_SPE_THREAD_SLOTS = 4096 };

enum at_spe_stop {
  AT_SPE_RUNNING,
  AT_SPE_NEEDS_BYTES,
  AT_SPE_NEEDS_ROOM,   /* in the ring */
  AT_SPE_NEEDS_TURNS,  /* from `needed_time` on */
  AT_SPE_NEEDS_THREAD, /* `needed_tid`, as of `needed_time` */
};

struct at_spe_thread_slot {
  struct at_spe_thread thread;
  __u64 version;     /* the slot is empty unless this is the input's */
  __u64 is_stranger; /* the thread is outside the target */
};

struct at_spe_input {
  struct at_spe_origin origin;
  struct at_spe_parser parser;
  __u64 position; /* of the piece in the AUX buffer */
  __u32 size;
  __u32 used;
  __u32 ends_chunk;
  __u32 room; /* samples that the ring can still take */
  __u32 has_record;
  __u32 stop; /* an at_spe_stop */
  __u32 needed_tid;
  __u64 needed_time;
  __u64 counted_losses; /* those of the parser's that the lane's counters have */
  __u64 threads_version;
  __u64 strangers; /* the samples of such threads so far */

  /* A stretch of the CPU's timeline, which holds from the first turn to `turns_last_time`. Unused
   * entries have the greatest time. */
  __u64 turns_last_time;
  struct at_spe_turn turns[AT_SPE_TURNS];
  struct at_spe_thread_slot threads[AT_SPE_THREAD_SLOTS]; /* by tid */
  __u8 bytes[AT_SPE_PIECE_BYTES + (__u32)AT_SPE_MAX_PACKET];
};
