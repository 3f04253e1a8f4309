#pragma once

#include <optional>
#include <string_view>

#include "model/run.h"

namespace fuzz {

// The first byte of a file target's input says what is asked of the file. With this bit, the file
// comes through a pipe.
constexpr addrtop::u8 through_pipe = 0x80;
std::size_t question_count();

// Reads `file` as `report`, `trace` or `export` would, and checks the result. Gives the totals of
// a report that was made.
std::optional<addrtop::Totals> ask(addrtop::u8 question, std::string_view file);

}  // namespace fuzz
