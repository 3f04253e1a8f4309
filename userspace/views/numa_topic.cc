// Accesses by NUMA node, in each format.
#include <fmt/format.h>

#include <map>
#include <set>

#include "analysis/pages/numa_report.h"
#include "model/units.h"
#include "views/page_advice.h"
#include "views/row_members.h"
#include "views/topic.h"

namespace addrtop {
namespace {

struct NumaList {
  std::string_view key;
  std::string_view json_key;
  std::vector<NumaRow> NumaReport::*rows;
};

constexpr std::array numa_lists{NumaList{"object", "objects", &NumaReport::objects},
                                NumaList{"type", "types", &NumaReport::types},
                                NumaList{"thread", "threads", &NumaReport::threads}};

// Shares are of the samples whose nodes are known.
double share_of_located(const Report& report, const Tally& part) {
  const Locality& whole = report.numa->whole;
  return share_of(part.measure(report.sort),
                  whole.local.measure(report.sort) + whole.remote.measure(report.sort));
}

Tally both_sides(const Locality& locality) { return Tally(locality.local) += locality.remote; }

std::optional<u64> mean_latency_of(const Tally& tally) {
  return tally.timed != 0 ? std::optional(tally.latency_sum / tally.timed) : std::nullopt;
}

// The nodes that have a fair part of `pairs`, the hottest first.
std::vector<u64> main_nodes(std::span<const NodePair> pairs, u64 NodePair::*side, SortBy sort) {
  constexpr double fair_part = 0.15;
  std::map<u64, double> measures;
  for (const NodePair& pair : pairs) measures[pair.*side] += pair.tally.measure(sort);
  double most = 0;
  for (const auto& entry : measures) most = std::max(most, entry.second);
  std::vector<u64> nodes;
  for (const auto& [node, measure] : measures) {
    if (measure >= fair_part * most) nodes.push_back(node);
  }
  std::ranges::stable_sort(nodes, std::greater(), [&](u64 node) { return measures[node]; });
  return nodes;
}

std::string main_nodes_text(const NumaRow& row, u64 NodePair::*side, SortBy sort) {
  return fmt::to_string(fmt::join(main_nodes(row.pairs, side, sort), ","));
}

// As in "fill by main on node 0".
std::string describe_first_touch(const FirstTouch& touch) {
  return fmt::format(
      "{} by {} on node {}",
      touch.function.empty() ? "?" : shorten_name(touch.function, name_width_in_prose),
      touch.thread.empty() ? "?" : touch.thread, touch.cpu_node);
}

std::string describe_locality(const Report& report) {
  const NumaReport& numa = *report.numa;
  if (numa.node_count == 1) return "The host has one NUMA node, so no access is remote.";
  std::string text =
      fmt::format("{} of the samples with a known node go to the memory of another node.",
                  percent(numa.whole.remote_share(report.sort)));
  if (numa.untold.samples != 0) {
    text += fmt::format(" The node is unknown for {} of the {} samples with an address.",
                        format_count(numa.untold.samples),
                        format_count(numa.untold.samples + both_sides(numa.whole).samples));
  }
  return text;
}

void append_node_matrix(std::string& out, const Report& report) {
  std::set<u64> cpu_nodes;
  std::set<u64> memory_nodes;
  std::map<std::pair<u64, u64>, double> shares;
  for (const NodePair& pair : report.numa->pairs) {
    cpu_nodes.insert(pair.cpu_node);
    memory_nodes.insert({pair.cpu_node, pair.memory_node});
    shares[{pair.cpu_node, pair.memory_node}] = share_of_located(report, pair.tally);
  }
  if (shares.empty()) return;
  TextTable table;
  table.add_columns(Column::right, {"CPU NODE"});
  for (const u64 node : memory_nodes)
    table.add_columns(Column::right, {fmt::format("MEMORY {}", node)});
  for (const u64 cpu_node : cpu_nodes) {
    table.add_cell(std::to_string(cpu_node));
    for (const u64 node : memory_nodes) table.add_cell(percent(shares[{cpu_node, node}]));
  }
  out += '\n';
  table.append_to(out);
}

void append_numa_list(std::string& out, const Report& report, const NumaList& list) {
  const std::vector<NumaRow>& rows = *report.numa.*list.rows;
  if (rows.empty()) return;
  const bool has_latency = both_sides(report.numa->whole).timed != 0;
  const bool has_process = !rows[0].process.empty();
  const bool has_touch =
      std::ranges::any_of(rows, [](const NumaRow& row) { return row.first_touch.has_value(); });
  TextTable table;
  table.add_columns(Column::right, {"SHARE", "SAMPLES", "REMOTE"});
  if (has_latency) table.add_columns(Column::right, {"LOCAL MEAN", "REMOTE MEAN"});
  table.add_columns(Column::left, {"CPUS ON", "MEMORY ON"});
  table.add_columns(Column::name, {upper_case(list.key)});
  if (has_process) table.add_columns(Column::name, {"PROCESS"});
  if (has_touch) table.add_columns(Column::name, {"FIRST TOUCH"});
  for (const NumaRow& row : rows) {
    table.add_cell(percent(share_of_located(report, both_sides(row.locality))));
    table.add_cell(format_count(both_sides(row.locality).samples));
    table.add_cell(percent(row.locality.remote_share(report.sort)));
    for (const Tally* side : {&row.locality.local, &row.locality.remote}) {
      const auto mean = mean_latency_of(*side);
      if (has_latency) table.add_cell(mean ? format_latency(*mean, report.info.latency_unit) : "-");
    }
    table.add_name(main_nodes_text(row, &NodePair::cpu_node, report.sort));
    table.add_name(main_nodes_text(row, &NodePair::memory_node, report.sort));
    table.add_name(row.tid ? fmt::format("{} {}", *row.tid, row.name) : std::string(row.name));
    if (has_process) table.add_name(row.process);
    if (!has_touch) continue;
    const auto& touch = row.first_touch;
    table.add_name(touch ? (touch->is_inferred ? "likely " : "") + describe_first_touch(*touch)
                         : "");
  }
  out += fmt::format("\nBy {}, with the most remote samples first\n", list.key);
  table.append_to(out);
}

void append_numa(std::string& out, const Report& report) {
  const NumaReport& numa = *report.numa;
  out += '\n';
  if (numa.objects.empty()) return append_paragraph(out, "No sample has an address.");
  append_paragraph(out, describe_locality(report));
  if (numa.node_count == 1) return;
  append_node_matrix(out, report);
  for (const NumaList& list : numa_lists) append_numa_list(out, report, list);
  if (numa.whole.remote.samples == 0 || numa.objects[0].first_touch) return;
  out += '\n';
  append_paragraph(out,
                   "To see who touched the memory first, also record the program from its start "
                   "with --source faults, and give both files to -i.");
}

void append_numa_summary(std::string& out, const Report& report) {
  if (!report.numa || report.numa->whole.remote_share(report.sort) < least_share_for_advice) return;
  out += '\n';
  append_paragraph(out, describe_locality(report) + " See --numa.");
}

void add_locality(MemberWriter& out, const Report& report, const Locality& locality) {
  add_tally(out, both_sides(locality), share_of_located(report, both_sides(locality)));
  out.add_number("remote_samples", locality.remote.samples);
  out.add_fraction("remote_share", both_sides(locality).samples != 0
                                       ? std::optional(locality.remote_share(report.sort))
                                       : std::nullopt);
  out.add_number("local_latency_mean", mean_latency_of(locality.local));
  out.add_number("remote_latency_mean", mean_latency_of(locality.remote));
}

void add_numa_row(MemberWriter& out, const Report& report, const NumaRow& row) {
  out.add_text("name", row.name);
  out.add_text("process", row.process);
  out.add_number("tid", row.tid);
  add_locality(out, report, row.locality);
  out.add_text("cpu_nodes", main_nodes_text(row, &NodePair::cpu_node, report.sort));
  out.add_text("memory_nodes", main_nodes_text(row, &NodePair::memory_node, report.sort));
  const auto& touch = row.first_touch;
  out.add_text("first_touch_thread", touch ? touch->thread : "");
  out.add_text("first_touch_function", touch ? touch->function : "");
  out.add("first_touch_node", touch ? number_cell(touch->cpu_node) : Cell{});
  out.add("first_touch_inferred",
          touch ? Cell{Cell::Kind::boolean, touch->is_inferred ? 1U : 0U} : Cell{});
}

void print_numa_rows(const Report& report, const Format& format, Output& output) {
  using Row = std::pair<std::string_view, const NumaRow*>;
  std::vector<Row> rows;
  for (const NumaList& list : numa_lists) {
    for (const NumaRow& row : *report.numa.*list.rows) rows.emplace_back(list.key, &row);
  }
  const NumaRow blank{};
  print_rows(format, output, rows, Row{"", &blank}, [&](MemberWriter& out, const Row& row) {
    out.add_text("by", row.first);
    add_numa_row(out, report, *row.second);
  });
}

void add_node_pairs(JsonWriter& json, const Report& report, std::span<const NodePair> pairs) {
  json.add_objects("nodes", pairs, [&](const NodePair& pair) {
    json.add_number("cpu_node", pair.cpu_node);
    json.add_number("memory_node", pair.memory_node);
    add_tally(json, pair.tally, share_of_located(report, pair.tally));
    json.add_number("latency_mean", mean_latency_of(pair.tally));
  });
}

void add_numa_json(JsonWriter& json, const Report& report) {
  if (!report.numa) return;
  const NumaReport& numa = *report.numa;
  json.open("numa", '{');
  json.add("node_count", numa.node_count != 0 ? number_cell(numa.node_count) : Cell{});
  add_locality(json, report, numa.whole);
  json.add_number("samples_without_node", numa.untold.samples);
  add_node_pairs(json, report, numa.pairs);
  for (const NumaList& list : numa_lists) {
    json.add_objects(list.json_key, numa.*list.rows, [&](const NumaRow& row) {
      add_numa_row(json, report, row);
      add_node_pairs(json, report, row.pairs);
    });
  }
  json.close('}');
}

std::string numa_step(const NumaRow& object, SortBy sort) {
  const std::vector<u64> users = main_nodes(object.pairs, &NodePair::cpu_node, sort);
  if (users.size() == 1) {
    return fmt::format(
        "It is used on node {0}, so touch it first from a thread there, or bind it there with "
        "mbind(); for the whole program, numactl --cpunodebind={0} --membind={0} does that",
        users[0]);
  }
  const std::vector<u64> homes = main_nodes(object.pairs, &NodePair::memory_node, sort);
  return fmt::format(
      "Pin the threads, and let each be the first to touch the part that it uses; if one node is "
      "enough for the program, run it under numactl --cpunodebind={0} --membind={0}{1}",
      users.empty() ? 0 : users[0],
      homes.size() == 1
          ? ". If all threads use all of it, numactl --interleave=all spreads the load"
          : "");
}

void advise_on_nodes(const Report& report, std::vector<Advice>& advice) {
  if (!report.numa) return;
  for (const NumaRow& object : report.numa->objects) {
    if (object.share_at_stake <= 0) continue;
    std::string text =
        fmt::format("{} of the samples on {} come from another node than its memory's.",
                    whole_percent(object.locality.remote_share(report.sort)),
                    describe_object(object.name, object.process));
    if (const auto& touch = object.first_touch) {
      text += fmt::format(" It was {}first touched in {}.", touch->is_inferred ? "likely " : "",
                          describe_first_touch(*touch));
    }
    advice.push_back({AdviceKind::numa, std::string(object.name), object.share_at_stake,
                      fmt::format("{} {}.", text, numa_step(object, report.sort))});
  }
}

}  // namespace

const Topic numa_topic{.subject = ReportRequest::Subject::numa,
                       .append_text = append_numa,
                       .print_rows = print_numa_rows,
                       .add_json = add_numa_json,
                       .advise = advise_on_nodes,
                       .append_summary = append_numa_summary};

}  // namespace addrtop
