/* The one BPF object. Userspace loads only the programs that a run needs, and first tailors each to
 * the run's settings, as the names of their sections ask: see capture/bpf/tailoring.h. */
#include "faults.bpf.h"
#include "replay.bpf.h"
#include "shortcuts.bpf.h"
#include "spe.bpf.h"
#include "timer.bpf.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";
