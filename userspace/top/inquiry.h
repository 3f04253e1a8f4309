#pragma once

#include <string>

#include "analysis/report_request.h"

namespace addrtop::top {

// What the screen wants to know of the recent samples. The subject `keys` asks for advice.
struct Question {
  ReportRequest::Subject subject = ReportRequest::Subject::keys;
  std::string name{};  // a type or function; empty for the hottest ones

  bool operator==(const Question&) const = default;
};

struct Answer {
  Question question{};
  std::string heading{};
  std::string text{};  // printable, in lines as wide as the terminal
};

// Answers on the thread that has the names.
class Consultant {
 public:
  virtual ~Consultant() = default;
  virtual Answer answer(const Question& question) = 0;
};

}  // namespace addrtop::top
