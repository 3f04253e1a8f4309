#pragma once

#include "model/error.h"

namespace addrtop::counting {

using addrtop::Reason;

// An error that always has a reason. Counting goes on without the quantity that such a one refuses.
class CodedError : public Error {
 public:
  CodedError(Reason reason, const std::string& cause, std::string fix)
      : Error(reason == Reason::unknown_event ? Kind::usage : Kind::failure, cause, std::move(fix),
              reason) {}
  CodedError(Reason reason, const Error& error) : CodedError(reason, error.what(), error.fix()) {}
};

}  // namespace addrtop::counting
