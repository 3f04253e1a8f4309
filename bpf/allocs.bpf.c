/* Follows heap blocks through uprobes on an allocator's functions. */
#include "allocs.h"
#include "user_state.bpf.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

struct probed_registers {
  __u64 frame[AT_REGISTER_WORDS];
};

/* Places in the frame, and then among perf's numbers. */
#if defined(__TARGET_ARCH_x86)
enum { ARGUMENT_1 = 14, ARGUMENT_2 = 13, ARGUMENT_3 = 12, RESULT = 10, PUSHED_BY_CALL = 8 };
enum { ORDERED_SP = 7, ORDERED_IP = 8 };
#else
enum { ARGUMENT_1 = 0, ARGUMENT_2 = 1, ARGUMENT_3 = 2, RESULT = 0, PUSHED_BY_CALL = 0 };
enum { ORDERED_SP = 31, ORDERED_IP = 32, LINK = 30 };
#endif

struct at_alloc_state state = {};

/* One ring for all CPUs keeps a block's end ahead of the next use of its address. */
struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 4096);
} records SEC(".maps");

struct call {
  __u64 caller_sp;
  __u64 return_address;
  __u64 size;
  __u64 result_place; /* of posix_memalign */
  __u32 pid;
  __u32 form;
};

/* By thread. A call that threw stays behind, and evicting a live one only leaves a block unnamed.
 */
struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, 16384);
  __type(key, __u64);
  __type(value, struct call);
} calls SEC(".maps");

/* A bit for the hash of each block that was ever named, which keeps most frees out of the ring.
 * Unlike a table of blocks it cannot fill up, and a bit that is set in vain costs only a record. */
enum { MARK_BITS_LOG2 = 23 };

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, (1 << MARK_BITS_LOG2) / 64);
  __type(key, __u32);
  __type(value, __u64);
} marks SEC(".maps");

/* No allocator goes deeper into the stack before it calls itself. */
enum { MAX_NESTING_BYTES = 64 * 1024 };

struct start_record {
  struct at_sample sample;
  __u64 extra[AT_ALLOC_EXTRA_WORDS];
};

AT_INLINE __u64* find_mark(__u32 pid, __u64 address, __u64* bit) {
  const __u32 hash = ((address + pid) * AT_GOLDEN_RATIO) >> (64 - MARK_BITS_LOG2);
  const __u32 index = hash / 64;
  *bit = 1ULL << (hash % 64);
  return bpf_map_lookup_elem(&marks, &index);
}

AT_INLINE void count_hits(__u32 pid, __u64 hits) {
  if (pid != 0)
    __sync_fetch_and_add(state.hits[bpf_get_smp_processor_id() % AT_HIT_COUNTERS], hits);
}

/* Without a write, the cache line stays shared among the CPUs. */
AT_INLINE void note_place(struct at_code_places* places, __u64 address) {
  volatile __u64* slot = &places->addresses[at_place_slot(address)];
  if (*slot != address) *slot = address;
}

AT_INLINE __u64 waiting_bytes(void) { return bpf_ringbuf_query(&records, BPF_RB_AVAIL_DATA); }

AT_INLINE __u64 wakeup_after(__u64 waiting, __u64 size) {
  /* At each multiple, since a reader that lags never gets below the first. The header is a word. */
  const bool crosses = ((waiting + size + 8) ^ waiting) >= state.wakeup_bytes;
  return crosses ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
}

AT_INLINE void end_block(__u32 pid, __u64 address) {
  __u64 bit = 0;
  const __u64* mark = find_mark(pid, address, &bit);
  if (address == 0 || !mark || !(*mark & bit)) return;
  struct at_sample end = {.pid = pid, .time = bpf_ktime_get_ns(), .addr = address};
  if (bpf_ringbuf_output(&records, &end, sizeof end, wakeup_after(waiting_bytes(), sizeof end)) ==
      0)
    return;
  __sync_fetch_and_add(&state.lost_ends, 1);
  __sync_val_compare_and_swap(&state.first_lost_end, 0, end.time);
}

/* The callee has put back the registers that the unwinder needs. */
AT_INLINE void start_block(const struct probed_registers* ctx, const struct call* call,
                           __u64 address) {
  __u64 bit = 0;
  __u64* mark = find_mark(call->pid, address, &bit);
  const __u64 waiting = waiting_bytes();
  /* addrtop probes itself as pid 0 to measure the cost, and its blocks would fill the ring. */
  if (!mark || call->pid == 0) return;
  struct start_record* record =
      waiting > state.room_for_starts ? 0 : bpf_ringbuf_reserve(&records, sizeof *record, 0);
  if (!record) {
    __sync_fetch_and_add(&state.lost_starts, 1);
    return;
  }
  __sync_fetch_and_or(mark, bit);

  enum { STACK = 2 + GENERAL_REGISTER_COUNT + 1 };
  __u64* extra = record->extra;
  extra[0] = at_extra_header(AT_EXTRA_USER_REGISTERS, 1 + GENERAL_REGISTER_COUNT);
  extra[1] = AT_GENERAL_REGISTERS;
  order_registers(extra + 2, ctx->frame);
  extra[2 + ORDERED_SP] = call->caller_sp;
  extra[2 + ORDERED_IP] = call->return_address;
  const __u64 words = copy_stack(extra, STACK, AT_ALLOC_EXTRA_WORDS, call->caller_sp, 0);
  extra[STACK - 1] = at_extra_header(AT_EXTRA_USER_STACK, words - STACK);
  record->sample = (struct at_sample){.pid = call->pid,
                                      .time = bpf_ktime_get_ns(),
                                      .addr = address,
                                      .latency = call->size,
                                      .extra_words = words};
  bpf_ringbuf_submit(record, wakeup_after(waiting, sizeof *record));
}

