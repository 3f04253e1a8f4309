/* What names and recipes need, and userspace would learn too slowly. No program reads a kernel
 * type, so loading them needs no BTF and is quick. */
#include "name_probes.h"
#include "own_ids.bpf.h"
#include "user_state.bpf.h"

char symbol_text[AT_SYMBOL_TEXT_SIZE];
__u8 kernel_code[AT_KERNEL_CODE_SIZE];
struct at_exited_thread exited_threads[AT_EXITED_THREADS];

/* Userspace runs this. The text is "name+0x7/0x40 [module]", or else the address. */
SEC("raw_tp")
int find_symbol(struct bpf_raw_tracepoint_args* ctx) {
  static const char format[] = "%pS";
  __u64 address = ctx->args[0];
  return bpf_snprintf(symbol_text, sizeof symbol_text, format, &address, sizeof address) < 0;
}

/* Userspace runs this with an address and a size, since many kernels have no /proc/kcore. */
SEC("raw_tp")
int read_code(struct bpf_raw_tracepoint_args* ctx) {
  const __u64 size = ctx->args[1];
  return size > sizeof kernel_code ||
         bpf_probe_read_kernel(kernel_code, size, (const void*)ctx->args[0]) != 0;
}

/* For the threads that are gone before userspace can ask them. */
SEC("raw_tp/sched_process_exit")
int note_exit(void* ctx __attribute__((unused))) {
  const __u64 ids = own_ids();
  if (ids >> 32 == (__u32)ids) return 0;
  const __u64* frame = (const __u64*)bpf_task_pt_regs(bpf_get_current_task_btf());
  volatile struct at_exited_thread* thread = &exited_threads[ids % AT_EXITED_THREADS];
  thread->stack_pointer = frame[FRAME_SP];
  thread->ids = ids;
  return 0;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
