#include "bpf/ibs.h"
#include "formats/perf/ibs_registers.h"
#include "formats/perf/records.h"

namespace addrtop::perf {
namespace {

// Newer than Debian 12's headers.
constexpr u64 branch_counters = u64{1} << 19;
constexpr u32 no_task = ~u32{0};
// Each leaves room for the other, and for the small blocks.
constexpr std::size_t max_chain_words = 512;
constexpr std::size_t max_branches = 128;

// Most events have none of these.
constexpr u64 bulky_fields = PERF_SAMPLE_READ | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW |
                             PERF_SAMPLE_BRANCH_STACK | PERF_SAMPLE_REGS_USER |
                             PERF_SAMPLE_STACK_USER | PERF_SAMPLE_REGS_INTR | PERF_SAMPLE_AUX;

using ExtraWords = std::array<u64, AT_MAX_EXTRA_WORDS>;

// The code for fields that are not `possible` falls away.
template <u64 possible>
class SampleParser {
 public:
  // `sample` is all zero.
  SampleParser(const SampleLayout& layout, const Record& record, Sample& sample, ExtraWords& extra)
      : attr_(layout.attr),
        fields_(layout.attr.sample_type),
        traits_(layout.traits),
        counters_(layout.counters),
        in_(record.body),
        misc_(record.misc),
        sample_(sample),
        extra_(extra) {
    sample_.event = static_cast<u8>(std::min<u16>(layout.event, AT_UNKNOWN_EVENT));
    if ((traits_ & AT_ONLY_STORES) != 0) sample_.op = AT_OP_STORE;
  }

  // Returns the extra words. The order of these calls is the order of the fields.
  std::span<const u64> parse(DataSourceCache* data_sources) {
    read_fixed_fields();
    if (wants(bulky_fields)) store_flags();
    if (wants(PERF_SAMPLE_READ)) read_counter_values();
    if (wants(PERF_SAMPLE_CALLCHAIN)) read_call_chain();
    if (wants(PERF_SAMPLE_RAW)) read_raw();
    if (wants(PERF_SAMPLE_BRANCH_STACK)) read_branch_stack();
    if (wants(PERF_SAMPLE_REGS_USER)) user_registers_ = read_registers(attr_.sample_regs_user);
    if (wants(PERF_SAMPLE_STACK_USER)) read_user_stack();
    if (wants(PERF_SAMPLE_WEIGHT_TYPE)) read_weight();
    if (wants(PERF_SAMPLE_DATA_SRC)) read_data_source(data_sources);
    if (wants(PERF_SAMPLE_TRANSACTION)) add_unless_zero(AT_EXTRA_TRANSACTION, word());
    if (wants(PERF_SAMPLE_REGS_INTR)) {
      add_registers(AT_EXTRA_REGISTERS, attr_.sample_regs_intr,
                    read_registers(attr_.sample_regs_intr));
    } else if (!has_stack_to_unwind()) {
      add_registers(AT_EXTRA_REGISTERS, attr_.sample_regs_user, user_registers_);
    }
    if (wants(PERF_SAMPLE_PHYS_ADDR))
      add_unless_zero(AT_EXTRA_PHYS_ADDR, word() | physical_address_);
    if (wants(PERF_SAMPLE_CGROUP)) set_unless_zero(sample_.cgroup, word(), AT_HAS_CGROUP);
    if (wants(PERF_SAMPLE_DATA_PAGE_SIZE)) sample_.page_shift = static_cast<u8>(at_log2(word()));
    if (has_stack_to_unwind()) add_user_state();
    store_flags();
    return std::span(extra_).first(extra_size_);
  }

  // The AUX data, which is the last field. It may be asked for after parse().
  Bytes read_trace() {
    if (!wants(PERF_SAMPLE_AUX)) return {};
    if (wants(PERF_SAMPLE_CODE_PAGE_SIZE)) word();
    return in_.take(word());
  }

 private:
  void store_flags() { sample_.flags |= static_cast<u16>(std::exchange(flags_, 0)); }

  void open_block(at_extra_kind kind) {
    block_ = &(extra_.at(extra_size_++) = at_extra_header(kind, 0));
  }

  void add_word(u64 value) {
    extra_.at(extra_size_++) = value;
    ++*block_;
  }

