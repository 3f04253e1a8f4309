// SPDX-License-Identifier: GPL-2.0
// A test-only module that presents PMUs shaped like PEBS, IBS and SPE. It calls unexported kernel
// functions and leaks memory by design: load it only in a disposable guest.
//
// This file holds the two sources of operations, a device and a timer, and the counters.
#include <asm/irq_regs.h>
#include <linux/hrtimer.h>
#include <linux/miscdevice.h>
#include <linux/sched/signal.h>
#include <linux/sched/task_stack.h>
#include <linux/uaccess.h>

#include "emulated_pmu.h"

static char* personality = "";
module_param(personality, charp, 0444);
MODULE_PARM_DESC(personality, "skylake, westmere, sapphire, alderlake, zen3, zen4, zen5, neoverse");

static unsigned long kallsyms_address;
module_param(kallsyms_address, ulong, 0);
MODULE_PARM_DESC(kallsyms_address, "address of kallsyms_lookup_name");

static bool free_run;
module_param(free_run, bool, 0444);
MODULE_PARM_DESC(free_run, "turn user-mode instructions into loads, 1000 times a second");

static int free_run_pid;
module_param(free_run_pid, int, 0444);
MODULE_PARM_DESC(free_run_pid, "the only process that free_run is for; 0 for all");

static atomic_long_t tallies[TALLY_COUNT];

void tally(enum tally which) { atomic_long_inc(&tallies[which]); }

static int show_tally(char* text, const struct kernel_param* parameter) {
  return sysfs_emit(text, "%ld\n", atomic_long_read(parameter->arg));
}

static int refuse_tally(const char* text, const struct kernel_param* parameter) { return -EPERM; }

static const struct kernel_param_ops tally_ops = {.set = refuse_tally, .get = show_tally};

#define TALLY(name, which, meaning)                         \
  module_param_cb(name, &tally_ops, &tallies[which], 0444); \
  MODULE_PARM_DESC(name, meaning)

TALLY(ops, TALLY_OPS, "operations executed");
TALLY(overflowed, TALLY_OVERFLOWED, "samples sent through perf_event_overflow, and so to BPF");
TALLY(bypassed, TALLY_BYPASSED, "batched PEBS samples sent straight to the perf ring");
TALLY(filtered, TALLY_FILTERED, "samples dropped by a hardware filter");
TALLY(excluded, TALLY_EXCLUDED, "operations hidden from an event by exclude_user or _kernel");
TALLY(missed, TALLY_MISSED, "operations that met an event stopped by throttling or a full buffer");
TALLY(aux_records, TALLY_AUX_RECORDS, "SPE records written");
TALLY(read_out, TALLY_READ_OUT, "reads of an event that drained PEBS records");

void* find_kernel_symbol(const char* name) {
  unsigned long (*lookup)(const char*) = (void*)kallsyms_address;
  void* address = (void*)lookup(name);
  if (!address) pr_err("emulated_pmu: the kernel has no symbol %s\n", name);
  return address;
}

static void execute(struct execution* run, const struct pt_regs* user_regs) {
  if ((s64)run->op.ip < 0) {
    // Marked as a software snapshot, so that the unwinder starts from this live frame instead of
    // trusting the scripted ip.
    struct pt_regs* regs = memset(&run->regs, 0, sizeof(run->regs));
    perf_arch_fetch_caller_regs(regs, run->op.ip);
  } else {
    run->regs = *user_regs;
    instruction_pointer_set(&run->regs, run->op.ip);
  }
#ifdef CONFIG_X86
  run->regs.flags &= ~PERF_EFLAGS_EXACT;
#endif

  unsigned long interrupts;
  local_irq_save(interrupts);
  tally(TALLY_OPS);
  pmus_execute(run);
  uncore_execute(&run->op);
  local_irq_restore(interrupts);
}

static int read_op(struct emulated_op* op, const char __user* source) {
  const u32 known = EMULATED_THROTTLE | EMULATED_COLLISION | EMULATED_DAMAGED | EMULATED_PARTIAL |
                    EMULATED_IN_GUEST;
  if (copy_from_user(op, source, sizeof(*op))) return -EFAULT;
  if (op->kind > EMULATED_TRACE || op->trace_size > sizeof(op->trace) || op->flags & ~known)
    return -EINVAL;
  return op->branch_count > EMULATED_MAX_BRANCHES ? -EINVAL : 0;
}

