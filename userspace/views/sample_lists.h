#pragma once

#include "views/json_writer.h"

// The fields of a sample that are lists: its call chain, branch stack and registers.
namespace addrtop {

inline bool is_list(Field field) { return info_of(field).shape == Shape::list; }

// Adds the list, or null if the sample has none. `arch`, the sampled machine's, names the
// registers.
void add_list(JsonWriter& json, Field field, const Sample& sample, std::string_view arch);
// Appends the list's items with spaces between them; nothing if the sample has none.
void append_list(std::string& out, Field field, const Sample& sample, std::string_view arch);

// Appends the call chain's functions, innermost first. A frame without a name keeps its address.
void append_named_chain(std::string& out, const Sample& sample, const ProcessTable& processes);

}  // namespace addrtop
