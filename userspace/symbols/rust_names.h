#pragma once

#include <optional>
#include <string>

namespace addrtop {

// A Rust symbol as a path, the same from both manglings: without hashes and generic arguments.
// Nothing for a symbol of another language.
std::optional<std::string> rust_path_of(const std::string& symbol);

}  // namespace addrtop
