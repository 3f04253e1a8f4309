#include <sys/mman.h>

#include "binary/build_id.h"
#include "export/exporters.h"
#include "export/perf_header.h"
#include "formats/perf/header.h"
#include "model/error.h"
#include "model/ip_role.h"

namespace addrtop {
namespace {

constexpr u64 samples_per_round = 4096;
constexpr u32 no_number = ~u32{0};
constexpr u64 no_data_source = PERF_MEM_S(LVL, NA) | PERF_MEM_S(SNOOP, NA) | PERF_MEM_S(LOCK, NA) |
                               PERF_MEM_S(TLB, NA) | PERF_MEM_S(LVLNUM, NA);

// Every sample has the data source, since perf report --mem-mode refuses a file without.
perf_event_attr layout_for_run(const RunInfo& info) {
  perf_event_attr attr{};
  attr.sample_period = 1;
  attr.sample_id_all = attr.mmap = attr.mmap2 = attr.mmap_data = attr.comm = attr.comm_exec =
      attr.task = 1;
  attr.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
                     PERF_SAMPLE_ADDR | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD |
                     PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_CGROUP | PERF_SAMPLE_DATA_PAGE_SIZE;
  if (info.latency_unit == LatencyUnit::ns) attr.sample_type |= PERF_SAMPLE_WEIGHT;
  if (info.latency_unit == LatencyUnit::cycles) attr.sample_type |= PERF_SAMPLE_WEIGHT_STRUCT;
  const ExtraState& extra = info.extra;
  if (extra.has_call_chains()) attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
  if (extra.registers) attr.sample_type |= PERF_SAMPLE_REGS_INTR;
  if (extra.physical_address) attr.sample_type |= PERF_SAMPLE_PHYS_ADDR;
  if (extra.transaction) attr.sample_type |= PERF_SAMPLE_TRANSACTION;
  if (extra.has_branch_stacks()) {
    attr.sample_type |= PERF_SAMPLE_BRANCH_STACK;
    // The higher bits would announce fields that are not kept.
    attr.branch_sample_type = extra.branches & (PERF_SAMPLE_BRANCH_HW_INDEX - 1);
  }
  return attr;
}

class PerfExporter final : public Sink {
 public:
  PerfExporter(const RunInfo& info, Output& output)
      : output_(output), header_(info, output), attr_(layout_for_run(info)) {}

  void on_samples(SampleBatch batch) override {
    if (early_events_ && !batch.empty()) begin(batch[0]);
    for (const Sample* sample : batch) {
      write_sample(*sample);
      latest_time_ = std::max(latest_time_, sample->time);
      // perf holds records back until it is told that they are in order.
      if (++samples_ % samples_per_round == 0) {
        record_.begin_record(perf::finished_round, 0);
        send();
      }
    }
  }

  void on_process_event(const ProcessEvent& event) override {
    if (event.kind == Kind::named_range || event.kind == Kind::range_ended) return;
    if (early_events_) {
      early_events_->push_back(event);
    } else {
      write_event(event);
    }
  }

  void on_end(const Outcome& outcome) override {
    if (early_events_) begin(nullptr);
    if (outcome.totals.lost != 0) {
      record_.begin_record(PERF_RECORD_LOST_SAMPLES, 0).put(outcome.totals.lost);
      send_with_ids({.time = latest_time_});
    }
    // perf takes a file without records for one that was never finished.
    record_.begin_record(perf::finished_round, 0);
    send();
    header_.finish(attr_);
  }

 private:
  using Kind = ProcessEvent::Kind;

  [[nodiscard]] bool has_field(u64 field) const { return (attr_.sample_type & field) != 0; }

  // These fields have no value for "unknown", so the first sample says whether the file has them.
  void begin(const Sample* first) {
    if (first != nullptr && !has(*first, AT_HAS_TIME)) attr_.sample_type &= ~u64{PERF_SAMPLE_TIME};
    if (first != nullptr && !has(*first, AT_HAS_CPU)) attr_.sample_type &= ~u64{PERF_SAMPLE_CPU};
    for (const ProcessEvent& event : early_events_.value()) write_event(event);
    early_events_.reset();
  }

  void send() {
    record_.end_record();
    output_.append(record_.bytes());
    record_.clear();
  }

