// Names from other people's programs, on their way to the screen.
#include <nlohmann/json.hpp>

#include "fuzz/target.h"
#include "model/text.h"
#include "symbols/short_name.h"
#include "views/text_table.h"

namespace fuzz {
namespace {

using namespace addrtop;

void run_names(std::string_view name) {
  const std::string shown = printable(short_name(name));
  require(is_plain_text(shown), "a name is shown as text");
  const std::size_t width = 8 + name.size() % 32;
  const std::string shortened = shorten_name(shown, width);
  require(is_plain_text(shortened) && count_code_points(shortened) <= width, "a short name fits");

  std::string quoted;
  append_json_string(quoted, name);
  const auto parsed = nlohmann::json::parse(quoted, nullptr, false);
  require(parsed.is_string(), "a name is a JSON string");
  require(printable(name) != name || parsed == name, "JSON keeps text as it is");

  std::string cell;
  append_csv_text(cell, name);
  require(is_plain_text(cell) && !cell.starts_with('=') && !cell.starts_with("\"="),
          "a CSV cell is text, and no formula");
}

Seeds name_seeds() {
  return {"_ZN4shop4Cart3addERKSt6vectorIiSaIiEE.isra.0.cold",
          "_ZZN1a1bIiEEvvENKUlvE_clEv",
          "_ZN4core3ptr13drop_in_place17h0123456789abcdefE",
          "_RINvCsbxQjNsTKZZh_4shop5totalmEB2_",
          "_ZN12_GLOBAL__N_1lsERSoRK1A",
          "memcpy@@GLIBC_2.14",
          "std::map<int, void (*)(int)>::operator<(int) const",
          "main.(*Server).run.func1",
          "/usr/lib/日本語/lib\u202ea\x1b[0m\xff.so",
          "=1+\"2\",3"};
}

}  // namespace

Target names_target() { return {run_names, name_seeds, 512, 5000}; }

}  // namespace fuzz
