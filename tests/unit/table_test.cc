// Where the table of counts puts its rows.
#include "bpf/table.h"

#include <set>

#include "model/grouping.h"
#include "support/catch.h"

using namespace addrtop;

namespace {

at_slot table_row_of(u64 page, u32 pid, u64 time) {
  at_sample sample{};
  sample.flags = AT_HAS_TIME | AT_HAS_ADDR | AT_HAS_PID;
  sample.addr = page * page_key_size;
  sample.pid = pid;
  sample.time = time;
  at_slot row{};
  at_slot_from_sample(&row, &sample, 0);
  return row;
}

const Grouping by_pid_and_page{.keys = {Field::pid, Field::page}};

}  // namespace

TEST_CASE("Two hot keys of one set both get a way again in the next interval") {
  const at_grouping grouping = by_pid_and_page.table_settings(AT_WAYS);
  at_set set{};
  int new_rows = 0;
  for (const u64 start : {u64{0}, grouping.interval}) {
    for (u64 turn = 0; turn < 100; ++turn) {
      const at_slot row = table_row_of(turn % 2, 7, start + turn);
      if (at_set_add(&grouping, &set, &row, start)) continue;
      *at_set_victim(&grouping, &set, start) = row;
      ++new_rows;
    }
  }
  CHECK(new_rows == 4);
  CHECK(set.ways[0].count == 50);
  CHECK(set.ways[1].count == 50);
}

TEST_CASE("A new row takes an empty way before it evicts one of a past interval") {
  const at_grouping grouping = by_pid_and_page.table_settings(AT_WAYS);
  at_set set{};
  set.ways[0] = table_row_of(0, 7, 0);
  CHECK(at_set_victim(&grouping, &set, grouping.interval) == &set.ways[1]);
}

TEST_CASE("Keys in even steps spread over the table's sets") {
  constexpr u32 sets = 1024;
  const at_grouping grouping = by_pid_and_page.table_settings(sets * AT_WAYS);
  const auto [page_step, pid_step] =
      GENERATE(table<u64, u32>({{1, 0}, {1024, 0}, {u64{1} << 18, 0}, {0, 1}, {0, 1024}}));
  CAPTURE(page_step, pid_step);
  std::set<u32> used;
  for (u32 key = 0; key < sets; ++key) {
    const at_slot row = table_row_of(key * page_step, 7 + key * pid_step, 0);
    used.insert(at_set_index(&grouping, &row));
  }
  // A random choice would use 63% of them.
  CHECK(used.size() >= sets / 2);
}