  void send_with_ids(const ProcessEvent& event) {
    record_.put(event.pid, event.tid);
    if (has_field(PERF_SAMPLE_TIME)) record_.put(event.time);
    if (has_field(PERF_SAMPLE_CPU)) record_.put(u64{0});
    record_.put(header_.id_of(0));
    send();
  }

  void write_event(const ProcessEvent& event) {
    if (event.kind == Kind::mapping) {
      put_mapping(event);
    } else if (event.kind == Kind::rename || event.kind == Kind::exec) {
      record_.begin_record(PERF_RECORD_COMM,
                           event.kind == Kind::exec ? PERF_RECORD_MISC_COMM_EXEC : 0);
      record_.put(event.pid, event.tid).put_name(event.name);
    } else if (event.kind == Kind::fork || event.kind == Kind::exit) {
      record_.begin_record(event.kind == Kind::fork ? PERF_RECORD_FORK : PERF_RECORD_EXIT, 0);
      record_.put(event.pid, event.parent_pid, event.tid, event.parent_tid, event.time);
    } else if (event.kind == Kind::cgroup) {
      // Samples have only the lower half of the id.
      record_.begin_record(PERF_RECORD_CGROUP, 0)
          .put(u64{static_cast<u32>(event.inode)})
          .put_name(event.name);
    } else if (event.kind == Kind::symbol && event.pid == kernel_pid) {
      // perf would otherwise need the symbols of that very boot.
      record_.begin_record(PERF_RECORD_KSYMBOL, 0).put(event.start, static_cast<u32>(event.length));
      record_.put(u16{PERF_RECORD_KSYMBOL_TYPE_UNKNOWN}, u16{0}).put_name(event.name);
    } else {
      return;
    }
    send_with_ids(event);
  }

  void put_mapping(const ProcessEvent& event) {
    const bool is_kernel = event.pid == kernel_pid;
    u32 misc = is_kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;
    if ((event.protection & PROT_EXEC) == 0) misc |= PERF_RECORD_MISC_MMAP_DATA;
    // The header has one build id for each path. The record has room for another, in place of the
    // inode.
    const bool holds_id = !event.build_id.empty() && !is_stamp(event.build_id) &&
                          event.build_id.size() <= 20 &&
                          !header_.add_build_id(event.name, event.build_id, is_kernel);
    record_.begin_record(PERF_RECORD_MMAP2,
                         holds_id ? misc | PERF_RECORD_MISC_MMAP_BUILD_ID : misc);
    record_.put(event.pid, event.tid, event.start, event.length, event.file_offset);
    if (holds_id) {
      record_.put(static_cast<u32>(event.build_id.size())).put_padded(event.build_id, 20);
    } else {
      record_.put(static_cast<u32>(event.device >> 32), static_cast<u32>(event.device), event.inode,
                  u64{0});
    }
    record_.put(event.protection, event.map_flags)
        .put_name(event.name.empty() ? "//anon" : event.name);
  }