static ssize_t device_write(struct file* file, const char __user* ops, size_t size, loff_t* at) {
  struct execution run;
  size_t done;
  if (size % sizeof(run.op)) return -EINVAL;
  for (done = 0; done < size && !fatal_signal_pending(current); done += sizeof(run.op)) {
    const int error = read_op(&run.op, ops + done);
    if (error) return done ? done : error;
    execute(&run, task_pt_regs(current));
    cond_resched();
  }
  return done;
}

// A batch that is drained at a thread's last context switch can no longer be given its tid.
static int device_flush(struct file* file, fl_owner_t owner) {
  pebs_flush();
  return 0;
}

static const struct file_operations device_operations = {
    .owner = THIS_MODULE,
    .write = device_write,
    .flush = device_flush,
};

static struct miscdevice device = {
    .minor = MISC_DYNAMIC_MINOR,
    .name = "emulated_pmu",
    .fops = &device_operations,
    .mode = 0666,
};

static DEFINE_PER_CPU(struct hrtimer, free_run_timer);

static enum hrtimer_restart free_run_tick(struct hrtimer* timer) {
  struct pt_regs* regs = get_irq_regs();
  if (regs && user_mode(regs) && (!free_run_pid || current->tgid == free_run_pid)) {
    struct execution run = {
        .op = {
            .ip = instruction_pointer(regs),
            .addr = regs_get_kernel_argument(regs, 0),
            .kind = EMULATED_LOAD,
            .latency = 300,
            .instruction_latency = 300,
            .data_src = PERF_MEM_S(LVL, HIT) | PERF_MEM_S(LVL, LOC_RAM) | PERF_MEM_S(LVLNUM, RAM) |
                        PERF_MEM_S(SNOOP, NONE) | PERF_MEM_S(TLB, HIT) | PERF_MEM_S(TLB, L1),
            // Retired, L1 access and refill, TLB access, last-level access and miss; from DRAM.
            .spe_events = BIT(1) | BIT(2) | BIT(3) | BIT(4) | BIT(8) | BIT(9),
            .spe_source = 0xe,
        }};
    execute(&run, regs);
  }
  hrtimer_forward_now(timer, NSEC_PER_MSEC);
  return HRTIMER_RESTART;
}

static void start_free_run(void* unused) {
  hrtimer_start(this_cpu_ptr(&free_run_timer), NSEC_PER_MSEC, HRTIMER_MODE_REL_PINNED_HARD);
}

static void remove_personality(void) {
  pmus_remove();
  pebs_unload();
  ibs_unload();
  spe_unload();
}

static int __init emulated_pmu_init(void) {
  int cpu;
  if (!kallsyms_address) return -EINVAL;
  int error = pmus_init();
  if (error) return error;

  error = pebs_load(personality);
  if (error == -ENOENT) error = ibs_load(personality);
  if (error == -ENOENT) error = spe_load(personality);
  if (error == -ENOENT) {
    pr_err("emulated_pmu: unknown personality '%s'\n", personality);
    error = -EINVAL;
  }
  if (!error) error = pt_load();
  if (!error) error = uncore_load();
  if (!error) error = misc_register(&device);
  if (error) {
    remove_personality();
    return error;
  }

  for_each_possible_cpu(cpu) {
    struct hrtimer* timer = per_cpu_ptr(&free_run_timer, cpu);
    hrtimer_init(timer, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD);
    timer->function = free_run_tick;
  }
  if (free_run) on_each_cpu(start_free_run, NULL, true);
  return 0;
}

static void __exit emulated_pmu_exit(void) {
  int cpu;
  for_each_possible_cpu(cpu) { hrtimer_cancel(per_cpu_ptr(&free_run_timer, cpu)); }
  misc_deregister(&device);
  remove_personality();
}

module_init(emulated_pmu_init);
module_exit(emulated_pmu_exit);
MODULE_DESCRIPTION("Emulated PEBS, IBS and SPE for addrtop's tests");
MODULE_LICENSE("GPL");
