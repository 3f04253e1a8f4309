#include "model/range_map.h"

#include <map>
#include <random>
#include <set>

#include "model/name_pool.h"
#include "support/catch.h"

using namespace addrtop;

namespace {

struct Numbered {
  u64 start;
  u64 number;

  bool operator==(const Numbered&) const = default;
};

// Small nodes make a deep tree of few ranges.
struct MapAndModel {
  RangeMap<Numbered, 4> map;
  std::map<u64, u64> model;
};

void check_search(const MapAndModel& both, u64 address) {
  const auto number_of = [](const Numbered* range) { return range != nullptr ? range->number : 0; };
  const auto from = both.model.lower_bound(address);
  const auto above = both.model.upper_bound(address);
  REQUIRE(both.map.size() == both.model.size());
  REQUIRE(number_of(both.map.at_or_after(address)) ==
          (from == both.model.end() ? 0 : from->second));
  REQUIRE(number_of(both.map.at_or_before(address)) ==
          (above == both.model.begin() ? 0 : std::prev(above)->second));
}

void check_walks(const MapAndModel& one, const MapAndModel& other) {
  using Pairs = std::vector<std::pair<const u64, u64>>;
  Pairs seen;
  const auto note = [&seen](const Numbered& range) {
    seen.emplace_back(range.start, range.number);
  };
  one.map.for_each_not_in(other.map, note);
  Pairs only_in_one;
  std::ranges::set_difference(one.model, other.model, std::back_inserter(only_in_one));
  REQUIRE(seen == only_in_one);

  seen.clear();
  RangeMap<Numbered, 4>::Visited visited;
  one.map.for_each_once(visited, note);
  REQUIRE(seen == Pairs(one.model.begin(), one.model.end()));
  other.map.for_each_once(visited, note);
  std::set in_either(one.model.begin(), one.model.end());
  in_either.insert(other.model.begin(), other.model.end());
  REQUIRE(std::set(seen.begin(), seen.end()) == in_either);
}

}  // namespace

TEST_CASE("range maps that are copied and changed at random behave as plain maps", "[bounded]") {
  std::mt19937_64 random(GENERATE(1U, 2U, 3U));
  std::array<MapAndModel, 4> maps;
  for (u64 step = 1; step <= 6000; ++step) {
    MapAndModel& one = maps[random() % maps.size()];
    const MapAndModel& other = maps[random() % maps.size()];
    const u64 start = random() % 500;
    if (const u64 choice = random() % 100; choice < 2) {
      one = other;
    } else if (choice < 75) {
      one.map.put({start, step});
      one.model[start] = step;
    } else {
      const u64 first = step % 1000 == 0 ? 0 : start;
      const u64 last = step % 500 == 0 ? ~u64{0} : start + random() % 8;
      one.map.erase(first, last);
      one.model.erase(one.model.lower_bound(first), one.model.upper_bound(last));
    }
    check_search(one, start);
    check_search(other, random() % 510);
    if (step % 50 == 0) check_walks(one, other);
  }
}

TEST_CASE("a changed copy of a range map shares nearly all with its original", "[bounded]") {
  RangeMap<Numbered> original;
  for (u64 start = 0; start < 50'000; ++start) original.put({2 * start, start});
  RangeMap<Numbered> copy = original;
  copy.put({777, 0});
  copy.erase(9000, 9002);
  std::size_t elsewhere = 0;
  copy.for_each([&](const Numbered& range) {
    if (&range != original.at_or_before(range.start)) ++elsewhere;
  });
  CHECK(elsewhere < 100);
}

TEST_CASE("a pool keeps the ids of the names in use, and gives out the others again", "[bounded]") {
  std::mt19937_64 random(GENERATE(1U, 2U));
  NamePool pool;
  std::map<std::string, u32> model;
  for (int step = 1; step <= 10'000; ++step) {
    const std::string name = std::string(random() % 2 * 20, '/') + std::to_string(random() % 2000);
    const u32 id = pool.intern(name);
    REQUIRE(model.try_emplace(name, id).first->second == id);
    REQUIRE(pool.size() == model.size());
    REQUIRE(id < 1000);
    if (step % 300 != 0) continue;
    std::erase_if(model, [&](const auto& /*entry*/) { return random() % 2 == 0; });
    UsedNames used;
    for (const auto& entry : model) used.add(entry.second);
    pool.keep_only(used);
    for (const auto& [text, kept] : model) REQUIRE(pool.text(kept) == text);
  }
}