  // The order of these is the order of the fields. perf, too, writes 0 for most that are unknown.
  void write_sample(const Sample& sample) {
    const auto number = [&sample](u32 value, at_sample_flag flag) {
      return has(sample, flag) ? value : no_number;
    };
    u32 misc = has(sample, AT_IN_KERNEL) ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;
    const at_ip_role role = ip_role(sample);
    if (role == AT_IP_ACCESSES) misc |= PERF_RECORD_MISC_EXACT_IP;
    if (role == AT_IP_FOLLOWS) header_.note_watchpoint(sample.event);
    record_.begin_record(PERF_RECORD_SAMPLE, misc);
    record_.put(header_.id_of(sample.event), sample.ip, number(sample.pid, AT_HAS_PID),
                number(sample.tid, AT_HAS_TID));
    if (has_field(PERF_SAMPLE_TIME)) record_.put(sample.time);
    record_.put(sample.addr);
    if (has_field(PERF_SAMPLE_CPU)) record_.put(number(sample.cpu, AT_HAS_CPU), u32{0});
    record_.put(sample.period);
    if (has_field(PERF_SAMPLE_CALLCHAIN)) put_chain(sample);
    if (has_field(PERF_SAMPLE_BRANCH_STACK)) put_branches(extra_block(sample, AT_EXTRA_BRANCHES));
    if (has_field(PERF_SAMPLE_WEIGHT)) record_.put(sample.latency);
    if (has_field(PERF_SAMPLE_WEIGHT_STRUCT)) {
      const u64 of_instruction = extra_value(sample, AT_EXTRA_INSTRUCTION_LATENCY).value_or(0);
      record_.put(std::min<u64>(sample.latency, 0xffffffff) | std::min<u64>(of_instruction, 0xffff)
                                                                  << 32);
    }
    const u64 op = sample.op != 0 ? u64{sample.op} << 1 : PERF_MEM_OP_NA;
    record_.put(has(sample, AT_HAS_DATA_SRC) ? sample.data_src : no_data_source | op);
    if (has_field(PERF_SAMPLE_TRANSACTION))
      record_.put(extra_value(sample, AT_EXTRA_TRANSACTION).value_or(0));
    if (has_field(PERF_SAMPLE_REGS_INTR)) put_registers(extra_block(sample, AT_EXTRA_REGISTERS));
    if (has_field(PERF_SAMPLE_PHYS_ADDR))
      record_.put(extra_value(sample, AT_EXTRA_PHYS_ADDR).value_or(0));
    record_.put(u64{sample.cgroup},
                sample.page_shift != 0 ? u64{1} << (sample.page_shift % 64) : 0);
    send();
  }

  void put_words(std::span<const u64> words) {
    for (const u64 word : words) record_.put(word);
  }

  void put_chain(const Sample& sample) {
    const auto kernel = extra_block(sample, AT_EXTRA_KERNEL_CHAIN);
    const auto user = extra_block(sample, AT_EXTRA_USER_CHAIN);
    record_.put(
        u64{kernel.size() + user.size() + (kernel.empty() ? 0 : 1) + (user.empty() ? 0 : 1)});
    if (!kernel.empty()) record_.put(u64{PERF_CONTEXT_KERNEL});
    put_words(kernel);
    if (!user.empty()) record_.put(u64{PERF_CONTEXT_USER});
    put_words(user);
  }

  void put_branches(std::span<const u64> words) {
    constexpr std::size_t entry_words = sizeof(perf_branch_entry) / sizeof(u64);
    record_.put(u64{words.size() / entry_words});
    put_words(words.first(words.size() / entry_words * entry_words));
  }

  // An event has one set of registers, which is that of the first sample that has any.
  void put_registers(std::span<const u64> block) {
    if (attr_.sample_regs_intr == 0 && !block.empty()) attr_.sample_regs_intr = block[0];
    const bool fits = !block.empty() && block[0] == attr_.sample_regs_intr &&
                      std::ssize(block) == 1 + std::popcount(block[0]);
    record_.put(static_cast<u64>(fits ? PERF_SAMPLE_REGS_ABI_64 : PERF_SAMPLE_REGS_ABI_NONE));
    if (fits) put_words(block.subspan(1));
  }

  Output& output_;
  PerfHeader header_;
  perf_event_attr attr_;
  PerfBytes record_;
  std::optional<std::vector<ProcessEvent>> early_events_{std::in_place};
  u64 samples_ = 0;
  u64 latest_time_ = 0;
};

std::unique_ptr<Sink> make_seeking_exporter(const ExportJob& job) {
  if (!job.output.can_seek())
    throw usage_error("perf.data is written out of order, so not to a pipe", "give -o a file");
  return make_perf_exporter(job.info, job.output);
}

void refuse_counts(const RunInfo& /*info*/, const std::string& holds) {
  throw usage_error(holds + ", and perf.data needs single samples",
                    "use --format pprof, or record without --by");
}

}  // namespace

constinit const ExportFormat perf_format{
    .name = "perf",
    .usual_path = "addrtop.perf.data",
    .make = make_seeking_exporter,
    .check_counts = refuse_counts,
    .remark_on_ns = "the weights in this file are ns, though perf will call them cycles"};

std::unique_ptr<Sink> make_perf_exporter(const RunInfo& info, Output& output) {
  return std::make_unique<PerfExporter>(info, output);
}

}  // namespace addrtop
