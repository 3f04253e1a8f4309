// Files that are read as memory, of which little is resident.
#include "binary/pager.h"

#include <filesystem>

#include "binary/mapped_file.h"
#include "support/addrtop.h"

TEST_CASE("a paged file takes bounded memory, and reads as zeroes once it is cut", "[names]") {
  using addrtop::Pager;
  const test::ScratchFolder folder;
  std::string text(2 * Pager::capacity + 5, ' ');
  for (std::size_t place = 0; place < text.size(); place += 1000)
    text[place] = static_cast<char>('a' + place % 23);
  test::write_file("file", text);
  const auto file = addrtop::open_regular_file("file");
  Pager pager;
  const Pager::View view = pager.view_of(file.get(), text.size());
  REQUIRE(view);
  const bool is_same = addrtop::as_text(*view) == text;
  CHECK(is_same);
  CHECK(pager.resident_bytes() <= Pager::capacity);

  std::filesystem::resize_file("file", 1);
  pager.drop_pieces();
  CHECK(addrtop::as_text(*view).front() == 'a');
  CHECK(addrtop::as_text(*view)[Pager::capacity] == 0);
}
