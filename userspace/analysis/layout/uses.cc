#include "analysis/layout/uses.h"

#include <set>

#include "symbols/binary_names.h"
#include "types/type.h"

namespace addrtop {
namespace {

// Instructions by their indexes in a function, both ends included.
using CodeStretch = std::pair<u32, u32>;

// A jump backwards closes a loop, and those that overlap without nesting are parts of one. Outside
// all loops the result is the whole function.
CodeStretch loop_around(const decode::FunctionCode& code, u32 instruction) {
  std::vector<CodeStretch> loops;
  for (u32 block = 0; block < code.blocks().size(); ++block) {
    for (const auto& edge : code.successors(block)) {
      if (edge.to <= block)
        loops.emplace_back(code.blocks()[edge.to].first, code.blocks()[block].last);
    }
  }
  CodeStretch found{0, code.size() - 1};
  for (const CodeStretch& loop : loops) {
    const bool is_around = loop.first <= instruction && instruction <= loop.second;
    if (is_around && loop.second - loop.first < found.second - found.first) found = loop;
  }
  for (const auto& [first, last] : loops) {
    const bool overlaps_end = first >= found.first && first <= found.second && last > found.second;
    const bool overlaps_start = first < found.first && last >= found.first && last <= found.second;
    if (overlaps_end || overlaps_start)
      found = {std::min(first, found.first), std::max(last, found.second)};
  }
  return found;
}

}  // namespace

std::vector<layout::Touch> touches_of(const layout::Record& record, const types::RecordPlace& place,
                                      u64 width) {
  std::vector<layout::Touch> touches;
  if (!place.offset) return touches;
  const u64 start = *place.offset;
  const u64 end = start + std::max({place.span, width, u64{1}});
  for (std::size_t index = 0; index < record.fields.size(); ++index) {
    const layout::Field& field = record.fields[index];
    const u64 first = std::max(start, field.start());
    const u64 last = field.kind == layout::Field::Kind::flexible ? end : std::min(end, field.end());
    if (first < last) touches.push_back({index, first - field.start(), last - first});
  }
  return touches;
}

bool is_one_record(const types::Type& first, const types::Type& second) {
  return types::is_same(first, second) &&
         std::ranges::equal(first.members, second.members, [](const auto& left, const auto& right) {
           return left.start == right.start && left.name == right.name;
         });
}

UseFinder::UseFinder(std::span<const CodeSite> sites, bool samples_all_code, SortBy sort)
    : sites_(sites), samples_all_code_(samples_all_code), sort_(sort) {
  for (const CodeSite& site : sites)
    samples_[{site.in_binary.binary.get(), site.in_binary.file_offset}] +=
        site.counts.tally.samples;
}

std::vector<layout::Use> UseFinder::uses_of(const layout::Record& record,
                                            std::span<const u32> sites) {
  constexpr double least_share = 0.002;  // of the type's weight, for a site to be looked into
  constexpr u64 rare_block = 200;        // a block with so many times fewer samples than its loop
  double total = 0;
  for (const u32 site : sites) total += sites_[site].counts.tally.measure(sort_);

  std::map<BinaryNames*, decode::DecodedFunctions> decoded;
  std::map<std::tuple<BinaryNames*, u64, CodeStretch>, layout::Use> by_loop;
  for (const u32 number : sites) {
    const CodeSite& site = sites_[number];
    const double weight = site.counts.tally.measure(sort_);
    if (weight < least_share * total) continue;
    BinaryNames* names = site.in_binary.binary.get();
    Binary& binary = *names->binary();
    const u64 address =
        binary.address_of(site.in_binary.file_offset).value_or(0) - (site.follows_access ? 1 : 0);
    const decode::FunctionCode* code =
        decoded.try_emplace(names, binary).first->second.function_at(address);
    if (code == nullptr) continue;
    const u32 sampled = code->count_before(address + 1) - 1;
    const CodeStretch loop = loop_around(*code, sampled);
    const auto [known, is_new] = by_loop.try_emplace({names, code->start(), loop});
    layout::Use& use = known->second;
    use.weight += weight;

    const u64 start = binary.offset_of_code(code->start()).value_or(0);
    const auto add_access = [&](u32 index) {
      const auto memory = code->instruction(index).memory;
      if (!memory) return;
      const types::RecordPlace place =
          names->access_at(start + code->offset_of(index), AT_IP_ACCESSES).place;
      if (place.record == nullptr || !is_one_record(*place.record, *site.in_record.record)) return;
      std::ranges::copy(touches_of(record, place, memory->width), std::back_inserter(use.touches));
    };
    add_access(sampled);
    if (!is_new) continue;
    const auto samples_in = [&](u32 first, u32 last) {
      u64 sum = 0;
      const auto end = samples_.upper_bound({names, start + code->offset_of(last)});
      for (auto at = samples_.lower_bound({names, start + code->offset_of(first)}); at != end; ++at)
        sum += at->second;
      return sum;
    };
    const u64 of_loop = samples_in(loop.first, loop.second);
    for (u32 block = code->block_of(loop.first); block <= code->block_of(loop.second); ++block) {
      const auto [first, last] = code->blocks()[block];
      if (samples_all_code_ && samples_in(first, last) * rare_block < of_loop) continue;
      for (u32 index = first; index <= last; ++index) add_access(index);
    }
  }

  std::vector<layout::Use> uses;
  for (auto& [loop, use] : by_loop) {
    const std::set<layout::Touch> distinct(use.touches.begin(), use.touches.end());
    if (!distinct.empty()) uses.push_back({{distinct.begin(), distinct.end()}, use.weight});
  }
  std::ranges::stable_sort(uses, std::greater(), &layout::Use::weight);
  return uses;
}

}  // namespace addrtop
