// SPDX-License-Identifier: GPL-2.0
// AMD's instruction-based sampling: ibs_op tags any operation, and ibs_fetch its fetch.
#include <linux/sched/task_stack.h>

#include "emulated_pmu.h"

#define RAW_PERIOD_BITS GENMASK_ULL(15, 0)
#define OP_PERIOD_HIGH_BITS GENMASK_ULL(26, 20)
#define OP_L3_MISS_ONLY BIT_ULL(16)
#define OP_COUNT_OPS BIT_ULL(19)
#define FETCH_RANDOMIZE BIT_ULL(57)
#define FETCH_L3_MISS_ONLY BIT_ULL(59)

enum { ALL_HIT, MISSED_L1, MISSED_L2, MISSED_L3 };

struct unit {
  u64 config_bits;
  u64 l3_miss_only;
  bool has_ldlat;
};

static const struct unit op_unit = {RAW_PERIOD_BITS | OP_PERIOD_HIGH_BITS | OP_COUNT_OPS,
                                    OP_L3_MISS_ONLY, true};
static const struct unit fetch_unit = {RAW_PERIOD_BITS | FETCH_RANDOMIZE, FETCH_L3_MISS_ONLY};

// The layout of PERF_SAMPLE_RAW.
struct raw_registers {
  u32 capabilities;
  u64 values[8];
} __packed;

static int generation;

static u64 bit_if(bool condition, int position) { return (u64)condition << position; }

static u64 field16(u32 value, int position) { return (u64)min_t(u32, value, U16_MAX) << position; }

static int deepest_miss(const struct emulated_op* op) {
  const union perf_mem_data_src source = {.val = op->data_src};
  const int missed = !!(source.mem_lvl & PERF_MEM_LVL_MISS);
  if (source.mem_remote) return MISSED_L3;
  switch (source.mem_lvl_num) {
    case 0:
    case PERF_MEM_LVLNUM_NA: break;
    case PERF_MEM_LVLNUM_L1: return ALL_HIT + missed;
    case PERF_MEM_LVLNUM_LFB: return MISSED_L1;
    case PERF_MEM_LVLNUM_L2: return MISSED_L1 + missed;
    case PERF_MEM_LVLNUM_L3:
    case PERF_MEM_LVLNUM_ANY_CACHE: return MISSED_L2 + missed;
    default: return MISSED_L3;
  }
  if (source.mem_lvl >= PERF_MEM_LVL_LOC_RAM) return MISSED_L3;
  if (source.mem_lvl & PERF_MEM_LVL_L3) return MISSED_L2 + missed;
  if (source.mem_lvl & PERF_MEM_LVL_L2) return MISSED_L1 + missed;
  return source.mem_lvl & PERF_MEM_LVL_LFB ? MISSED_L1 : ALL_HIT + missed;
}

static bool missed_tlb(const struct emulated_op* op) {
  const union perf_mem_data_src source = {.val = op->data_src};
  return source.mem_dtlb & PERF_MEM_TLB_MISS;
}

static unsigned int ldlat_of(const struct perf_event* event) {
  const struct unit* unit = spec_of(event)->model;
  return generation >= 5 && unit->has_ldlat ? event->attr.config1 & 0xfff : 0;
}

static bool exclusions_allowed(struct perf_event* event) {
  const struct perf_event_attr* attr = &event->attr;
  if (attr->exclude_guest || attr->exclude_host || attr->exclude_idle) return false;
  const bool swfilt = generation >= 5 && attr->config2 & 1;
  return swfilt || !event_has_any_exclude_flag(event);
}

static bool group_uses_pmu(struct perf_event* event) {
  struct perf_event* leader = event->group_leader;
  struct perf_event* sibling;
  if (leader == event) return false;
  for_each_sibling_event(sibling, leader) {
    if (sibling->pmu == event->pmu) return true;
  }
  return leader->pmu == event->pmu;
}

static int ibs_init(struct perf_event* event) {
  struct perf_event_attr* attr = &event->attr;
  const struct unit* unit = spec_of(event)->model;
  const u64 period_bits = unit->config_bits & (RAW_PERIOD_BITS | OP_PERIOD_HIGH_BITS);
  const unsigned int ldlat = ldlat_of(event);

  if (attr->type != event->pmu->type) return -ENOENT;
  if (attr->config & ~(unit->config_bits | (generation >= 4 ? unit->l3_miss_only : 0))) {
    return -EINVAL;
  }
  if (has_branch_stack(event)) return -EOPNOTSUPP;
  if (!exclusions_allowed(event) || group_uses_pmu(event)) return -EINVAL;
  if (ldlat && (ldlat < 128 || ldlat > 2048)) return -EINVAL;

  // The period comes from the attr or, in the register's own format, from config: never both.
  if (!attr->sample_period) {
    attr->sample_period =
        (attr->config & RAW_PERIOD_BITS) * 16 + (attr->config & OP_PERIOD_HIGH_BITS);
    event->hw.sample_period = attr->sample_period;
    if (!attr->sample_period) return -EINVAL;
  } else if (attr->config & period_bits) {
    // An inherited copy of the first kind has both by now.
    if (!event->parent) return -EINVAL;
  } else if (!attr->freq && attr->sample_period % 16) {
    return -EINVAL;
  }
  event->hw.config = (attr->config & ~period_bits) | (ldlat ? unit->l3_miss_only : 0);
  return 0;
}

