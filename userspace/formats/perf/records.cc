#include "formats/perf/records.h"

#include <sys/mman.h>

#include "bpf/data_source.h"

namespace addrtop::perf {
namespace {

// Newer than Debian 12's headers.
constexpr u64 branch_counters = u64{1} << 19;
constexpr u32 no_task = ~u32{0};
constexpr std::size_t branch_entry_size = 24;

// One word for each of these bits that is set.
std::size_t size_of_fields(u64 bits) {
  return sizeof(u64) * static_cast<std::size_t>(std::popcount(bits));
}

// A record that is not a sample ends with TID, TIME, ID, STREAM_ID, CPU and IDENTIFIER.
u64 read_from_trailer(const perf_event_attr& attr, const Record& record, u64 field_and_later) {
  const std::size_t distance = size_of_fields(attr.sample_type & field_and_later);
  if (distance > record.body.size()) throw Malformed("a record lacks its ids");
  return ByteReader(record.body.last(distance)).read<u64>();
}

constexpr u64 id_and_later =
    PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER;

class SampleParser {
 public:
  SampleParser(const perf_event_attr& attr, const Record& record)
      : attr_(attr), in_(record.body), misc_(record.misc) {}

  // The order of these calls is the order of the fields.
  void parse(u16 event, SampleBuffer& out) {
    sample_.event = event;
    read_fixed_fields();
    if (wants(PERF_SAMPLE_READ)) skip_counter_values();
    if (wants(PERF_SAMPLE_CALLCHAIN)) read_call_chain();
    if (wants(PERF_SAMPLE_RAW)) in_.take(in_.read<u32>());
    if (wants(PERF_SAMPLE_BRANCH_STACK)) skip_branch_stack();
    if (wants(PERF_SAMPLE_REGS_USER)) skip_registers(attr_.sample_regs_user);
    if (wants(PERF_SAMPLE_STACK_USER) && !in_.take(word()).empty()) word();
    if (wants(PERF_SAMPLE_WEIGHT_TYPE)) read_weight();
    if (wants(PERF_SAMPLE_DATA_SRC)) at_set_data_src(&sample_, word());
    if (wants(PERF_SAMPLE_TRANSACTION)) word();
    if (wants(PERF_SAMPLE_REGS_INTR)) skip_registers(attr_.sample_regs_intr);
    if (wants(PERF_SAMPLE_PHYS_ADDR)) word();
    if (wants(PERF_SAMPLE_CGROUP)) set_unless_zero(sample_.cgroup, word(), AT_HAS_CGROUP);
    if (wants(PERF_SAMPLE_DATA_PAGE_SIZE)) sample_.page_shift = static_cast<u8>(at_log2(word()));
    out.add(sample_, std::span(extra_).first(extra_size_));
  }

 private:
  [[nodiscard]] bool wants(u64 field) const { return (attr_.sample_type & field) != 0; }
  u64 word() { return in_.read<u64>(); }

  template <typename T>
  void set(T& field, u64 value, at_sample_flag flag) {
    field = static_cast<T>(value);
    sample_.flags |= static_cast<u16>(flag);
  }

  template <typename T>
  void set_unless_zero(T& field, u64 value, at_sample_flag flag) {
    if (value != 0) set(field, value, flag);
  }

  void read_fixed_fields() {
    if (wants(PERF_SAMPLE_IDENTIFIER)) word();
    if (wants(PERF_SAMPLE_IP)) read_ip();
    if (wants(PERF_SAMPLE_TID)) {
      if (const auto pid = in_.read<u32>(); pid != no_task) set(sample_.pid, pid, AT_HAS_PID);
      if (const auto tid = in_.read<u32>(); tid != no_task) set(sample_.tid, tid, AT_HAS_TID);
    }
    if (wants(PERF_SAMPLE_TIME)) set(sample_.time, word(), AT_HAS_TIME);
    if (wants(PERF_SAMPLE_ADDR)) set_unless_zero(sample_.addr, word(), AT_HAS_ADDR);
    in_.take(size_of_fields(attr_.sample_type & (PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID)));
    if (wants(PERF_SAMPLE_CPU)) {
      if (const auto cpu = static_cast<u32>(word()); cpu <= 0xffff)
        set(sample_.cpu, cpu, AT_HAS_CPU);
    }
    sample_.period = 1;
    if (wants(PERF_SAMPLE_PERIOD)) {
      set_unless_zero(sample_.period, word(), AT_HAS_PERIOD);
    } else if (attr_.freq == 0) {
      set_unless_zero(sample_.period, attr_.sample_period, AT_HAS_PERIOD);
    }
  }

  // A precise ip and the interrupt can be in different modes, so the ip decides. Only a 32-bit
  // kernel's addresses need the mode.
  void read_ip() {
    set_unless_zero(sample_.ip, word(), AT_HAS_IP);
    const bool in_kernel_mode = (misc_ & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
    if (is_kernel_address(sample_.ip) || (in_kernel_mode && sample_.ip >> 31 == 1)) {
      sample_.flags |= AT_IN_KERNEL;
    }
  }

  void read_weight() {
    const u64 weight = word();
    const u64 latency = wants(PERF_SAMPLE_WEIGHT_STRUCT) ? static_cast<u32>(weight) : weight;
    set_unless_zero(sample_.latency, latency, AT_HAS_LATENCY);
  }

  void skip_counter_values() {
    const u64 format = attr_.read_format;
    const u64 counters = (format & PERF_FORMAT_GROUP) != 0 ? word() : 1;
    in_.take(
        size_of_fields(format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)));
    in_.take_array(counters,
                   sizeof(u64) + size_of_fields(format & (PERF_FORMAT_ID | PERF_FORMAT_LOST)));
  }

