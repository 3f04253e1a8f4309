// A memory file stands in for the event, and the test for the kernel.
#include "rings/perf_ring.h"

#include "support/catch.h"

using namespace addrtop::rings;

TEST_CASE("an AUX ring is read in place, across its end") {
  const std::size_t page = page_size();
  UniqueFd file(::memfd_create("event", MFD_CLOEXEC));
  REQUIRE(::ftruncate(file.get(), static_cast<off_t>(4 * page)) == 0);
  const SharedMemory kernel(file.get(), 4 * page, SharedMemory::Access::read_write);
  auto& control = *kernel.at<perf_event_mmap_page>();
  const PerfRing ring(std::move(file), page);
  AuxRing aux(ring, 2 * page);
  CHECK(control.aux_offset == 2 * page);
  CHECK(control.aux_size == 2 * page);

  *kernel.at<char>(4 * page - 3) = 'a';
  *kernel.at<char>(2 * page) = 'b';
  const auto [first, second] = aux.spans(6 * page - 3, 10);
  REQUIRE(first.size() == 3);
  REQUIRE(second.size() == 7);
  CHECK(first[0] == std::byte{'a'});
  CHECK(second[0] == std::byte{'b'});
  CHECK(aux.spans(0, 10)[1].empty());

  aux.release(6 * page + 7);
  aux.release(page);
  CHECK(control.aux_tail == 6 * page + 7);

  CHECK_FALSE(aux.time_conversion().has_value());
  control.cap_user_time_zero = 1;
  control.time_mult = 40;
  control.time_mask = 0xff;
  CHECK(aux.time_conversion().value().mult == 40);
  CHECK(aux.time_conversion().value().mask == 0);
  control.cap_user_time_short = 1;
  CHECK(aux.time_conversion().value().mask == 0xff);
}
