#include "library/sized.h"

#include <fmt/format.h>

namespace addrtop::library {

void throw_wrong_size(const char* what, std::size_t size) {
  throw usage_error(fmt::format("{} has {} in its member 'size'", what, size),
                    "set that to the sizeof the struct; in an array, in the first element");
}

void throw_too_short(const char* what, std::size_t capacity, std::size_t needed) {
  throw usage_error(fmt::format("{} has room for {}, and {} are needed", what, capacity, needed),
                    "pass a longer one");
}

}  // namespace addrtop::library
