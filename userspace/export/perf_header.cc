#include "export/perf_header.h"

#include <linux/hw_breakpoint.h>

#include <array>
#include <charconv>

#include "formats/perf/header.h"
#include "model/sample.h"
#include "sources/source.h"

namespace addrtop {
namespace {

constexpr u64 file_header_size = 104;
// That of Linux 6.1, whose perf refuses a longer one.
constexpr u32 attr_size = PERF_ATTR_SIZE_VER7;
constexpr u64 attr_entry_size = attr_size + 2 * sizeof(u64);
constexpr u32 build_id_has_size = 1U << 15;

std::string_view bytes_of_attr(const perf_event_attr& attr) {
  return {reinterpret_cast<const char*>(&attr), attr_size};
}

std::string from_hex(std::string_view digits) {
  std::string bytes;
  for (; digits.size() >= 2; digits.remove_prefix(2)) {
    u8 byte = 0;
    std::from_chars(digits.begin(), digits.begin() + 2, byte, 16);
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

}  // namespace

PerfHeader::PerfHeader(const RunInfo& info, Output& output)
    : info_(info), output_(output), names_(info.events) {
  // The samples of faults are pairs of its events.
  if (source_of(info).measure == Measure::faults) names_ = {"page-faults"};
  if (names_.empty() || names_.size() > AT_UNKNOWN_EVENT) {
    names_.resize(std::min<std::size_t>(names_.size(), AT_UNKNOWN_EVENT));
    names_.emplace_back("unknown");
  }
  data_start_ = file_header_size + names_.size() * (sizeof(u64) + attr_entry_size);
  output_.append(std::string(data_start_, '\0'));
}

bool PerfHeader::add_build_id(const std::string& path, const std::string& id, bool is_kernel) {
  return build_ids_.try_emplace(path, BuildId{id, is_kernel}).first->second.id == id;
}

// A recording has the names of its events, and not their codes.
perf_event_attr PerfHeader::attr_of(std::size_t event, perf_event_attr layout) const {
  layout.size = attr_size;
  layout.type = PERF_TYPE_RAW;
  const bool is_faults = names_[event].starts_with("page-faults");
  if (is_faults || source_of(info_).measure == Measure::time ||
      names_[event].starts_with("cpu-clock")) {
    layout.type = PERF_TYPE_SOFTWARE;
    layout.config = is_faults ? PERF_COUNT_SW_PAGE_FAULTS : PERF_COUNT_SW_CPU_CLOCK;
  } else if (is_watchpoint_[event]) {
    layout.type = PERF_TYPE_BREAKPOINT;
    layout.bp_type = HW_BREAKPOINT_RW;
  }
  return layout;
}

std::map<u64, std::string> PerfHeader::features(const perf_event_attr& layout) const {
  std::map<u64, std::string> sections;
  const HostFacts& host = info_.host;
  for (const auto& [feature, text] : {std::pair{perf::host_name, host.name},
                                      {perf::os_release, host.kernel},
                                      {perf::arch, host.arch},
                                      {perf::cpu_description, host.cpu_model}}) {
    if (!text.empty()) sections[feature] = PerfBytes().put_text(text).bytes();
  }
  // Unwound chains must not be taken for those of frame pointers when the file is read again.
  if (info_.extra.has_call_chains())
    sections[perf::writer_version] = PerfBytes().put_text(std::string(perf::own_writer)).bytes();
  PerfBytes command;
  const bool has_ns = info_.latency_unit == LatencyUnit::ns;
  const bool has_faults = source_of(info_).measure == Measure::faults;
  command.put(1 + u32{has_ns} + u32{has_faults}).put_text(perf::own_writer);
  if (has_ns) command.put_text(perf::weights_in_ns);
  if (has_faults) command.put_text(perf::source_of_faults);
  sections[perf::command_line] = command.bytes();
  const auto cpus = static_cast<u32>(host.cpus);
  if (cpus != 0) sections[perf::cpu_count] = PerfBytes().put(cpus, cpus).bytes();
  if ((layout.sample_type & PERF_SAMPLE_BRANCH_STACK) != 0) sections[perf::branch_stacks] = "";

  PerfBytes events;
  events.put(static_cast<u32>(names_.size()), attr_size);
  for (std::size_t event = 0; event < names_.size(); ++event) {
    events.put_padded(bytes_of_attr(attr_of(event, layout)), attr_size);
    events.put(u32{1}).put_text(names_[event]).put(u64{event + 1});
  }
  sections[perf::event_descriptions] = events.bytes();

  auto build_ids = build_ids_;
  if (!host.kernel_build_id.empty())
    build_ids.try_emplace("[kernel.kallsyms]",
                          BuildId{from_hex(host.kernel_build_id).substr(0, 20), true});
  PerfBytes ids;
  for (const auto& [path, entry] : build_ids) {
    ids.begin_record(
        0, build_id_has_size | (entry.is_kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER));
    ids.put(~u32{0})
        .put_padded(entry.id, 20)
        .put(static_cast<u32>(entry.id.size()))
        .put_name(path)
        .end_record();
  }
  if (!build_ids.empty()) sections[perf::build_ids] = ids.bytes();
  return sections;
}

void PerfHeader::finish(const perf_event_attr& layout) {
  const u64 data_size = output_.size() - data_start_;
  const auto sections = features(layout);
  std::array<u64, 4> present{};
  u64 offset = output_.size() + sections.size() * 2 * sizeof(u64);
  for (const auto& [feature, bytes] : sections) {
    present[0] |= u64{1} << feature;
    output_.append(PerfBytes().put(offset, u64{bytes.size()}).bytes());
    offset += bytes.size();
  }
  for (const auto& [feature, bytes] : sections) output_.append(bytes);

  const u64 count = names_.size();
  PerfBytes start;
  start.put_padded("PERFILE2", 8).put(file_header_size, attr_entry_size);
  start.put(file_header_size + count * sizeof(u64), count * attr_entry_size);
  start.put(data_start_, data_size, u64{0}, u64{0}, present);
  for (u64 event = 0; event < count; ++event) start.put(event + 1);
  for (u64 event = 0; event < count; ++event) {
    start.put_padded(bytes_of_attr(attr_of(event, layout)), attr_size);
    start.put(file_header_size + event * sizeof(u64), u64{sizeof(u64)});
  }
  output_.overwrite(0, start.bytes());
}

}  // namespace addrtop
