#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/integers.h"

// Reading /proc and /sys, whose files may be missing or vanish at any moment.
namespace addrtop {

// A file's whole text; nothing if it cannot be read.
std::optional<std::string> read_text_file(const std::string& path);
// A file's trimmed text; empty if it cannot be read.
std::string read_setting(const std::string& path);
// The sorted names in a folder; none if it cannot be read.
std::vector<std::string> list_folder(const std::string& path);

std::vector<std::string_view> split_lines(std::string_view text);
// The value in the first line of the form "key: value"; empty if there is none.
std::string value_of_key(std::string_view text, std::string_view key);

std::vector<u32> online_cpus();
// One more than the highest number that a CPU can ever have here.
u32 cpu_number_limit();

}  // namespace addrtop
