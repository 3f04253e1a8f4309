// What people type: numbers with units, lists and filters.
#include "filter/filter.h"
#include "model/error.h"
#include "model/text.h"
#include "support/catch.h"

using namespace addrtop;

namespace {

RunInfo run_in(LatencyUnit unit, u64 khz = 0) {
  RunInfo info;
  info.latency_unit = unit;
  info.host.cpu_khz = khz;
  return info;
}

bool keeps(const std::string& expression, u64 latency,
           const RunInfo& run = run_in(LatencyUnit::ns)) {
  NamePool names;
  Sample sample{};
  sample.flags = AT_HAS_LATENCY | AT_HAS_PID;
  sample.latency = latency;
  sample.pid = 7;
  return Filter({{}, expression}, run).keeps(sample, ProcessTable(names), 0);
}

Error error_in(const std::string& expression, const RunInfo& run = run_in(LatencyUnit::ns)) {
  try {
    keeps(expression, 0, run);
  } catch (const Error& error) {
    return error;
  }
  return failure("accepted", "");
}

}  // namespace

TEST_CASE("times, sizes and lists read as people write them") {
  CHECK(parse_time("1.5ms") == 1'500'000U);
  CHECK(parse_time(" 10 µs\r\n") == 10'000U);
  CHECK(parse_time(".5S") == 500'000'000U);
  CHECK(parse_time("13166196.585610123s") == 13'166'196'585'610'123U);
  for (const char* day : {"1d", "1D", "1 d"}) CHECK(parse_time(day) == 86'400'000'000'000U);
  CHECK(parse_size("1Ki") == 1024U);
  CHECK(parse_size("1.5Mi") == 1'572'864U);
  CHECK(parse_size("1Gi") == 1'073'741'824U);
  CHECK(parse_size("1ti") == 1'099'511'627'776U);
  for (const char* wrong : {"1i", "1Gii", "1Gbi", "Gi"}) CHECK_FALSE(parse_size(wrong));
  for (const char* rate : {"999", "999Hz", "999 hz", "0.999kHz"}) CHECK(parse_rate(rate) == 999U);
  for (const char* wrong : {"Hz", "0.5Hz", "-1Hz", "1MHz", "1s"}) CHECK_FALSE(parse_rate(wrong));
  CHECK(parse_size("2M") == 2U << 20);
  CHECK(parse_size("64 KiB") == 65536U);
  CHECK(parse_size("0x1000") == 4096U);
  CHECK(parse_integer("1_000") == 1000U);
  CHECK(parse_integer("010") == 10U);
  CHECK(parse_cpu_list("3, 0-1,") == std::vector<u32>{0, 1, 3});
  for (const char* wrong :
       {"", "ms", "-1s", "1,5ms", "1.2.3s", "5", "99999999999999999999ns", "999999999999h"}) {
    CHECK_FALSE(parse_time(wrong));
  }
  for (const char* wrong : {"", "3-1", "1-", "a", "0-99999999"}) CHECK_FALSE(parse_cpu_list(wrong));
  CHECK(join_names(parse_keys(" Page, pid ,page")) == "page,pid");
}

TEST_CASE("the distance between names counts insertions, removals and replacements") {
  CHECK(edit_distance("kitten", "sitting") == 3);
  CHECK(edit_distance("spool", "pool") == 1);
  CHECK(edit_distance("", "ab") == 2);
}

TEST_CASE("a filter reads the same however it was typed or pasted") {
  for (const char* spelling :
       {"latency > 10us && pid == 7", "latency>10us&&pid==7", "LATENCY > 10 US and PID = 7",
        "weight > 0.01ms, pid == 0x7", "\ufefflatency\u00a0> 10µs &&\r\n pid == “7”\r\n",
        "not (latency <= 10000ns or pid != 7)", "latency in 10001ns..1s",
        "latency in 10001ns..1D"}) {
    CAPTURE(spelling);
    CHECK(keeps(spelling, 10'001));
    CHECK_FALSE(keeps(spelling, 10'000));
  }
}

TEST_CASE("a filter error points at its column") {
  for (const auto& [expression, column] :
       std::vector<std::pair<std::string, std::size_t>>{{"", 1},
                                                        {"pid", 4},
                                                        {"pid ==", 7},
                                                        {"pid == x", 8},
                                                        {"pid == 1 tid == 2", 10},
                                                        {"(pid == 1", 10},
                                                        {"pid == 1)", 9},
                                                        {"pid == 1 & tid == 2", 10},
                                                        {"op < load", 4},
                                                        {"level == L9", 10},
                                                        {"addr in 1", 10},
                                                        {"comm == \"é\" && foo", 16},
                                                        {"comm == 'open", 9},
                                                        {"latency > 200", 11},
                                                        {"colour == red", 1}}) {
    CAPTURE(expression);
    const Error error = error_in(expression);
    CHECK_THAT(error.what(), test::contains("column " + std::to_string(column) + ":"));
    CHECK_THAT(error.excerpt(), test::contains("\n  " + std::string(column - 1, ' ') + "^"));
    CHECK(error.kind() == Error::Kind::usage);
  }
}

TEST_CASE("a filter past the limits is refused") {
  std::string long_list = "pid == 0";
  for (int i = 0; i < 64; ++i) long_list += " || pid == 1";
  CHECK_THAT(error_in(long_list).what(), test::contains("more than 64"));
  CHECK_THAT(error_in(std::string(100'000, '(')).what(), test::contains("nested"));
  std::string longest = "pid == 7";
  longest.resize(131'072, ' ');
  CHECK(keeps(longest, 0));
  CHECK_THAT(error_in(longest + ' ').what(), test::contains("longer than 128"));
}

TEST_CASE("a time becomes cycles at the CPU's speed, where that is known") {
  const RunInfo run =
      run_in(LatencyUnit::cycles, khz_in_model_name("Intel(R) Core(TM) i5-5300U CPU @ 2.30GHz"));
  CHECK(keeps("latency >= 100ns", 230, run));
  CHECK_FALSE(keeps("latency >= 100ns", 229, run));
  CHECK_THAT(error_in("latency > 1us", run_in(LatencyUnit::cycles)).fix(),
             test::contains("in cycles"));
}
