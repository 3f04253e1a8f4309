/* What names and recipes need, and userspace would learn too slowly. No program reads a kernel
 * type, so loading them needs no BTF and is quick. */
#include "name_probes.h"
#include "user_state.bpf.h"

/* Of our pid namespace; 0 for the initial one. */
AT_SETTING __u64 namespace_device = 0;
AT_SETTING __u64 namespace_inode = 0;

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
  __u64 ids = bpf_get_current_pid_tgid();
  if (ids >> 32 == (__u32)ids) return 0;
  if (namespace_inode != 0) {
    struct bpf_pidns_info ours;
    if (bpf_get_ns_current_pid_tgid(namespace_device, namespace_inode, &ours, sizeof ours) != 0)
      return 0;
    ids = (__u64)ours.tgid << 32 | ours.pid;
  }
  const __u64* frame = (const __u64*)bpf_task_pt_regs(bpf_get_current_task_btf());
  volatile struct at_exited_thread* thread = &exited_threads[ids % AT_EXITED_THREADS];
  thread->stack_pointer = frame[FRAME_SP];
  thread->ids = ids;
  return 0;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