static void deliver(struct perf_sample_data* data, struct perf_event* event, struct execution* run,
                    struct raw_registers* registers, unsigned int register_count) {
  static const u32 capabilities[] = {[3] = 0x3ff, [4] = 0xbff, [5] = 0x1bff};
  struct perf_raw_record raw = {
      .frag = {.data = registers, .size = sizeof(u32) + register_count * sizeof(u64)}};
  registers->capabilities = capabilities[generation];
  if (event->attr.sample_type & PERF_SAMPLE_RAW) {
#if OLD_PERF
    data->raw = &raw;
    MARK_FILLED(data, PERF_SAMPLE_RAW);
#else
    perf_sample_save_raw_data(data, event, &raw);
#endif
  }
  // The driver takes the chain from the interrupt, and gives a program the sampled ip.
  sample_add_callchain(data, event, user_mode(&run->regs) ? task_pt_regs(current) : &run->regs);
  run->regs.flags |= PERF_EFLAGS_EXACT;
  if (run->op.flags & EMULATED_IN_GUEST) current->flags |= PF_VCPU;
  sample_overflow(data, event, run);
  current->flags &= ~PF_VCPU;
}

static void add_memory_fields(struct perf_sample_data* data, u64 wanted,
                              const struct emulated_op* op) {
#if !OLDEST_PERF  // whose driver gives only the raw registers
  if (wanted & PERF_SAMPLE_DATA_SRC) {
    data->data_src.val = amd_word(op, generation);
    MARK_FILLED(data, PERF_SAMPLE_DATA_SRC);
  }
  if (wanted & PERF_SAMPLE_WEIGHT_TYPE && op->kind == EMULATED_LOAD && deepest_miss(op)) {
    if (wanted & PERF_SAMPLE_WEIGHT_STRUCT) {
      data->weight.var1_dw = field16(op->latency, 0);
      data->weight.var2_w = op->instruction_latency;
    } else {
      data->weight.full = field16(op->latency, 0);
    }
    MARK_FILLED(data, PERF_SAMPLE_WEIGHT_TYPE);
  }
  if (wanted & PERF_SAMPLE_ADDR && op->addr) {
    data->addr = op->addr;
    MARK_FILLED(data, PERF_SAMPLE_ADDR);
  }
  if (wanted & PERF_SAMPLE_PHYS_ADDR && op->phys_addr) {
    data->phys_addr = op->phys_addr;
    MARK_FILLED(data, PERF_SAMPLE_PHYS_ADDR);
  }
#endif
}

static u64 op_data3(const struct emulated_op* op) {
  const bool load = op->kind == EMULATED_LOAD;
  const int miss = deepest_miss(op);
  return bit_if(load, 0) | bit_if(!load, 1) | bit_if(missed_tlb(op), 2) |
         bit_if(missed_tlb(op), 3) | bit_if(miss >= MISSED_L1, 7) | bit_if(op->addr, 17) |
         bit_if(op->phys_addr, 18) | bit_if(miss >= MISSED_L2, 20) |
         field16(load && miss ? op->latency : 0, 32) | field16(op->translation_latency, 48);
}

static void op_execute(struct perf_event* event, struct execution* run) {
  enum { CTL, RIP, DATA, DATA2, DATA3, LINEAR, PHYSICAL, BRANCH_TARGET, REGISTER_COUNT };
  const struct emulated_op* op = &run->op;
  const bool memory = op->kind == EMULATED_LOAD || op->kind == EMULATED_STORE;
  const unsigned int ldlat = ldlat_of(event);
  if ((event->hw.config & OP_L3_MISS_ONLY && !(memory && deepest_miss(op) == MISSED_L3)) ||
      (ldlat && (op->kind != EMULATED_LOAD || op->latency <= ldlat))) {
    tally(TALLY_FILTERED);
    return;
  }
  event_advance(event);

  const u64 enabled_and_valid = GENMASK_ULL(18, 17);
  struct raw_registers registers = {.values = {[CTL] = event->hw.config | enabled_and_valid,
                                               [RIP] = op->ip,
                                               [DATA] = field16(op->instruction_latency, 16)}};
  struct perf_sample_data data;
  sample_begin(&data, event);
  if (memory) {
    registers.values[DATA2] = amd_data2(op, generation);
    registers.values[DATA3] = op_data3(op);
    registers.values[LINEAR] = op->addr;
    registers.values[PHYSICAL] = op->phys_addr;
    add_memory_fields(&data, event->attr.sample_type, op);
  } else if (op->kind == EMULATED_BRANCH) {
    registers.values[DATA] |= BIT_ULL(35) | BIT_ULL(37);  // taken and retired
    registers.values[BRANCH_TARGET] = op->addr;
  }
  deliver(&data, event, run, &registers, REGISTER_COUNT);
}