  void add_words(Bytes bytes) {
    for (ByteReader words(bytes); !words.empty();) add_word(words.read<u64>());
  }

  void add_unless_zero(at_extra_kind kind, u64 value) {
    if (value == 0) return;
    open_block(kind);
    add_word(value);
  }

  [[nodiscard]] bool wants(u64 field) const { return (fields_ & possible & field) != 0; }
  u64 word() { return in_.read<u64>(); }

  // Without a branch, or GCC would work out the flags for every way through, ahead of time.
  template <typename T>
  void set_if(bool is_known, T& field, u64 value, at_sample_flag flag) {
    field = static_cast<T>(value * is_known);
    flags_ |= u32{is_known} * flag;
  }

  template <typename T>
  void set_unless_zero(T& field, u64 value, at_sample_flag flag) {
    field = static_cast<T>(value);
    flags_ |= u32{value != 0} * flag;
  }

  void read_fixed_fields() {
    if (wants(PERF_SAMPLE_IDENTIFIER)) word();
    if (wants(PERF_SAMPLE_IP)) read_ip();
    if (wants(PERF_SAMPLE_TID)) {
      const auto pid = in_.read<u32>();
      const auto tid = in_.read<u32>();
      set_if(pid != no_task, sample_.pid, pid, AT_HAS_PID);
      set_if(tid != no_task, sample_.tid, tid, AT_HAS_TID);
    }
    if (wants(PERF_SAMPLE_TIME)) set_if(true, sample_.time, word(), AT_HAS_TIME);
    if (wants(PERF_SAMPLE_ADDR)) set_unless_zero(sample_.addr, word(), AT_HAS_ADDR);
    const bool is_marked_exact = (misc_ & PERF_RECORD_MISC_EXACT_IP) != 0;
    flags_ |= at_ip_role_of(traits_ | u32{is_marked_exact} * AT_HAS_EXACT_IP, &sample_);
    if (wants(PERF_SAMPLE_ID)) word();
    if (wants(PERF_SAMPLE_STREAM_ID)) word();
    if (wants(PERF_SAMPLE_CPU)) {
      const auto cpu = static_cast<u32>(word());
      set_if(cpu <= 0xffff, sample_.cpu, cpu, AT_HAS_CPU);
    }
    u64 period = attr_.freq == 0 ? attr_.sample_period : 0;
    if (wants(PERF_SAMPLE_PERIOD)) period = word();
    flags_ |= u32{period != 0} * AT_HAS_PERIOD;
    sample_.period = (traits_ & AT_IS_UNWEIGHTED) != 0 ? 1 : std::max<u64>(period, 1);
  }

