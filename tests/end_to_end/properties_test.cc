// Random filters and keys on random samples: BPF, the native code and a naive model must agree.
#include <rapidcheck.h>

#include <cstring>

#include "support/addrtop.h"
#include "support/filter_model.h"

using namespace test;

namespace {

// Each case starts several programs, so there are fewer than RapidCheck's default, unless
// RC_PARAMS says otherwise. A failure prints how to reproduce it.
template <typename Property>
void check_property(int cases, const Property& property) {
  rc::detail::TestParams parameters = rc::detail::configuration().testParams;
  if (std::strstr(::secure_getenv("RC_PARAMS"), "max_success=") == nullptr)
    parameters.maxSuccess = cases;
  parameters.disableShrinking = true;
  const auto result = rc::detail::checkTestable(property, rc::detail::TestMetadata{}, parameters);
  std::ostringstream message;
  rc::detail::printResultMessage(result, message);
  INFO(message.str() << "\nRC_PARAMS=seed=" << parameters.seed);
  CHECK(result.template is<rc::detail::SuccessResult>());
}

std::vector<std::uint64_t> times_kept(const Arguments& flags) {
  std::vector<std::uint64_t> times;
  for (const Row& row : trace("time", flags)) times.push_back(number(row.at("time")));
  return times;
}

using Groups = std::map<json, std::vector<const ModelSample*>>;

Groups group(const std::vector<ModelSample>& samples, const std::vector<std::string>& keys) {
  Groups groups;
  for (const ModelSample& sample : samples) groups[model_key(sample, keys)].push_back(&sample);
  return groups;
}

void check_row(const json& row, const std::vector<const ModelSample*>& samples) {
  std::uint64_t weight = 0;
  std::vector<std::uint64_t> latencies;
  for (const ModelSample* sample : samples) {
    weight += sample->access.period;
    if (sample->access.weight != 0) latencies.push_back(sample->access.weight);
  }
  RC_ASSERT(row["samples"] == samples.size());
  RC_ASSERT(row["weight"] == weight);
  RC_ASSERT(row["latency_sum"].is_null() == latencies.empty());
  if (latencies.empty()) return;
  std::ranges::sort(latencies);
  RC_ASSERT(row["latency_sum"] ==
            std::accumulate(latencies.begin(), latencies.end(), std::uint64_t{0}));
  RC_ASSERT(row["latency_max"] == latencies.back());
  for (const auto& [name, fraction] : {std::pair{"latency_p50", 0.5}, {"latency_p99", 0.99}}) {
    const auto rank = static_cast<std::size_t>(
        std::ceil(fraction * static_cast<double>(latencies.size()) - 1e-9));
    const auto exact = static_cast<double>(latencies[rank - 1]);
    RC_ASSERT(std::abs(row[name].get<double>() - exact) <= 0.07 * exact);
  }
}

void check_rows(const json& rows, const Groups& groups) {
  RC_ASSERT(rows.size() == groups.size());
  for (const json& row : rows) {
    json key;
    for (const auto& member : groups.begin()->first.items())
      key[member.key()] = row.at(member.key());
    RC_ASSERT(groups.contains(key));
    check_row(row, groups.at(key));
  }
}

}  // namespace

TEST_CASE("random filters keep the same samples in BPF, natively and in a naive model") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  check_property(120, [] {
    const std::vector<ModelSample> samples = random_samples(300);
    const ModelFilter filter = random_filter(*rc::gen::inRange(1, 14));
    RC_LOG() << filter.text << '\n';
    write_file("in", to_perf_data(samples));
    std::vector<std::uint64_t> expected;
    for (const ModelSample& sample : samples) {
      if (filter.keeps(sample)) expected.push_back(sample.access.time);
    }
    RC_ASSERT(times_kept({"-i", "in", "--filter", filter.text}) == expected);
    RC_ASSERT(times_kept({"--replay", "in", "--filter", filter.text}) == expected);
  });
}

TEST_CASE("the verifier accepts filters of the largest size", "[live]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  check_property(3, [] {
    const std::vector<ModelSample> samples = random_samples(100);
    const ModelFilter filter = random_filter(64);
    RC_LOG() << filter.text << '\n';
    write_file("in", to_perf_data(samples));
    const auto expected = std::ranges::count_if(samples, filter.keeps);
    RC_ASSERT(std::ssize(times_kept({"--replay", "in", "--filter", filter.text})) == expected);
  });
}

TEST_CASE("random keys give the same rows in BPF, natively and in a naive model") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  check_property(30, [] {
    const std::vector<ModelSample> samples =
        random_samples(*rc::gen::element<std::size_t>(200, 12000));
    const std::vector<std::string> keys = random_keys();
    std::string list;
    for (const std::string& key : keys) list += key + ",";
    const std::string slots = *rc::gen::element<std::string>("2", "16", "2048");
    RC_LOG() << list << " in " << slots << " slots\n";
    write_file("in", to_perf_data(samples));
    const Groups groups = group(samples, keys);
    check_rows(report({"-i", "in", "--by", list})["rows"], groups);
    succeed(addrtop_cli +
            Arguments{"record", "--replay", "in", "--by", list, "--table-slots", slots});
    check_rows(report()["rows"], groups);
  });
}

TEST_CASE("a row counts past the width of a slot's counter", "[live]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  PerfData data;
  for (int i = 0; i < 1000; ++i) data.sample({.addr = 0x1000, .weight = 9});
  write_file("in", data.file());
  succeed(addrtop_cli + Arguments{"record", "--replay", "in", "--repeat", "200", "--by", "page"});
  const json row = report()["rows"].at(0);
  CHECK(json{row["samples"], row["latency_sum"]} == json{200'000, 1'800'000});
  // Had the samples travelled one by one, or been stored so, this would be far larger.
  CHECK(read_file("addrtop.data").size() < 4000);
}
