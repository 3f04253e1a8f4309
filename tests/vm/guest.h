#pragma once

#include "support/addrtop.h"
#include "workloads/known_operations.h"

// For the tests that run only in a virtual machine, on the emulated PMU.
namespace test {

constexpr std::uint64_t operation_count = 1200;

inline Arguments operations(unsigned flags = 0, std::uint64_t count = operation_count) {
  return {paths::operations, std::to_string(count), std::to_string(flags)};
}

// While this lives, the guest has that kind of PMU, and users may sample their own processes.
class EmulatedPmu {
 public:
  explicit EmulatedPmu(const Arguments& personality) {
    REQUIRE(::secure_getenv("ADDRTOP_TEST_GUEST") != nullptr);
    write_file("/proc/sys/kernel/perf_event_paranoid", "2");
    succeed(Arguments{"load-pmu"} + personality);
  }
  EmulatedPmu(const EmulatedPmu&) = delete;
  EmulatedPmu& operator=(const EmulatedPmu&) = delete;
  ~EmulatedPmu() { run({"load-pmu", "none"}); }

  static std::uint64_t counter(const std::string& name) {
    return number(read_file("/sys/module/emulated_pmu/parameters/" + name));
  }

 private:
  ScratchFolder folder_;
};

inline Finished record_operations(const Arguments& flags, const Arguments& program = operations()) {
  return succeed(addrtop_cli + Arguments{"record"} + flags + Arguments{"--"} + program);
}

// `expect` gives the columns that an operation's sample must have; none if it must have no sample.
inline void check_samples(const std::vector<Row>& samples,
                          const std::function<Row(const emulated_op&, std::uint64_t)>& expect) {
  std::map<std::string, Row> by_ip;
  for (const Row& sample : samples) by_ip[sample.at("ip")] = sample;
  std::size_t expected = 0;
  for (std::uint64_t index = 0; index < operation_count; ++index) {
    const emulated_op op = known::operation(index);
    Row wanted = expect(op, index);
    if (wanted.empty()) continue;
    ++expected;
    wanted["ip"] = hex(op.ip);
    if (by_ip[hex(op.ip)] != wanted) REQUIRE(json(by_ip[hex(op.ip)]) == json(wanted));
  }
  CHECK(expected > 0);
  CHECK(samples.size() == expected);
}

// Only the address, of the operations that `is_sampled`.
inline void check_addresses(const std::function<bool(const emulated_op&)>& is_sampled,
                            const std::vector<Row>& samples = trace("ip,addr")) {
  check_samples(samples, [&](const emulated_op& op, std::uint64_t /*index*/) {
    return is_sampled(op) ? Row{{"addr", hex(op.addr)}} : Row{};
  });
}

}  // namespace test
