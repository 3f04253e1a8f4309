#include "formats/recording/metadata.h"

#include <nlohmann/json.hpp>

#include "formats/read_limits.h"
#include "model/error.h"
#include "model/units.h"

namespace addrtop {
namespace {

// The library would cast any number, however large.
u64 whole_number_in(const nlohmann::json& value) {
  if (!value.is_number_unsigned()) throw Malformed("its description has an impossible number");
  return value.get<u64>();
}

}  // namespace

// The library finds them beside the type.
static void to_json(nlohmann::json& object, const NodeRange& range) {
  object = {{"start", range.start}, {"end", range.end}, {"node", range.node}};
}

static void from_json(const nlohmann::json& object, NodeRange& range) {
  range = {whole_number_in(object.at("start")), whole_number_in(object.at("end")),
           whole_number_in(object.at("node"))};
}

static void to_json(nlohmann::json& object, const NodeCpus& node) {
  object = {{"node", node.node}, {"cpus", node.cpus}};
}

static void from_json(const nlohmann::json& object, NodeCpus& node) {
  node = {whole_number_in(object.at("node")), object.at("cpus").get<std::string>()};
}

static void to_json(nlohmann::json& object, const CacheSize& cache) {
  object = {{"level", cache.level}, {"bytes", cache.bytes}};
}

static void from_json(const nlohmann::json& object, CacheSize& cache) {
  cache = {whole_number_in(object.at("level")), whole_number_in(object.at("bytes"))};
}

}  // namespace addrtop

namespace addrtop::recording {
namespace {

using nlohmann::json;

constexpr ReadLimit description_size{u64{8} << 20, "for a description", ReadLimit::Unit::bytes};
constexpr ReadLimit description_depth{32, "levels of nesting in a description"};
constexpr ReadLimit name_size{u64{1} << 20, "for a name", ReadLimit::Unit::bytes};

// Each list of members below serves both directions, so the two cannot drift apart.

template <typename Host, typename Visit>
void visit_host(Host& host, Visit visit) {
  visit("name", host.name);
  visit("kernel", host.kernel);
  visit("kernel_build_id", host.kernel_build_id);
  visit("arch", host.arch);
  visit("cpu_model", host.cpu_model);
  visit("cpus", host.cpus);
  visit("cpu_khz", host.cpu_khz);
  visit("page_size", host.page_size);
  visit("line_size", host.line_size);
  visit("nodes", host.nodes);
  visit("node_cpus", host.node_cpus);
  visit("caches", host.caches);
  visit("huge_page_mode", host.huge_page_mode);
}

template <typename Info, typename Visit>
void visit_info(Info& info, Visit visit) {
  visit("source", info.source);
  visit("path", info.path);
  visit("replay_of", info.replay_of);
  visit("target", info.target);
  visit("events", info.events);
  visit("filters", info.filters);
  visit("hardware_filter", info.hardware_filter);
  visit("user_mode_only", info.is_user_mode_only);
  visit("counters", info.counters);
  visit("call_chains", info.extra.call_chains);
  visit("registers", info.extra.registers);
  visit("physical_addresses", info.extra.physical_address);
  visit("page_sizes", info.extra.page_size);
  visit("latencies", info.extra.latencies);
  visit("transactions", info.extra.transaction);
  visit("branch_sample_type", info.extra.branches);
  visit("lead_up", info.extra.lead_up);
  visit("start_time", info.start_time);
  visit("start_wall_time", info.start_wall_time);
  visit("rank", info.job.rank);
  visit("ranks", info.job.ranks);
  visit("job", info.job.id);
}

template <typename Sizes, typename Visit>
void visit_sizes(Sizes& grouping, Visit visit) {
  visit("line_size", grouping.line_size);
  visit("bucket_size", grouping.bucket_size);
  visit("interval", grouping.interval);
}

template <typename Event, typename Visit>
void visit_numbers(Event& event, Visit visit) {
  visit(event.time);
  visit(event.pid);
  visit(event.tid);
  visit(event.parent_pid);
  visit(event.parent_tid);
  visit(event.start);
  visit(event.length);
  visit(event.file_offset);
  visit(event.device);
  visit(event.inode);
  visit(event.protection);
  visit(event.map_flags);
}

template <typename Point, typename Visit>
void visit_counts(Point& checkpoint, Visit visit) {
  visit(checkpoint.settled_time);
  visit(checkpoint.totals.filtered);
  visit(checkpoint.totals.kept);
  visit(checkpoint.totals.lost);
  visit(checkpoint.totals.filtered_latency_sum);
  visit(checkpoint.totals.filtered_latency_max);
  visit(checkpoint.totals.throttled_ns);
  visit(checkpoint.totals.lost_process_events);
}

struct PutMember {
  json& object;

  template <typename T>
  void operator()(const char* key, const T& value) const {
    object[key] = value;
  }
  void operator()(const char* key, const std::optional<u64>& value) const {
    if (value) object[key] = *value;
  }
};

struct GetMember {
  const json& object;