  // A precise ip and the interrupt can be in different modes, so the ip decides. Only a 32-bit
  // kernel's addresses need the mode.
  void read_ip() {
    set_unless_zero(sample_.ip, word(), AT_HAS_IP);
    const bool in_kernel_mode = (misc_ & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
    const bool is_high_in_32_bits = (u32{in_kernel_mode} & u32{sample_.ip >> 31 == 1}) != 0;
    flags_ |= (u32{is_kernel_address(sample_.ip)} | u32{is_high_in_32_bits}) * AT_IN_KERNEL;
  }

  void read_weight() {
    const u64 weight = word();
    const u64 latency = wants(PERF_SAMPLE_WEIGHT_STRUCT) ? static_cast<u32>(weight) : weight;
    // An empty weight leaves what the raw registers have told.
    if (latency != 0) set_if(true, sample_.latency, latency, AT_HAS_LATENCY);
    if ((traits_ & AT_TIMES_INSTRUCTION) != 0 && wants(PERF_SAMPLE_WEIGHT_STRUCT) && latency != 0) {
      add_unless_zero(AT_EXTRA_INSTRUCTION_LATENCY, static_cast<u16>(weight >> 32));
    }
  }

  void read_data_source(DataSourceCache* cache) {
    u64 data_src = word();
    // The driver leaves it empty for a fetch, of which the raw registers have told more.
    if (sample_.op == AT_OP_EXEC) return;
    if (wants(PERF_SAMPLE_RAW) && at_op_of(data_src) == 0 && has_ibs_access_)
      return read_ibs_access();
    if (at_op_of(data_src) != 0) data_src = at_data_src_under(traits_, data_src);
    if (cache == nullptr) return at_set_data_src(&sample_, data_src);
    set_if(true, sample_.data_src, data_src, AT_HAS_DATA_SRC);
    cache->decode(sample_);
  }

  void read_raw() {
    const Bytes bytes = in_.take(in_.read<u32>());
    at_ibs_raw raw{};
    std::memcpy(&raw, bytes.data(), std::min(bytes.size(), sizeof raw));
    if ((traits_ & AT_IS_IBS_FETCH) != 0 && bytes.size() >= AT_IBS_FETCH_RAW_SIZE)
      at_ibs_read_fetch(&sample_, &raw);
    if ((traits_ & AT_IS_IBS_OP) == 0) return;
    if ((traits_ & AT_TIMES_INSTRUCTION) != 0)
      add_unless_zero(AT_EXTRA_TRANSLATION_LATENCY, at_ibs_translation_latency(&raw));
    const auto access = access_in_ibs_registers(bytes);
    has_ibs_access_ = access.has_value();
    ibs_access_ = access.value_or(IbsAccess{});
  }

  // Before Linux 6.1 the driver leaves the address, the weight and the data source empty.
  void read_ibs_access() {
    at_set_data_src(&sample_, ibs_access_.data_src);
    set_unless_zero(sample_.addr, ibs_access_.address, AT_HAS_ADDR);
    set_unless_zero(sample_.latency, ibs_access_.latency, AT_HAS_LATENCY);
    physical_address_ = ibs_access_.physical_address;
  }

  void read_counter_values() {
    const u64 format = attr_.read_format;
    const u64 counters = (format & PERF_FORMAT_GROUP) != 0 ? word() : 1;
    in_.take(
        size_of_fields(format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)));
    const std::size_t rest = size_of_fields(format & (PERF_FORMAT_ID | PERF_FORMAT_LOST));
    const u64 kept = counters_ <= counters ? counters_ : 0;
    in_.take_array(counters - kept, sizeof(u64) + rest);
    if (kept != 0) open_block(AT_EXTRA_COUNTERS);
    for (u64 index = 0; index < kept; ++index) {
      add_word(word());
      in_.take(rest);
    }
  }

  void read_branch_stack() {
    const u64 count = word();
    if ((attr_.branch_sample_type & PERF_SAMPLE_BRANCH_HW_INDEX) != 0) word();
    const Bytes entries = in_.take_array(count, sizeof(perf_branch_entry));
    if ((attr_.branch_sample_type & branch_counters) != 0) in_.take_array(count, sizeof(u64));
    if (count == 0) return;
    if (count > max_branches) sample_.flags |= AT_CHAIN_CUT;
    const Bytes kept =
        entries.first(std::min<u64>(count, max_branches) * sizeof(perf_branch_entry));
    if ((attr_.branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK) != 0)
      return add_callers(ByteReader(kept));
    open_block(AT_EXTRA_BRANCHES);
    add_words(kept);
  }

  // The branches are the calls that have not returned, so where they come from are the callers.
  // They replace what frame pointers gave.
  void add_callers(ByteReader calls) {
    if (block_ != nullptr && *block_ >> 32 == AT_EXTRA_USER_CHAIN) {
      extra_size_ = static_cast<std::size_t>(block_ - extra_.data());
    }
    open_block(AT_EXTRA_USER_CHAIN);
    add_word(has(sample_, AT_IN_KERNEL) ? ByteReader(calls).read<perf_branch_entry>().to
                                        : sample_.ip);
    while (!calls.empty()) add_word(calls.read<perf_branch_entry>().from);
  }

  Bytes read_registers(u64 mask) {
    return word() == PERF_SAMPLE_REGS_ABI_NONE ? Bytes{} : in_.take(size_of_fields(mask));
  }

  void add_registers(at_extra_kind kind, u64 mask, Bytes values) {
    if (values.empty()) return;
    open_block(kind);
    add_word(mask);
    add_words(values);
  }

  // The record has room for the size that was asked for, and then says how much is filled.
  void read_user_stack() {
    const Bytes room = in_.take(word());
    if (!room.empty()) user_stack_ = room.first(std::min<u64>(word(), room.size()));
  }

