#include <filesystem>

#include "formats/file_reader.h"
#include "support/addrtop.h"

using test::contains;
using test::hex;
using test::ScratchFolder;
using test::succeed;

TEST_CASE("a recording carries mappings with build ids, and host facts") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  succeed({test::paths::addrtop, "record", "--source", "faults", "--", test::paths::workload,
           "pages", "1"});

  struct Collector : addrtop::Sink {
    void on_samples(addrtop::SampleBatch /*batch*/) override {}
    void on_process_event(const addrtop::ProcessEvent& event) override {
      if (event.name != std::filesystem::canonical(test::paths::workload) || event.build_id.empty())
        return;
      build_id.clear();
      for (const char byte : event.build_id)
        build_id += hex(0x100U + static_cast<unsigned char>(byte)).substr(3);
    }
    std::string build_id = "none";
  } collector;
  addrtop::InputFile input("addrtop.data");
  const auto reader = addrtop::open_reader(input);
  reader->read(collector);
  CHECK_THAT(succeed({"readelf", "-n", test::paths::workload}).out,
             contains("Build ID: " + collector.build_id + "\n"));
  CHECK(reader->info().host.kernel + "\n" == succeed({"uname", "-r"}).out);
}
