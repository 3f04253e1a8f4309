/* The one BPF object. Userspace loads only the programs that a run needs. */
#include "faults.bpf.h"
#include "replay.bpf.h"
#include "spe.bpf.h"
#include "timer.bpf.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";
