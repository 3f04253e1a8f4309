/* What the programs of name_probes.bpf.c share with userspace. */
#pragma once

#include "shared.h"

enum { AT_SYMBOL_TEXT_SIZE = 640, AT_KERNEL_CODE_SIZE = 4096, AT_EXITED_THREADS = 8192 };

/* In the place that its tid gives, until a later thread takes that. */
struct at_exited_thread {
  __u64 ids; /* the pid in the upper half and the tid in the lower */
  __u64 stack_pointer;
};
