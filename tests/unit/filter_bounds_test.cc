#include <rapidcheck.h>

#include "filter/filter.h"
#include "model/vocabulary.h"
#include "support/catch.h"

using namespace addrtop;

namespace {

// Few values, so that samples often lie on the edge of a comparison.
constexpr unsigned latencies = 8;

unsigned below(std::size_t limit) {
  return *rc::gen::resize(100, rc::gen::inRange(0U, static_cast<unsigned>(limit)));
}

std::string one_of(const std::vector<std::string>& choices) {
  return choices[below(choices.size())];
}

std::string random_word(std::span<const Word> words) {
  return std::string(words[below(words.size())].text);
}

std::string random_comparison() {
  const std::string equality = one_of({" == ", " != "});
  const std::string order = one_of({" == ", " != ", " < ", " <= ", " > ", " >= "});
  const std::string number = std::to_string(below(latencies));
  return one_of(
      {"latency" + order + number, "latency in " + number + ".." + std::to_string(below(latencies)),
       "op" + equality + random_word(op_words), "level" + order + random_word(level_words),
       "tlb" + equality + random_word(tlb_words), "kernel", "pid" + order + number,
       "time" + order + number});
}

std::string random_filter(int depth) {
  switch (depth == 0 ? 0 : below(5)) {
    case 0: return random_comparison();
    case 1: return "!(" + random_filter(depth - 1) + ")";
    default:
      return "(" + random_filter(depth - 1) + one_of({" && ", " && ", " || "}) +
             random_filter(depth - 1) + ")";
  }
}

Sample random_sample() {
  Sample sample{};
  sample.flags = AT_HAS_IP | AT_HAS_PID | AT_HAS_TIME | AT_HAS_DATA_SRC;
  if (below(2) != 0) sample.flags |= AT_IN_KERNEL;
  if (below(4) != 0) {
    sample.flags |= AT_HAS_LATENCY;
    sample.latency = below(latencies);
  }
  sample.pid = below(latencies);
  sample.time = below(latencies);
  sample.op = static_cast<u8>(below(16));
  sample.level = static_cast<u8>(below(AT_LEVEL_COUNT));
  sample.data_src = u64{below(128)} << 26;
  return sample;
}

bool is_within(const FilterBounds& bounds, const Sample& sample) {
  return (!bounds.least_latency ||
          (has(sample, AT_HAS_LATENCY) && sample.latency >= *bounds.least_latency)) &&
         bounds.allows_op(sample.op) && (bounds.levels & bit(sample.level)) != 0 &&
         (!bounds.needs_tlb_miss || (at_tlb_of(sample.data_src) & AT_TLB_MISS) != 0) &&
         (has(sample, AT_IN_KERNEL) ? bounds.allows_kernel : bounds.allows_user);
}

FilterBounds bounds(const std::string& text) { return bounds_of(Filter({{}, text}, {})); }

}  // namespace

TEST_CASE("every sample that a filter keeps is within its bounds") {
  CHECK(rc::check([] {
    for (int round = 0; round < 5; ++round) {
      FilterRequest request{{}, random_filter(3)};
      if (below(3) == 0) request.min_latency = Latency{below(latencies)};
      RC_LOG() << *request.expression << '\n';
      const Filter filter(request, {});
      const FilterBounds found = bounds_of(filter);
      NamePool names;
      const ProcessTable processes(names);
      for (int i = 0; i < 30; ++i) {
        const Sample sample = random_sample();
        if (filter.keeps(sample, processes, 0)) RC_ASSERT(is_within(found, sample));
      }
    }
  }));
}

TEST_CASE("bounds are as tight as the filter allows") {
  CHECK(bounds("(latency > 9 && pid == 1) || latency in 5..7").least_latency == 5U);
  CHECK_FALSE(bounds("!(latency < 9)").least_latency);  // keeps samples without a latency
  CHECK_FALSE(bounds("op != store").allows_op(AT_OP_STORE));
  CHECK(bounds("!(tlb != miss || pid == 1) && tlb != hit").needs_tlb_miss);
  CHECK_FALSE(bounds("!(kernel || mapping == a)").allows_kernel);
  CHECK(bounds("pid == 1").levels == FilterBounds{}.levels);
}
