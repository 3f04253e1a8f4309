#pragma once

#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>

namespace addrtop {

// The failures that a program which uses the library may want to tell apart.
enum class Reason {
  other,
  unknown_event,
  unavailable,
  permission,
  conflict,
  wrong_order,
  not_found
};

// The one way in which addrtop fails. Only the command line prints it and picks an exit status.
class Error : public std::runtime_error {
 public:
  enum class Kind { failure, usage };

  Error(Kind kind, const std::string& cause, std::string fix, Reason reason = Reason::other)
      : std::runtime_error(cause), kind_(kind), reason_(reason), fix_(std::move(fix)) {}

  [[nodiscard]] Kind kind() const { return kind_; }
  [[nodiscard]] Reason reason() const { return reason_; }
  [[nodiscard]] const std::string& fix() const { return fix_; }

  // Lines that show the place of the mistake, such as a filter with a caret under it.
  [[nodiscard]] const std::string& excerpt() const { return excerpt_; }
  Error with_excerpt(std::string excerpt) && {
    excerpt_ = std::move(excerpt);
    return std::move(*this);
  }

 private:
  Kind kind_;
  Reason reason_;
  std::string fix_;
  std::string excerpt_;
};

inline Error failure(const std::string& cause, std::string fix) {
  return {Error::Kind::failure, cause, std::move(fix)};
}

inline Error failure(Reason reason, const std::string& cause, std::string fix) {
  return {Error::Kind::failure, cause, std::move(fix), reason};
}

inline Error usage_error(const std::string& cause, std::string fix) {
  return {Error::Kind::usage, cause, std::move(fix)};
}

inline std::string errno_text(int error) { return std::generic_category().message(error); }

}  // namespace addrtop
