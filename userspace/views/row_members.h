#pragma once

#include "views/format.h"
#include "views/wording.h"

// The flat members that JSON shares with the formats of rows.
namespace addrtop {

inline Cell hex_cell(u64 value) { return {Cell::Kind::hex, value}; }

inline void add_latency(MemberWriter& out, const std::optional<LatencySummary>& latency) {
  const auto add = [&](std::string_view key, u64 LatencySummary::*member) {
    out.add(key, latency ? number_cell(*latency.*member) : Cell{});
  };
  add("latency_sum", &LatencySummary::sum);
  add("latency_max", &LatencySummary::max);
  add("latency_p50", &LatencySummary::p50);
  add("latency_p99", &LatencySummary::p99);
}

inline void add_tally(MemberWriter& out, const Tally& tally, double share) {
  out.add_number("samples", tally.samples);
  out.add_number("weight", tally.weight);
  out.add_fraction("share", share);
}

inline void add_accessed(MemberWriter& out, const Accessed& accessed) {
  out.add_text("type", accessed.type);
  out.add_text("member", accessed.member);
  out.add_text("untyped", untyped_name(accessed.untyped));
}

// `place` may be null.
inline void add_place(MemberWriter& out, const CodePlace* place) {
  out.add("ip", place != nullptr ? hex_cell(place->ip) : Cell{});
  out.add_text("function", place != nullptr ? place->function : "");
  out.add_text("srcline", place != nullptr ? place->srcline : "");
  out.add_text("location", place != nullptr ? binary_place(*place) : "");
  add_accessed(out, place != nullptr ? place->accessed : Accessed{});
}

// `estimate` may be null. The keys are those of the estimate and of the two ends of its interval.
inline void add_estimate(MemberWriter& out, const std::array<std::string_view, 3>& keys,
                         const ByteEstimate* estimate) {
  out.add(keys[0], estimate != nullptr ? number_cell(estimate->bytes) : Cell{});
  out.add(keys[1], estimate != nullptr ? number_cell(estimate->low) : Cell{});
  out.add(keys[2], estimate != nullptr ? number_cell(estimate->high) : Cell{});
}

inline void add_footprint(MemberWriter& out, const std::optional<Footprint>& footprint) {
  add_estimate(out, {"footprint", "footprint_low", "footprint_high"},
               footprint ? &footprint->pages : nullptr);
}

inline void add_row_details(MemberWriter& out, const ReportRow& row) {
  const InstructionRow* hottest = row.code.empty() ? nullptr : &row.code.front();
  out.add("hottest_ip", hottest != nullptr ? hex_cell(hottest->place.ip) : Cell{});
  out.add_text("hottest_srcline", hottest != nullptr ? hottest->place.srcline : "");
  out.add_text("hottest_location", hottest != nullptr ? binary_place(hottest->place) : "");
  out.add_fraction("hottest_share",
                   hottest != nullptr ? std::optional(hottest->share) : std::nullopt);
  out.add("lines", row.lines ? number_cell(row.lines->lines) : Cell{});
  out.add_text("spread", row.lines ? name_of(row.lines->spread) : "");
  const MemberRow* member = row.hottest_member();
  out.add_text("hottest_type", member != nullptr ? member->hottest.accessed.type : "");
  out.add_text("hottest_member", member != nullptr ? member->hottest.accessed.member : "");
  out.add_fraction("hottest_member_share",
                   member != nullptr ? std::optional(member->share) : std::nullopt);
}

inline void add_rank_spread(MemberWriter& out, const RankSpread& spread) {
  out.add_decimal("ranks_min", fmt::to_string(spread.least));
  out.add_decimal("ranks_mean", fmt::to_string(spread.mean));
  out.add_decimal("ranks_max", fmt::to_string(spread.most));
  out.add_number("min_rank", spread.rank_of_least);
  out.add_number("max_rank", spread.rank_of_most);
  out.add_number("outlier_rank", spread.outlier());
}

inline void add_ranked_row(MemberWriter& out, const ReportTable& table, const ReportRow& row) {
  if (table.has_inputs) out.add_text("input", row.input);
  for (std::size_t column = 0; column < table.columns.size(); ++column)
    out.add(name_of(table.columns[column]), row.cells[column]);
  out.add_number("samples", row.samples);
  add_latency(out, row.latency);
  out.add_number("weight", row.weight);
  out.add_fraction("share", row.share);
  if (table.has_details) add_row_details(out, row);
  if (table.has_footprints) {
    add_footprint(out, row.footprint);
    out.add_text("fits", row.fits);
  }
  if (table.has_rank_spreads) add_rank_spread(out, row.over_ranks);
}

inline void add_branch_names(MemberWriter& out, const BranchEnd& from, const BranchEnd& to) {
  for (const auto& [key, name] : {std::pair{"from_function", from.function},
                                  {"from_srcline", from.srcline},
                                  {"to_function", to.function},
                                  {"to_srcline", to.srcline}})
    out.add(key, name.empty() ? Cell{} : text_cell(name));
}

inline void add_branch_row(MemberWriter& out, const BranchRow& row) {
  out.add_number("pid", row.pid);
  out.add("from", row.from.address ? hex_cell(*row.from.address) : Cell{});
  out.add("to", row.to.address ? hex_cell(*row.to.address) : Cell{});
  out.add_number("count", row.count);
  out.add_number("mispredicted", row.mispredicted);
  out.add_number("cycles", row.cycles);
  out.add_number("weight", row.weight);
  out.add_fraction("share", row.share);
  add_branch_names(out, row.from, row.to);
}

// A row of `table` without values, for the heading.
inline ReportRow blank_row_of(const ReportTable& table) {
  ReportRow blank;
  blank.cells.resize(table.columns.size());
  return blank;
}

}  // namespace addrtop
