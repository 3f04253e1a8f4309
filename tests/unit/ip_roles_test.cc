// The roles of ips where they must be derived, or taken away.
#include <sys/mman.h>

#include "formats/recording/missing_roles.h"
#include "model/ip_role.h"
#include "pipeline/replaced_code.h"
#include "sources/source.h"
#include "support/catch.h"

using namespace addrtop;

namespace {

at_ip_role role_in_old_recording(const std::string& source, const std::string& event,
                                 u64 address = 0x1000) {
  RunInfo info;
  info.source = source;
  info.events = {event};
  info.host.arch = "x86_64";
  Sample sample{};
  sample.ip = 0x401000;
  sample.addr = address;
  recording::MissingRoles(info, ip_traits_of_source(info)).add_to(std::array{&sample});
  return ip_role(sample);
}

class TypableCounter final : public Sink {
 public:
  void on_samples(SampleBatch batch) override {
    for (const Sample* row : batch) (obstacle_to_type(*row) ? others : typable) += count_of(*row);
  }

  u64 typable = 0;
  u64 others = 0;
};

}  // namespace

TEST_CASE("a recording without roles gets those that are certain", "[members]") {
  CHECK(role_in_old_recording("faults", "page-faults") == AT_IP_ACCESSES);
  CHECK(role_in_old_recording("faults", "page-faults", 0x401000) == AT_IP_IS_FETCHED);
  CHECK(role_in_old_recording("watch", "counter:w") == AT_IP_FOLLOWS);
  CHECK(role_in_old_recording("ibs", "ibs_op//") == AT_IP_ACCESSES);
  CHECK(role_in_old_recording("event", "cpu/mem-loads,ldlat=30/pp") == AT_IP_ACCESSES);
  CHECK(role_in_old_recording("event", "cpu/mem-loads,ldlat=30/p") == AT_IP_IS_INEXACT);
  CHECK(role_in_old_recording("event", "task-clock:pp") == AT_IP_IS_INEXACT);
}

TEST_CASE("a row whose code was replaced while it counted loses its type, and no sample",
          "[members]") {
  TypableCounter counter;
  ReplacedCode stage(1000, counter);
  SampleBuffer rows;
  const auto add_row = [&rows](u32 pid, u64 time, u64 ip, u64 count) {
    Sample sample{};
    sample.flags = AT_HAS_PID | AT_HAS_IP | u16{AT_IP_ACCESSES};
    sample.pid = pid;
    sample.time = time;
    sample.ip = ip;
    rows.add_row(sample, count, 0);
  };
  add_row(100, 1100, 0x5010, 2);
  add_row(100, 900, 0x5010, 10);     // it ended with the interval before
  add_row(100, 1600, 0x5010, 100);   // it began in the new code
  add_row(100, 1100, 0x6010, 1000);  // it is in other code
  add_row(101, 1100, 0x5010, 10'000);
  stage.on_samples(rows.batch());
  stage.on_process_event(
      {.time = 1500, .pid = 100, .start = 0x5000, .length = 0x1000, .protection = PROT_EXEC});
  stage.on_checkpoint({{}, 2000});
  CHECK(counter.others == 2);
  CHECK(counter.typable == 11'110);
}
