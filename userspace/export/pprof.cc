#include <fmt/format.h>

#include "export/exporters.h"
#include "export/pprof_tables.h"
#include "model/vocabulary.h"
#include "sources/source.h"

namespace addrtop {
namespace {

// The field numbers of pprof's profile.proto.
enum ProfileField : u32 {
  profile_value_type = 1,
  profile_sample,
  profile_time = 9,
  profile_duration,
  profile_comment = 13,
  profile_default_type
};
enum SampleField : u32 { sample_locations = 1, sample_values, sample_label };
// Of a value type, and of a label.
enum PairField : u32 { pair_first = 1, pair_second };

constexpr std::array label_names{"object", "level", "type", "member"};

class PprofExporter final : public Sink {
 public:
  explicit PprofExporter(const ExportJob& job)
      : info_(job.info),
        processes_(job.processes),
        weighing_(job.weighing),
        tables_(job.processes, job.output),
        has_instructions_(tells(info_, Field::ip)),
        has_functions_(tells(info_, Field::function)),
        has_types_(tells(info_, Field::member)) {
    for (const Field field : {Field::mapping, Field::object}) {
      if (tells(info_, field)) object_field_ = field;
    }
  }

  void on_samples(SampleBatch batch) override {
    for (const Sample* sample : batch) {
      make_key(*sample);
      sums_[key_].add(*sample);
      all_.add(*sample);
      first_time_ = std::min(first_time_, sample->time);
      last_time_ = std::max(last_time_, sample->time);
    }
  }

  void on_end(const Outcome& outcome) override {
    const bool has_latency = info_.latency_unit != LatencyUnit::none;
    write_value_type("samples", "count");
    const bool of_time = source_of(info_).measure == Measure::time;
    const char* const periods = of_time ? "cpu" : "events";
    write_value_type(periods, of_time ? "nanoseconds" : "count");
    if (has_latency)
      write_value_type("latency", info_.latency_unit == LatencyUnit::ns ? "nanoseconds" : "cycles");
    for (const auto& [key, sums] : sums_) {
      const std::array values{sums.samples, sums.periods, sums.value(Weighing::latency, all_)};
      write_sample(key, std::span(values).first(has_latency ? 3 : 2));
    }

    const char* shown = weighing_ == Weighing::samples ? "samples" : periods;
    if (weighing_ == Weighing::latency) shown = "latency";
    write_number(profile_default_type, tables_.string_id(shown));
    if (info_.start_wall_time) write_number(profile_time, *info_.start_wall_time);
    const u64 start = info_.start_time.value_or(first_time_);
    if (last_time_ > start) write_number(profile_duration, last_time_ - start);
    const Totals& totals = outcome.totals;
    write_comment(fmt::format("addrtop, source {}: {} seen = {} filtered + {} kept + {} lost",
                              info_.source, totals.seen(), totals.filtered, totals.kept,
                              totals.lost));
    for (const std::string& filter : info_.filters) write_comment("filter: " + filter);
    for (const std::string& warning : outcome.warnings) write_comment("warning: " + warning);
    tables_.finish();
  }

 private:
  // The labels' strings, which are 0 where absent, and then the locations.
  void make_key(const Sample& sample) {
    const auto object = object_field_ ? processes_.name(*object_field_, sample) : std::nullopt;
    const AccessName access = has_types_ ? processes_.access_of(sample) : AccessName{};
    const auto string_of = [this](std::optional<u32> name) {
      return name ? tables_.string_id(processes_.names().text(*name)) : 0;
    };
    key_ = {string_of(object),
            sample.level < AT_LEVEL_COUNT
                ? tables_.string_id(word_for(level_words, bit(sample.level)))
                : 0,
            string_of(access.type), string_of(access.member)};
    if (has_instructions_) {
      for_each_instruction(
          sample, [&](u64 address) { key_.push_back(tables_.location_at(sample.pid, address)); });
    }
    if (key_.size() == label_names.size()) {
      const auto function =
          has_functions_ ? processes_.name(Field::function, sample) : std::nullopt;
      key_.push_back(
          tables_.location_named(function ? processes_.names().text(*function) : unknown_frame));
    }
    if (is_incomplete(sample)) key_.push_back(tables_.location_named(incomplete_frame));
  }

  void write_sample(const PathKey& key, std::span<const u64> values) {
    std::array<u32, label_names.size()> names{};
    std::ranges::transform(label_names, names.begin(),
                           [this](const char* name) { return tables_.string_id(name); });
    tables_.write([&](protozero::pbf_writer& profile) {
      protozero::pbf_writer out(profile, profile_sample);
      out.add_packed_uint64(sample_locations, key.begin() + label_names.size(), key.end());
      out.add_packed_uint64(sample_values, values.begin(), values.end());
      for (std::size_t label = 0; label < names.size(); ++label) {
        if (key[label] != 0) add_pair(out, sample_label, names.at(label), key[label]);
      }
    });
  }

  static void add_pair(protozero::pbf_writer& parent, u32 field, u32 first, u32 second) {
    protozero::pbf_writer out(parent, field);
    out.add_uint64(pair_first, first);
    out.add_uint64(pair_second, second);
  }

  void write_value_type(std::string_view type, std::string_view unit) {
    const u32 type_id = tables_.string_id(type);
    const u32 unit_id = tables_.string_id(unit);
    tables_.write([&](protozero::pbf_writer& profile) {
      add_pair(profile, profile_value_type, type_id, unit_id);
    });
  }

  void write_number(u32 field, u64 number) {
    tables_.write([&](protozero::pbf_writer& profile) { profile.add_uint64(field, number); });
  }

  void write_comment(std::string_view text) {
    write_number(profile_comment, tables_.string_id(text));
  }

  const RunInfo& info_;
  const ProcessTable& processes_;
  Weighing weighing_;
  PprofTables tables_;
  bool has_instructions_;
  bool has_functions_;
  bool has_types_;
  std::optional<Field> object_field_;
  PathKey key_;
  std::unordered_map<PathKey, StackSums, PathHash> sums_;
  StackSums all_;
  u64 first_time_ = end_of_time;
  u64 last_time_ = 0;
};

}  // namespace

constinit const ExportFormat pprof_format{.name = "pprof",
                                          .usual_path = "addrtop.pb.gz",
                                          .make = make_exporter<PprofExporter>,
                                          .weighs_stacks = true};

}  // namespace addrtop