/* At a function's first instruction, and at its last. */
AT_INLINE __u64 return_address_of(const struct probed_registers* ctx) {
#if defined(__TARGET_ARCH_x86)
  __u64 address = 0;
  bpf_probe_read_user(&address, sizeof address, (const void*)ctx->frame[FRAME_SP]);
  return address;
#else
  return ctx->frame[LINK];
#endif
}

AT_INLINE __u64 size_asked(__u32 form, __u64 first, __u64 second, __u64 third) {
  if (form == AT_LIKE_MALLOC || form == AT_LIKE_NEW) return first;
  if (form == AT_LIKE_CALLOC) return first * second;
  return form == AT_LIKE_POSIX_MEMALIGN ? third : second;
}

AT_INLINE int begin_call(struct probed_registers* ctx) {
  const __u64 cookie = bpf_get_attach_cookie(ctx);
  const __u32 pid = cookie >> 32;
  const __u32 form = (__u32)cookie;
  /* Volatile, or clang would choose among the addresses, and the verifier needs them constant. */
  const volatile __u64* frame = ctx->frame;
  const __u64 first = frame[ARGUMENT_1];
  const __u64 size = size_asked(form, first, frame[ARGUMENT_2], frame[ARGUMENT_3]);
  count_hits(pid, form == AT_LIKE_FREE || form == AT_LIKE_NEW ? 1 : 2);
  note_place(&state.probed_places, frame[AT_IP_REGISTER]);
  /* Before realloc returns, another thread may have been given the old block. */
  if (form == AT_LIKE_FREE || form == AT_LIKE_REALLOC) end_block(pid, first);
  if (form == AT_LIKE_FREE) return 0;

  const __u64 thread = bpf_get_current_pid_tgid();
  const struct call call = {
      ctx->frame[FRAME_SP] + PUSHED_BY_CALL, return_address_of(ctx), size, first, pid, form};
  /* An outer call is sure to return unless it can throw, and its return probe hides its caller. */
  const struct call* outer = bpf_map_lookup_elem(&calls, &thread);
  if (outer && outer->form != AT_LIKE_NEW && outer->pid == pid &&
      outer->caller_sp - call.caller_sp < MAX_NESTING_BYTES) {
    return 0;
  }
  bpf_map_update_elem(&calls, &thread, &call, BPF_ANY);
  return 0;
}

AT_INLINE void end_call(const struct probed_registers* ctx, bool can_throw, __u64 caller_sp,
                        __u64 return_address) {
  const __u64 thread = bpf_get_current_pid_tgid();
  const struct call* open = bpf_map_lookup_elem(&calls, &thread);
  /* malloc and new can end in the same code. */
  if (!open || open->caller_sp != caller_sp || (open->form == AT_LIKE_NEW) != can_throw) return;
  const struct call call = *open;
  bpf_map_delete_elem(&calls, &thread);
  if (call.return_address != return_address) return;

  __u64 address = ctx->frame[RESULT];
  if (call.form == AT_LIKE_POSIX_MEMALIGN) {
    if ((int)address != 0) return;
    bpf_probe_read_user(&address, sizeof address, (const void*)call.result_place);
  }
  if (address != 0 && call.size >= state.min_size) {
    start_block(ctx, &call, address);
  } else {
    end_block(call.pid, address);
  }
}

/* The kernel runs this also for other processes that have the same function probed. */
AT_INLINE int after_return(struct probed_registers* ctx) {
  note_place(&state.return_places, ctx->frame[AT_IP_REGISTER]);
  end_call(ctx, false, ctx->frame[FRAME_SP], ctx->frame[AT_IP_REGISTER]);
  return 0;
}

/* A uretprobe replaces the return address, and an exception that met it would end the program. */
AT_INLINE int at_return_instruction(struct probed_registers* ctx) {
  count_hits(bpf_get_attach_cookie(ctx) >> 32, 1);
  const __u64 return_address = return_address_of(ctx);
  note_place(&state.probed_places, ctx->frame[AT_IP_REGISTER]);
  note_place(&state.return_places, return_address);
  end_call(ctx, true, ctx->frame[FRAME_SP] + PUSHED_BY_CALL, return_address);
  return 0;
}

/* A program is loaded either for perf events or for links with many probes. */
#define PROGRAMS(name)                                                               \
  SEC("uprobe") int name##_event(struct probed_registers* ctx) { return name(ctx); } \
  SEC("uprobe") int name##_multi(struct probed_registers* ctx) { return name(ctx); }

PROGRAMS(begin_call)
PROGRAMS(after_return)
PROGRAMS(at_return_instruction)
