#include "model/process_table.h"

#include <sys/mman.h>

#include <random>

#include "support/catch.h"

using namespace addrtop;

TEST_CASE("a table can drop the names that it no longer uses") {
  using Kind = ProcessEvent::Kind;
  NamePool names;
  ProcessTable table(names);
  for (int round = 0; round <= 500; ++round) {
    const std::string suffix = std::to_string(round);
    table.apply({.kind = Kind::exec, .pid = 1, .tid = 1, .name = "job-" + suffix});
    table.apply({.pid = 1, .start = 4096, .length = 4096, .name = "/bin/" + suffix});
  }
  table.apply({.kind = Kind::fork, .pid = 2, .tid = 2, .parent_pid = 1, .parent_tid = 1});
  REQUIRE(table.forget_unused_names(0));

  CHECK(names.size() == 3);
  Sample sample{};
  sample.flags = AT_HAS_PID | AT_HAS_TID | AT_HAS_ADDR;
  sample.pid = sample.tid = GENERATE(1U, 2U);
  sample.addr = 5000;
  CHECK(names.text(table.mapping_name(sample).value()) == "/bin/500");
  CHECK(names.text(table.thread_name(sample).value()) == "job-500");
  sample.addr = ~u64{0};
  CHECK(names.text(table.mapping_name(sample).value()) == "[kernel]");
}

TEST_CASE("in perf.data, only memory that ends with a huge page continues the heap") {
  NamePool names;
  ProcessTable table(names);
  const auto map = [&](u64 start, u64 end, const std::string& name) {
    table.apply({.time = 1,
                 .pid = 1,
                 .start = start,
                 .length = end - start,
                 .protection = PROT_READ | PROT_WRITE,
                 .name = name});
    return names.text(table.mapping_at(1, start)->name);
  };
  map(0x3f0000, 0x400000, "[heap]");
  CHECK(map(0x400000, 0x600000, "//anon") == "[heap]");
  CHECK(map(0x600000, 0x610000, "//anon") == "[anon]");
}

TEST_CASE("code that was copied onto anonymous memory is still its file's") {
  NamePool names;
  ProcessTable table(names);
  const auto map = [&](u64 first_page, u64 pages, u32 protection, u64 inode = 0) {
    table.apply({.time = 1,
                 .pid = 1,
                 .start = 0x400000 + (first_page << 12),
                 .length = pages << 12,
                 .file_offset = inode != 0 ? first_page << 12 : 0,
                 .inode = inode,
                 .protection = protection,
                 .name = inode != 0 ? "/app" : "//anon"});
  };
  const auto is_of_file = [&] {
    const Mapping& mapping = *table.mapping_at(1, 0x403000);
    return names.text(mapping.name) == "/app" && mapping.start - mapping.file_offset == 0x400000;
  };
  map(0, 1, PROT_READ, 7);
  SECTION("in a running process, whose mappings come from the lowest") {
    map(1, 1, PROT_EXEC, 7);
    map(2, 4, PROT_EXEC);
    CHECK_FALSE(is_of_file());
    const u64 next_file = GENERATE(7U, 8U);
    map(6, 1, PROT_READ, next_file);
    CHECK(is_of_file() == (next_file == 7));
  }
  SECTION("and when the whole of it is replaced") {
    map(1, 5, PROT_EXEC, 7);
    map(6, 1, PROT_READ, 7);
    map(1, 5, PROT_WRITE);
    CHECK_FALSE(is_of_file());
    map(1, 5, PROT_EXEC);
    CHECK(is_of_file());
  }
  SECTION("but not where a JIT takes the place of a whole library") {
    map(1, 5, PROT_EXEC, 7);
    map(6, 1, PROT_READ, 7);
    map(2, 5, PROT_EXEC);
    CHECK_FALSE(is_of_file());
  }
}

TEST_CASE("each address has the last mapping over it, through forks and forgetting", "[bounded]") {
  using Kind = ProcessEvent::Kind;
  constexpr u64 addresses = 3000;
  // For each address its file's name and the offset in that; the name is empty where nothing is.
  using Bytes = std::vector<std::pair<std::string, u64>>;
  std::mt19937_64 random(GENERATE(1U, 2U));
  std::vector<Bytes> models(4, Bytes(addresses + 16));
  NamePool names;
  ProcessTable table(names);
  for (u64 step = 1; step <= 4000; ++step) {
    const auto pid = static_cast<u32>(random() % models.size());
    const auto parent = static_cast<u32>(random() % models.size());
    const u64 start = random() % addresses;
    const u64 length = random() % 12;
    if (random() % 200 == 0 && pid != parent) {
      table.apply({.kind = Kind::fork, .time = step, .pid = pid, .tid = pid, .parent_pid = parent});
      models[pid] = models[parent];
    } else {
      const std::string name = random() % 8 == 0 ? "" : "/" + std::to_string(step);
      table.apply({.kind = name.empty() ? Kind::unmapped : Kind::mapping,
                   .time = step,
                   .pid = pid,
                   .start = start,
                   .length = length,
                   .name = name});
      for (u64 at = 0; at < length; ++at) models[pid][start + at] = {name, name.empty() ? 0 : at};
    }
    table.forget_unused_names(20);
    if (step % 100 != 0) continue;
    Bytes told(models[pid].size());
    for (u64 address = 0; address < told.size(); ++address) {
      if (const Mapping* found = table.mapping_at(pid, address))
        told[address] = {std::string(names.text(found->name)),
                         found->file_offset + address - found->start};
    }
    REQUIRE(told == models[pid]);
  }
}

TEST_CASE("processes that were forked before the run share their mappings", "[bounded]") {
  NamePool names;
  ProcessTable table(names);
  for (const u32 pid : {1U, 2U}) {
    for (u64 start = 0; start < 1000; ++start) {
      if (start != pid)
        table.apply({.pid = pid,
                     .start = start,
                     .length = 1,
                     .name = start == 9 ? std::to_string(pid) : "/all"});
    }
  }
  table.apply({.kind = ProcessEvent::Kind::rename, .pid = 3, .tid = 3});
  CHECK(table.mapping_at(1, 500) == table.mapping_at(2, 500));
  for (const u32 pid : {1U, 2U}) {
    CHECK(table.mappings(pid).size() == 999);
    CHECK(table.mapping_at(pid, pid) == nullptr);
    CHECK(names.text(table.mapping_at(pid, 9)->name) == std::to_string(pid));
  }
}
