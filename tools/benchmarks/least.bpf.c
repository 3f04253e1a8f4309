/* The least that a BPF program must do for each of the benchmark's jobs on page faults. Each is on
 * the target's own task, so it need not tell that from others. */
#include "../../bpf/bundle.bpf.h"
#include "../../bpf/kernel_types.bpf.h"

enum { RING_BYTES = 1 << 20, ROWS = 1 << 16, PAGE_SHIFT = 12 };

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, RING_BYTES);
} ring SEC(".maps");

/* The target has one thread. Asking the kernel for its id would take a call on some kernels. */
const volatile __u32 target = 0;

/* For each row, its key and its count. */
__u64 rows[ROWS][2];
struct at_bundle bundle;

SEC("perf_event")
int drop(void* ctx __attribute__((unused))) { return 0; }

/* A row that another key takes loses its count, which a real tool could not allow. */
SEC("perf_event")
int count(struct bpf_perf_event_data* ctx) {
  const __u64 key = ((__u64)target << 40) ^ (ctx->addr >> PAGE_SHIFT);
  __u64* row = rows[key % ROWS];
  row[1] = row[0] == key ? row[1] + 1 : 1;
  row[0] = key;
  return 0;
}

SEC("perf_event")
int record(struct bpf_perf_event_data* ctx) {
  struct at_sample sample = {
      .flags = AT_HAS_TIME | AT_HAS_PID | AT_HAS_TID | AT_HAS_IP | AT_HAS_ADDR,
      .pid = target,
      .tid = target,
      .time = bpf_ktime_get_ns(),
      .ip = ctx->regs[AT_IP_REGISTER],
      .addr = ctx->addr,
      .period = 1,
  };
  if (add_brief(&bundle, &sample, AT_BRIEF_WORDS)) return 0;
  enum { BUNDLES_TO_WAKE = RING_BYTES / 4 / sizeof bundle };
  const bool wakes = (at_bundle_number(bundle.progress) + 1) % BUNDLES_TO_WAKE == 0;
  const __u64 size = bytes_of_bundle(&bundle);
  if (size != 0) {
    if (bpf_ringbuf_output(&ring, &bundle.first, size,
                           wakes ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP) != 0)
      return 0;
    empty_bundle(&bundle);
  }
  start_bundle(&bundle, &sample);
  return 0;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