  void skip_branch_stack() {
    const u64 entries = word();
    if ((attr_.branch_sample_type & PERF_SAMPLE_BRANCH_HW_INDEX) != 0) word();
    in_.take_array(entries, branch_entry_size);
    if ((attr_.branch_sample_type & branch_counters) != 0) in_.take_array(entries, sizeof(u64));
  }

  void skip_registers(u64 mask) {
    if (word() != PERF_SAMPLE_REGS_ABI_NONE) in_.take(size_of_fields(mask));
  }

  // Markers among the frames say whose the following ones are.
  void read_call_chain() {
    at_extra_kind side = has(sample_, AT_IN_KERNEL) ? AT_EXTRA_KERNEL_CHAIN : AT_EXTRA_USER_CHAIN;
    u64* header = nullptr;
    for (ByteReader frames(in_.take_array(word(), sizeof(u64))); !frames.empty();) {
      const auto frame = frames.read<u64>();
      if (frame >= PERF_CONTEXT_MAX) {
        const bool user = frame == PERF_CONTEXT_USER || frame == PERF_CONTEXT_GUEST_USER;
        side = user ? AT_EXTRA_USER_CHAIN : AT_EXTRA_KERNEL_CHAIN;
      } else if (extra_size_ + 2 > extra_.size()) {
        sample_.flags |= AT_CHAIN_CUT;
      } else {
        if (header == nullptr || *header >> 32 != side) {
          header = &(extra_.at(extra_size_++) = at_extra_header(side, 0));
        }
        extra_.at(extra_size_++) = frame;
        ++*header;
      }
    }
  }

  const perf_event_attr& attr_;
  ByteReader in_;
  u16 misc_;
  Sample sample_{};
  std::size_t extra_size_ = 0;
  std::array<u64, AT_MAX_EXTRA_WORDS> extra_;  // not cleared: it is 8 KiB, for every sample
};

ProcessEvent parse_mapping(const Record& record) {
  ByteReader in(record.body);
  ProcessEvent event{.kind = ProcessEvent::Kind::mapping};
  event.pid = in.read<u32>();
  event.tid = in.read<u32>();
  event.start = in.read<u64>();
  event.length = in.read<u64>();
  event.file_offset = in.read<u64>();
  if (record.type == PERF_RECORD_MMAP) {
    event.protection =
        (record.misc & PERF_RECORD_MISC_MMAP_DATA) != 0 ? PROT_READ : PROT_READ | PROT_EXEC;
  } else {
    ByteReader file(in.take(24));
    if ((record.misc & PERF_RECORD_MISC_MMAP_BUILD_ID) != 0) {
      event.build_id = as_text(file.take(static_cast<u8>(file.read<u32>())));
    } else {
      event.device = u64{file.read<u32>()} << 32;
      event.device |= file.read<u32>();
      event.inode = file.read<u64>();
    }
    event.protection = in.read<u32>();
    event.map_flags = in.read<u32>();
  }
  event.name = in.padded_text(in.rest().size());
  return event;
}

}  // namespace

void parse_sample(const perf_event_attr& attr, const Record& record, u16 event, SampleBuffer& out) {
  SampleParser(attr, record).parse(event, out);
}

std::optional<u64> event_id_of(const perf_event_attr& attr, const Record& record) {
  const bool identified = (attr.sample_type & PERF_SAMPLE_IDENTIFIER) != 0;
  if (!identified && (attr.sample_type & PERF_SAMPLE_ID) == 0) return {};
  if (record.type != PERF_RECORD_SAMPLE) {
    if (attr.sample_id_all == 0) return {};
    return read_from_trailer(attr, record, identified ? u64{PERF_SAMPLE_IDENTIFIER} : id_and_later);
  }
  constexpr u64 before_id = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR;
  ByteReader in(record.body);
  if (!identified) in.take(size_of_fields(attr.sample_type & before_id));
  return in.read<u64>();
}

std::optional<u64> time_of(const perf_event_attr& attr, const Record& record) {
  if (attr.sample_id_all == 0 || (attr.sample_type & PERF_SAMPLE_TIME) == 0) return {};
  return read_from_trailer(attr, record, PERF_SAMPLE_TIME | id_and_later);
}

std::optional<ProcessEvent> parse_process_event(const Record& record) {
  using Kind = ProcessEvent::Kind;
  ByteReader in(record.body);
  ProcessEvent event;
  switch (record.type) {
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2: return parse_mapping(record);
    case PERF_RECORD_COMM:
      event.kind = (record.misc & PERF_RECORD_MISC_COMM_EXEC) != 0 ? Kind::exec : Kind::rename;
      event.pid = in.read<u32>();
      event.tid = in.read<u32>();
      event.name = in.padded_text(in.rest().size());
      return event;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
      // perf makes these up for processes that it found running: they inherit nothing.
      if ((record.misc & PERF_RECORD_MISC_FORK_EXEC) != 0) return {};
      event.kind = record.type == PERF_RECORD_FORK ? Kind::fork : Kind::exit;
      event.pid = in.read<u32>();
      event.parent_pid = in.read<u32>();
      event.tid = in.read<u32>();
      event.parent_tid = in.read<u32>();
      return event;
    case PERF_RECORD_CGROUP:
      event.kind = Kind::cgroup;
      event.inode = in.read<u64>();
      event.name = in.padded_text(in.rest().size());
      return event;
    default: return {};
  }
}

}  // namespace addrtop::perf