  [[nodiscard]] bool has_stack_to_unwind() const {
    return wants(PERF_SAMPLE_STACK_USER) && wants(PERF_SAMPLE_CALLCHAIN) &&
           (attr_.branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK) == 0;
  }

  // Last, since the stack takes all the room that is left.
  void add_user_state() {
    if (user_registers_.empty()) return;
    sample_.flags |= AT_CHAIN_BROKEN;  // until it is unwound
    if (extra_size_ + user_registers_.size() / sizeof(u64) + 3 > extra_.size()) return;
    add_registers(AT_EXTRA_USER_REGISTERS, attr_.sample_regs_user, user_registers_);
    open_block(AT_EXTRA_USER_STACK);
    const std::size_t words =
        std::min(user_stack_.size() / sizeof(u64), extra_.size() - extra_size_);
    if (words != 0) std::memcpy(&extra_[extra_size_], user_stack_.data(), words * sizeof(u64));
    extra_size_ += words;
    *block_ += words;
  }

  // Markers among the frames say whose the following ones are.
  void read_call_chain() {
    at_extra_kind side = has(sample_, AT_IN_KERNEL) ? AT_EXTRA_KERNEL_CHAIN : AT_EXTRA_USER_CHAIN;

    for (ByteReader frames(in_.take_array(word(), sizeof(u64))); !frames.empty();) {
      const auto frame = frames.read<u64>();
      if (frame >= PERF_CONTEXT_MAX) {
        const bool user = frame == PERF_CONTEXT_USER || frame == PERF_CONTEXT_GUEST_USER;
        side = user ? AT_EXTRA_USER_CHAIN : AT_EXTRA_KERNEL_CHAIN;
      } else if (extra_size_ >= max_chain_words) {
        sample_.flags |= AT_CHAIN_CUT;
      } else {
        if (block_ == nullptr || *block_ >> 32 != side) open_block(side);
        add_word(frame);
      }
    }
  }

  const perf_event_attr& attr_;
  u64 fields_;
  u32 traits_;
  u64 counters_;
  ByteReader in_;
  u16 misc_;
  Sample& sample_;
  ExtraWords& extra_;
  u32 flags_ = 0;  // gathered here, since each change in memory would wait for the last
  bool has_ibs_access_ = false;
  IbsAccess ibs_access_{};
  u64 physical_address_ = 0;  // from IBS's registers, where the driver has not read them
  Bytes user_registers_;
  Bytes user_stack_;
  std::size_t extra_size_ = 0;
  u64* block_ = nullptr;  // the header of the last one
};

// Apart, or the parser would keep a second copy of every field for it.
[[gnu::noinline]] Sample& with_extra(SampleBuffer& out, const Sample& last,
                                     std::span<const u64> extra) {
  const Sample fields = last;
  out.remove_last(last);
  return out.add(fields, extra);
}

// Flattened, so that the parser lives in registers. It writes the sample in its final place, since
// copying fields that were just stored one by one stalls the CPU.
template <u64 possible>
[[gnu::flatten, gnu::noinline]] Sample& parse_into(const SampleLayout& layout, const Record& record,
                                                   SampleBuffer& out,
                                                   DataSourceCache* data_sources) {
  static constexpr Sample blank{};
  Sample& sample = out.add(blank, {});
  ExtraWords room;  // not cleared: it is 8 KiB, for every sample
  std::span<const u64> extra;
  Bytes trace;
  try {
    SampleParser<possible> parser(layout, record, sample, room);
    extra = parser.parse(data_sources);
    if (layout.keeps_trace) trace = parser.read_trace();
  } catch (...) {
    out.remove_last(sample);
    throw;
  }
  Sample& parsed = extra.empty() ? sample : with_extra(out, sample, extra);
  return trace.empty() ? parsed : out.extend_last(parsed, AT_EXTRA_TRACE, trace);
}

}  // namespace

Sample& parse_sample(const SampleLayout& layout, const Record& record, SampleBuffer& out,
                     DataSourceCache* data_sources) {
  return (layout.attr.sample_type & bulky_fields) == 0
             ? parse_into<~bulky_fields>(layout, record, out, data_sources)
             : parse_into<~u64{0}>(layout, record, out, data_sources);
}

}  // namespace addrtop::perf
