#include "model/field_table.h"

#include "model/nodes.h"

namespace addrtop {
namespace {

using Value = std::optional<u64>;

Value unless(u64 value, u64 unknown) { return value == unknown ? Value() : value; }

template <at_field code>
Value coded(const Sample& sample, const FieldContext& /*context*/) {
  u64 value = 0;
  return at_field_value(&sample, code, &value) ? value : Value();
}

template <at_field code, u64 (*step_of)(const Grouping&)>
Value rounded(const Sample& sample, const FieldContext& context) {
  const Value value = coded<code>(sample, context);
  if (!value) return {};
  // A division for every sample would show in a report's time.
  const u64 step = step_of(context.sizes);
  return (step & (step - 1)) == 0 ? *value & -step : *value - *value % step;
}

template <Field field>
Value symbolized(const Sample& sample, const FieldContext& context) {
  return context.processes.name(field, sample);
}

template <auto look_up>
Value tracked(const Sample& sample, const FieldContext& context) {
  return (context.processes.*look_up)(sample);
}

template <at_extra_kind kind>
Value extra_word(const Sample& sample, const FieldContext& /*context*/) {
  return extra_value(sample, kind);
}

Value node_value(const Sample& sample, const FieldContext& context) {
  return node_of(context.nodes, sample);
}

Value untyped_value(const Sample& sample, const FieldContext& context) {
  const auto reason = context.processes.access_of(sample).untyped;
  return reason ? Value(bit_of(*reason)) : Value();
}

u64 one_byte(const Grouping& /*sizes*/) { return 1; }
u64 one_page(const Grouping& /*sizes*/) { return page_key_size; }
u64 one_line(const Grouping& sizes) { return sizes.line_size; }
u64 one_bucket(const Grouping& sizes) { return sizes.bucket_size; }
u64 one_interval(const Grouping& sizes) { return sizes.interval; }

constexpr u32 of_data = AT_HAS_PID | AT_HAS_ADDR;
constexpr u32 of_object = of_data | need::mapping | need::data_symbol;
constexpr u32 of_code = AT_HAS_PID | AT_HAS_IP | AT_IN_KERNEL | AT_IP_ROLE;
constexpr u32 of_access = of_code | need::access;
constexpr u32 of_thread = AT_HAS_PID | AT_HAS_TID;

// clang-format off
constexpr auto field_rows = std::to_array<FieldInfo>({
    {.field = Field::addr, .name = "addr", .help = "The data's address",
     .shape = Shape::address, .value = coded<AT_FIELD_ADDR>, .needs = of_data, .granule = one_byte,
     .filter = AT_FIELD_ADDR, .width = -18},
    {.field = Field::line, .name = "line", .help = "The data's cache line",
     .shape = Shape::address, .value = rounded<AT_FIELD_ADDR, one_line>, .needs = of_data,
     .granule = one_line, .width = -18},
    {.field = Field::page, .name = "page", .help = "The data's 4K page",
     .shape = Shape::address, .value = rounded<AT_FIELD_ADDR, one_page>, .needs = of_data,
     .granule = one_page, .width = -18},
    {.field = Field::bucket, .name = "bucket", .help = "The data's address, rounded to --bucket",
     .shape = Shape::address, .value = rounded<AT_FIELD_ADDR, one_bucket>, .needs = of_data,
     .granule = one_bucket, .width = -18},
    {.field = Field::pagesize, .name = "pagesize", .help = "The size of the data's page",
     .shape = Shape::size, .value = coded<AT_FIELD_PAGE_SIZE>, .needs = need::page_size,
     .filter = AT_FIELD_NAME},
    {.field = Field::mapping, .name = "mapping", .help = "The mapping that holds the data",
     .shape = Shape::name, .value = symbolized<Field::mapping>, .needs = of_data | need::mapping,
     .granule = one_page, .filter = AT_FIELD_NAME, .width = -24},
    {.field = Field::object, .name = "object", .help = "The variable, heap block or named range",
     .shape = Shape::name, .value = symbolized<Field::object>, .needs = of_object,
     .granule = one_byte, .filter = AT_FIELD_NAME, .width = -24},
    {.field = Field::field, .name = "field", .help = "The member or element of the object",
     .shape = Shape::name, .value = symbolized<Field::field>, .needs = of_object,
     .granule = one_byte, .filter = AT_FIELD_NAME, .width = -24},
    {.field = Field::type, .name = "type", .help = "The type that the instruction accesses",
     .shape = Shape::name, .value = symbolized<Field::type>, .needs = of_access,
     .filter = AT_FIELD_NAME, .width = -24},
    {.field = Field::member, .name = "member", .help = "The type, and the accessed member in it",
     .shape = Shape::name, .value = symbolized<Field::member>, .needs = of_access,
     .filter = AT_FIELD_NAME, .width = -28},
    {.field = Field::untyped, .name = "untyped", .help = "Why the access has no type",
     .shape = Shape::word, .value = untyped_value, .needs = of_access, .words = untyped_words,
     .filter = AT_FIELD_NAME, .width = -15},
    {.field = Field::ip, .name = "ip", .help = "The instruction's address",
     .shape = Shape::address, .value = coded<AT_FIELD_IP>, .needs = of_code, .filter = AT_FIELD_IP,
     .width = -18},
    {.field = Field::function, .name = "function", .help = "The instruction's function",
     .shape = Shape::name, .value = symbolized<Field::function>,
     .needs = of_code | need::code_symbol, .filter = AT_FIELD_NAME, .width = -28},
    {.field = Field::srcline, .name = "srcline", .help = "The instruction's file and line",
     .shape = Shape::name, .value = symbolized<Field::srcline>,
     .needs = of_code | need::code_symbol, .filter = AT_FIELD_NAME, .width = -24},
    {.field = Field::caller, .name = "caller", .help = "The calling function, from the call chain",
     .shape = Shape::name, .value = symbolized<Field::caller>,
     .needs = of_code | need::code_symbol | need::call_chain, .filter = AT_FIELD_NAME,
     .width = -28},
    {.field = Field::region, .name = "region", .help = "The region that the program has marked",
     .shape = Shape::name, .value = tracked<&ProcessTable::region_name>,
     .needs = of_thread | need::region, .filter = AT_FIELD_NAME},
    {.field = Field::rank, .name = "rank", .help = "The rank in an MPI job or a Slurm step",
     .value = [](auto&, auto& context) { return context.rank; }, .needs = 0,
     .filter = AT_FIELD_NAME, .width = 4},
    {.field = Field::pid, .name = "pid", .help = "The process", .value = coded<AT_FIELD_PID>,
     .needs = AT_HAS_PID, .filter = AT_FIELD_PID, .is_task = true, .width = 8},
    {.field = Field::tid, .name = "tid", .help = "The thread's id", .value = coded<AT_FIELD_TID>,
     .needs = AT_HAS_TID, .filter = AT_FIELD_TID, .is_task = true, .width = 8},
    {.field = Field::comm, .name = "comm", .help = "The thread's name",
     .shape = Shape::name, .value = tracked<&ProcessTable::thread_name>,
     .needs = of_thread | need::thread_name, .filter = AT_FIELD_COMM, .width = -15},
    {.field = Field::thread, .name = "thread", .help = "The thread's id and name",
     .shape = Shape::name, .value = tracked<&ProcessTable::thread_name>,
     .needs = of_thread | need::thread_name, .is_task = true, .width = -15},
    {.field = Field::cgroup, .name = "cgroup", .help = "The thread's cgroup",
     .shape = Shape::name, .value = tracked<&ProcessTable::cgroup_name>, .needs = AT_HAS_CGROUP,
     .width = -24},
    {.field = Field::cpu, .name = "cpu", .help = "The CPU", .value = coded<AT_FIELD_CPU>,
     .needs = AT_HAS_CPU, .filter = AT_FIELD_CPU, .width = 3},
    {.field = Field::node, .name = "node", .help = "The data's NUMA node",
     .value = node_value, .filter = AT_FIELD_NAME},
    {.field = Field::op, .name = "op", .help = "The kind of access, such as load or store",
     .shape = Shape::word, .value = coded<AT_FIELD_OP>, .needs = need::op, .words = op_words,
     .filter = AT_FIELD_OP, .width = -10},
    {.field = Field::level, .name = "level", .help = "The cache or memory that served the access",
     .shape = Shape::word, .value = coded<AT_FIELD_LEVEL>, .needs = 0, .words = level_words,
     .filter = AT_FIELD_LEVEL},
    {.field = Field::fault, .name = "fault", .help = "The kind of page fault",
     .shape = Shape::word, .value = coded<AT_FIELD_FAULT>, .needs = need::fault,
     .words = fault_words, .filter = AT_FIELD_FAULT, .width = -13},
    {.field = Field::recovery, .name = "recovery",
     .help = "How the timer found the data's address, or why it did not", .shape = Shape::word,
     .value = [](auto& sample, auto&) { return unless(bit(at_recovery_of(&sample)), 1); },
     .needs = 0, .words = recovery_words, .filter = AT_FIELD_NAME, .width = -20},
    {.field = Field::time, .name = "time", .help = "The sample's time, rounded to --interval",
     .shape = Shape::time, .value = rounded<AT_FIELD_TIME, one_interval>, .needs = 0,
     .filter = AT_FIELD_TIME, .width = 13},

    {.field = Field::latency, .name = "latency", .shape = Shape::latency,
     .value = coded<AT_FIELD_LATENCY>, .filter = AT_FIELD_LATENCY, .width = 8},
    {.field = Field::period, .name = "period", .value = coded<AT_FIELD_PERIOD>,
     .filter = AT_FIELD_PERIOD, .width = 8},
    {.field = Field::width, .name = "width",
     .value = [](auto& sample, auto&) { return unless(at_width_of(&sample), 0); }},
    {.field = Field::data_src, .name = "data_src", .shape = Shape::hex,
     .value = [](auto& sample, auto&) {
       return has(sample, AT_HAS_DATA_SRC) ? Value(sample.data_src) : Value();
     }, .width = -13},
    {.field = Field::snoop, .name = "snoop", .shape = Shape::word, .value = coded<AT_FIELD_SNOOP>,
     .words = snoop_words, .filter = AT_FIELD_SNOOP, .width = -5},
    {.field = Field::tlb, .name = "tlb", .shape = Shape::word, .value = coded<AT_FIELD_TLB>,
     .words = tlb_words, .filter = AT_FIELD_TLB},
    {.field = Field::locked, .name = "locked", .shape = Shape::boolean,
     .value = coded<AT_FIELD_LOCKED>, .filter = AT_FIELD_LOCKED},
    {.field = Field::kernel, .name = "kernel", .shape = Shape::boolean,
     .value = coded<AT_FIELD_KERNEL>, .needs = AT_HAS_IP | AT_IN_KERNEL, .filter = AT_FIELD_KERNEL},
    {.field = Field::event, .name = "event",
     .value = [](auto& sample, auto&) { return unless(sample.event, AT_UNKNOWN_EVENT); },
     .width = -24},
    {.field = Field::phys_addr, .name = "phys_addr", .shape = Shape::hex,
     .value = extra_word<AT_EXTRA_PHYS_ADDR>, .width = -18},
    {.field = Field::instruction_latency, .name = "instruction_latency",
     .value = extra_word<AT_EXTRA_INSTRUCTION_LATENCY>},
    {.field = Field::issue_latency, .name = "issue_latency",
     .value = extra_word<AT_EXTRA_ISSUE_LATENCY>},
    {.field = Field::translation_latency, .name = "translation_latency",
     .value = extra_word<AT_EXTRA_TRANSLATION_LATENCY>},
    {.field = Field::transaction, .name = "transaction", .shape = Shape::hex,
     .value = extra_word<AT_EXTRA_TRANSACTION>},
    {.field = Field::registers, .name = "registers", .shape = Shape::list},
    {.field = Field::branches, .name = "branches", .shape = Shape::list},
    {.field = Field::callchain, .name = "callchain", .shape = Shape::list},
});
// clang-format on

static_assert(std::ranges::all_of(field_rows,
                                  [](const FieldInfo& row) {
                                    return static_cast<int>(row.field) == &row - field_rows.data();
                                  }),
              "the rows must be in the order of Field");
static_assert(field_rows.size() <= 64 &&
                  std::ranges::count_if(field_rows, &FieldInfo::is_key) <= 30,
              "top and the ranking keep a bit for each field and each key");

}  // namespace

constinit const std::span<const FieldInfo> all_fields = field_rows;

}  // namespace addrtop
