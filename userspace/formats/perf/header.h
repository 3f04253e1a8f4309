#pragma once

#include <map>
#include <unordered_map>

#include "bpf/spe.h"
#include "formats/input_file.h"
#include "formats/perf/records.h"
#include "model/run.h"

namespace addrtop::perf {

// The records that perf itself adds to the kernel's.
enum UserRecord : u32 {
  first_user_record = 64,
  header_attr = 64,
  header_tracing_data = 66,
  header_build_id = 67,
  finished_round = 68,
  auxtrace_info = 70,
  auxtrace = 71,
  event_update = 78,
  time_conv = 79,
  header_feature = 80,
  compressed = 81,
  compressed2 = 83,
};

// The sections of the header, by their bits in its bitmap.
enum Feature : u64 {
  build_ids = 2,
  host_name = 3,
  os_release = 4,
  writer_version = 5,
  arch = 6,
  cpu_count = 7,
  cpu_description = 8,
  cpu_id = 9,
  command_line = 11,
  event_descriptions = 12,
  numa_topology = 14,
  branch_stacks = 15,
  pmu_mappings = 16,
  cache_topology = 20,
  sample_time = 21,
  memory_topology = 22,
  thread_files = 24,
};

// What our own exports give as their writer's version.
constexpr std::string_view own_writer = "addrtop";
// What perf.data has no place for, our exports put in their command line, after `own_writer`.
constexpr std::string_view weights_in_ns = "latency_unit=ns";
constexpr std::string_view source_of_faults = "source=faults";

struct Event {
  perf_event_attr attr;
  std::string name;
  std::size_t id_count;  // how many times it was opened
};

// Whose data the AUX buffers hold, and that hardware's own description of it.
struct AuxInfo {
  enum Kind : u32 { none, intel_pt, intel_bts, cs_etm, arm_spe };

  u32 kind = none;
  std::vector<std::byte> details{};
};

// What a perf.data file says about its records: from sections in file mode, and from leading
// records in pipe mode. Parsers throw Malformed.
class Header {
 public:
  // Reads the header, and leaves `input` at the first record.
  explicit Header(InputFile& input);

  // Takes in what a record says about the file, and ignores one that describes nothing.
  void absorb(const Record& record);

  // Where the records end; none if they run to the end of the file.
  [[nodiscard]] std::optional<u64> data_end() const { return data_end_; }
  // Whether perf did not get to finish the file, or its end was cut off.
  [[nodiscard]] bool is_unfinished() const { return unfinished_; }
  // Whether the samples are in other files beside this one, as `perf record --threads` has them.
  [[nodiscard]] bool has_thread_files() const { return has_thread_files_; }
  // The limit for which a section was left out.
  [[nodiscard]] const std::optional<std::string>& excess() const { return excess_; }

  [[nodiscard]] const std::vector<Event>& events() const { return events_; }
  [[nodiscard]] u16 event_of(const Record& record) const;
  // The first event of a PMU.
  [[nodiscard]] std::optional<u16> event_of_pmu(u64 type) const;
  // Empty if the file does not name it.
  [[nodiscard]] std::string_view pmu_of(const Event& event) const;
  [[nodiscard]] const AuxInfo& aux_info() const { return aux_info_; }
  // From the timestamps of hardware to those of the records.
  [[nodiscard]] const at_spe_clock& clock() const { return clock_; }
  [[nodiscard]] std::string build_id_of(const std::string& path) const;
  [[nodiscard]] const std::string& cpu_identity() const { return cpu_id_; }
  [[nodiscard]] u64 cpus() const { return host_.cpus; }
  [[nodiscard]] RunInfo run_info() const;
  [[nodiscard]] SampleLayout layout_of(u16 event) const;

 private:
  void read_sections(InputFile& input);
  void read_features(InputFile& input, Bytes bitmap);
  void add_event(Bytes attr, Bytes ids);
  void absorb_feature(u64 feature, Bytes payload);
  void absorb_command_line(ByteReader in);
  void absorb_event_names(ByteReader in);
  void absorb_numa_topology(ByteReader in);
  void absorb_caches(ByteReader in);
  void absorb_memory_topology(ByteReader in);
  void absorb_aux_info(ByteReader in);
  void absorb_clock(ByteReader in);
  void absorb_build_id(const Record& record);
  [[nodiscard]] std::string source_of(const Event& event) const;

  std::vector<Event> events_;
  std::unordered_map<u64, u16> event_by_id_;
  std::map<u32, std::string> pmu_names_;
  std::unordered_map<std::string, std::string> build_ids_;
  HostFacts host_;
  std::string cpu_id_;
  AuxInfo aux_info_;
  at_spe_clock clock_{};
  std::optional<u64> first_sample_time_;
  std::optional<u64> data_end_;
  bool unfinished_ = false;
  bool has_thread_files_ = false;
  bool is_own_export_ = false;
  bool has_weights_in_ns_ = false;
  bool is_of_faults_ = false;
  std::optional<std::string> excess_;
  u64 id_count_ = 0;
  u64 absorbed_bytes_ = 0;
};

}  // namespace addrtop::perf