// Every kind of operation is also a fetch, which its latency and data_src then describe.
static void fetch_execute(struct perf_event* event, struct execution* run) {
  enum { CTL, LINEAR, PHYSICAL, EXTENDED_CTL, REGISTER_COUNT };
  const struct emulated_op* op = &run->op;
  const int miss = deepest_miss(op);
  if (event->hw.config & FETCH_L3_MISS_ONLY && miss != MISSED_L3) {
    tally(TALLY_FILTERED);
    return;
  }
  event_advance(event);

  const u64 enabled_valid_and_complete = GENMASK_ULL(50, 48);
  const u64 control = event->hw.config | enabled_valid_and_complete | field16(op->latency, 32) |
                      bit_if(miss >= MISSED_L1, 51) | bit_if(op->phys_addr, 52) |
                      bit_if(missed_tlb(op), 55) | bit_if(missed_tlb(op), 56) |
                      bit_if(miss >= MISSED_L2, 58) |
                      bit_if(miss == MISSED_L3 && generation >= 4, 61);
  struct raw_registers registers = {.values = {[CTL] = control,
                                               [LINEAR] = op->ip,
                                               [PHYSICAL] = op->phys_addr,
                                               [EXTENDED_CTL] = op->translation_latency}};
  struct perf_sample_data data;
  sample_begin(&data, event);
  deliver(&data, event, run, &registers, REGISTER_COUNT);
}

// What Zen 3, 4 and 5 each add.
static const struct sysfs_file op_files[3][4] = {
    {{"format/cnt_ctl", "config:19"}},
    {{"format/l3missonly", "config:16"}, {"caps/zen4_ibs_extensions", "1"}},
    {{"format/swfilt", "config2:0"}, {"format/ldlat", "config1:0-11"}, {"caps/ldlat", "1"}},
};
static const struct sysfs_file fetch_files[3][4] = {
    {{"format/rand_en", "config:57"}},
    {{"format/l3missonly", "config:59"}, {"caps/zen4_ibs_extensions", "1"}},
    {{"format/swfilt", "config2:0"}},
};

static int add_unit(const char* name, const struct unit* unit, const struct sysfs_file files[3][4],
                    void (*execute)(struct perf_event*, struct execution*)) {
  struct pmu_spec spec = {
      .name = name,
      .counters = 1,
      .task_context = OLD_PERF ? perf_invalid_context : perf_hw_context,
      .model = unit,
      .init = ibs_init,
      .execute = execute,
  };
  for (int i = 0; i <= generation - 3; i++) spec.files[i] = files[i];
  return pmus_add(&spec);
}

// What KVM tells perf about the task that it interrupts.
static unsigned long guest_ip(void) { return task_pt_regs(current)->ip; }
#if OLDEST_PERF
static int is_in_guest(void) { return !!(current->flags & PF_VCPU); }
static struct perf_guest_info_callbacks hypervisor = {
    .is_in_guest = is_in_guest, .is_user_mode = is_in_guest, .get_guest_ip = guest_ip};
#else
static unsigned int guest_state(void) {
  return current->flags & PF_VCPU ? PERF_GUEST_ACTIVE | PERF_GUEST_USER : 0;
}
static struct perf_guest_info_callbacks hypervisor = {.state = guest_state, .get_ip = guest_ip};
#endif

void ibs_unload(void) {
  if (generation) perf_unregister_guest_info_callbacks(&hypervisor);
}

int ibs_load(const char* personality) {
  static const char* const names[] = {"zen3", "zen4", "zen5"};
  const int index = match_string(names, ARRAY_SIZE(names), personality);
  if (index < 0) return -ENOENT;
  generation = 3 + index;
  perf_register_guest_info_callbacks(&hypervisor);
  return add_unit("ibs_fetch", &fetch_unit, fetch_files, fetch_execute)
             ?: add_unit("ibs_op", &op_unit, op_files, op_execute);
}
