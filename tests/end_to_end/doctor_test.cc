// What `doctor` finds, its self-test, and a host without BTF.
#include <sys/mount.h>

#include <filesystem>

#include "support/known_faults.h"

namespace test {
namespace {

const Arguments selftest = addrtop_cli + Arguments{"doctor", "--selftest", "--format", "json"};

TEST_CASE("doctor says what works, and why the rest does not", "[live]") {
  NEEDS_ROOT();
  const Arguments doctor = addrtop_cli + Arguments{"doctor", "--format", "json"};
  const json as_root = json::parse(succeed(doctor).out);
  CHECK(as_root["sources"]["faults"]["available"] == true);
  CHECK(as_root["system"]["bpf"]["available"] == true);

  const Finished unprivileged = run(doctor, become_nobody);
  CHECK(unprivileged.status == 0);
  const json bpf = json::parse(unprivileged.out)["system"]["bpf"];
  CHECK(bpf["available"] == false);
  CHECK_THAT(bpf["fix"], contains("sudo"));
}

TEST_CASE("doctor's self-test passes on each path", "[live][arm64]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const json verdicts = json::parse(run(selftest).out).at("selftest");
  INFO(verdicts.dump(1));
  for (const char* name : {"faults/bpf", "faults/mmap", "event/bpf", "event/mmap"})
    CHECK(verdicts.at(name)["passed"] == true);
}

TEST_CASE("the self-test's report has the attrs and a recording, and nothing of others") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const Process bystander(workload + Arguments{"spin", "600000"});
  Process doctor(selftest);
  CHECK_THAT(doctor.finish().err, contains("wrote addrtop-selftest.json"));
  const json sent = json::parse(read_file("addrtop-selftest.json"));
  CHECK(sent["host"]["kernel"].get<std::string>() + "\n" == succeed({"uname", "-r"}).out);
  REQUIRE(sent["trials"].size() >= 6);
  for (const json& trial : sent["trials"]) {
    INFO(trial["subject"]);
    const std::string digits = trial.at("recording");
    std::string bytes;
    for (std::size_t place = 0; place < digits.size(); place += 2)
      bytes += static_cast<char>(number("0x" + digits.substr(place, 2)));
    write_file("addrtop.data", bytes);
    CHECK(report()["host"].value("name", json()).is_null());
    const std::vector<Row> samples = trace("pid,kernel");
    CHECK(!samples.empty());
    CHECK(std::ranges::count(samples, Row{{"pid", doctor.pid_text()}, {"kernel", "false"}}) ==
          std::ssize(samples));
    if (trial["subject"] != "faults/mmap") continue;
    // The type is PERF_TYPE_SOFTWARE, and the config PERF_COUNT_SW_PAGE_FAULTS.
    CHECK(trial["events"].at(0)["attr"].get<std::string>().starts_with("01000000"));
    CHECK(trial["events"][0]["config"] == "0x2");
  }
}

TEST_CASE("the self-test's report goes where -o says, and is not needed for the verdicts") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  CHECK(run(addrtop_cli + Arguments{"doctor", "-o", "report.json"}).status == 2);
  std::filesystem::current_path("/proc");
  const Finished examined = run(selftest);
  CHECK(json::parse(examined.out).contains("selftest"));
  CHECK_THAT(examined.err, contains("no report was written"));
}

TEST_CASE("a kernel without BTF gets the mmap path, and the reason") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const auto hide_btf = [] {
    if (::unshare(CLONE_NEWNS) != 0 ||
        ::mount("", "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0 ||
        ::mount("none", "/sys/kernel/btf", "tmpfs", 0, nullptr) != 0)
      ::_exit(99);
  };
  const Arguments record = addrtop_cli + Arguments{"record", "--source", "faults"};
  const Arguments program = Arguments{"--"} + workload + Arguments{"pages", "100"};
  CHECK_THAT(run(record + program, hide_btf).err, contains("path mmap") && contains("has no BTF"));
  check_equal(traced_faults(), expected_faults(100));
  const Finished refused = run(record + Arguments{"--path", "bpf"} + program, hide_btf);
  CHECK(refused.status == 1);
  CHECK_THAT(refused.err, contains("has no BTF") && contains("--path mmap"));
}

}  // namespace
}  // namespace test