  template <typename T>
  void operator()(const char* key, T& value) const {
    if (object.contains(key)) object[key].get_to(value);
  }
  void operator()(const char* key, std::optional<u64>& value) const {
    if (object.contains(key)) value = whole_number_in(object[key]);
  }
  void operator()(const char* key, u64& value) const {
    if (object.contains(key)) value = whole_number_in(object[key]);
  }
};

Grouping decode_grouping(const json& object) {
  Grouping grouping{.keys = parse_keys(object.at("keys").get<std::string>())};
  visit_sizes(grouping, [&object](const char* key, u64& size) {
    size = whole_number_in(object.at(key));
    if (size == 0) throw Malformed("a size of its keys is 0");
  });
  return grouping;
}

// In a pass of its own that keeps nothing: with a callback, keeping takes quadratic time.
void check_nesting(std::string_view text) {
  std::ignore = json::parse(text, [](int depth, json::parse_event_t /*event*/, json& /*value*/) {
    description_depth.check(static_cast<u64>(depth));
    return false;
  });
}

std::string_view read_name(ByteReader& in) {
  const Bytes name = in.sized();
  name_size.check(name.size());
  return as_text(name);
}

}  // namespace

std::string encode_info(const RunInfo& info) {
  json object;
  visit_info(info, PutMember{object});
  visit_host(info.host, PutMember{object["host"]});
  object["latency_unit"] = name_of(info.latency_unit);
  object["ip_roles"] = true;
  object["checked_chains"] = info.extra.stored_chains == StoredChains::checked;
  if (info.aggregated) {
    object["aggregated"]["keys"] = join_names(info.aggregated->keys);
    visit_sizes(*info.aggregated, PutMember{object["aggregated"]});
  }
  return object.dump(-1, ' ', false, json::error_handler_t::replace);
}

Description decode_info(Bytes payload) {
  description_size.check(payload.size());
  try {
    check_nesting(as_text(payload));
    const json object = json::parse(as_text(payload));
    RunInfo info;
    visit_info(info, GetMember{object});
    visit_host(info.host, GetMember{object.at("host")});
    for (const LatencyUnit unit : {LatencyUnit::cycles, LatencyUnit::ns}) {
      if (object.at("latency_unit") == name_of(unit)) info.latency_unit = unit;
    }
    if (!object.contains("checked_chains")) {
      info.extra.stored_chains = StoredChains::unknown;
    } else if (!object["checked_chains"].get<bool>()) {
      info.extra.stored_chains = StoredChains::unchecked;
    }
    if (object.contains("aggregated")) info.aggregated = decode_grouping(object["aggregated"]);
    return {std::move(info), object.value("ip_roles", false)};
  } catch (const json::exception& error) {
    throw Malformed(error.what());
  } catch (const Error& error) {
    throw Malformed(error.what());
  }
}

void encode_process_event(const ProcessEvent& event, ByteWriter& out) {
  out.varint(static_cast<u64>(event.kind));
  visit_numbers(event, [&out](u64 number) { out.varint(number); });
  out.sized(std::as_bytes(std::span(event.name)));
  out.sized(std::as_bytes(std::span(event.build_id)));
}

std::optional<ProcessEvent> decode_process_event(Bytes record) {
  ByteReader in(record);
  const u64 kind = in.varint();
  if (kind == 0 || kind > static_cast<u64>(ProcessEvent::Kind::last)) return {};
  ProcessEvent event{.kind = static_cast<ProcessEvent::Kind>(kind)};
  visit_numbers(event, [&in]<typename T>(T& number) { number = static_cast<T>(in.varint()); });
  event.name = read_name(in);
  event.build_id = read_name(in);
  return event;
}

void encode_checkpoint(const Checkpoint& checkpoint, ByteWriter& out) {
  visit_counts(checkpoint, [&out](u64 count) { out.varint(count); });
  out.varint(checkpoint.totals.skipped ? *checkpoint.totals.skipped + 1 : 0);
  if (checkpoint.totals.target_cpu_ns == 0) return;
  out.varint(checkpoint.totals.target_cpu_ns);
  out.varint(checkpoint.totals.sampled_cpu_ns);
}

Checkpoint decode_checkpoint(Bytes payload) {
  ByteReader in(payload);
  Checkpoint checkpoint;
  visit_counts(checkpoint, [&in](u64& count) { count = in.varint(); });
  const Totals& totals = checkpoint.totals;
  counted_samples.check(std::max({totals.filtered, totals.kept, totals.lost}));
  if (const u64 skipped = in.varint(); skipped != 0) checkpoint.totals.skipped = skipped - 1;
  if (in.empty()) return checkpoint;
  checkpoint.totals.target_cpu_ns = in.varint();
  checkpoint.totals.sampled_cpu_ns = in.varint();
  return checkpoint;
}

}  // namespace addrtop::recording
