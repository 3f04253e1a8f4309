#pragma once

#include "model/error.h"

namespace addrtop::counting {

// The failures that a program may want to tell apart.
enum class Reason { unknown_event, unavailable, permission, conflict, wrong_order, not_found };

class CodedError : public Error {
 public:
  CodedError(Reason reason, const std::string& cause, std::string fix)
      : Error(reason == Reason::unknown_event ? Kind::usage : Kind::failure, cause, std::move(fix)),
        reason_(reason) {}
  CodedError(Reason reason, const Error& error) : CodedError(reason, error.what(), error.fix()) {}

  [[nodiscard]] Reason reason() const { return reason_; }

 private:
  Reason reason_;
};

}  // namespace addrtop::counting
