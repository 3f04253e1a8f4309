#pragma once

#include <string>

#include "analysis/tally.h"
#include "model/grouping.h"

namespace addrtop {

struct ReportRequest {
  // What the report is about. The subject `keys` is the ranking.
  enum class Subject { keys, branches, sharing, layouts, annotation, working_set, numa };

  Subject subject = Subject::keys;
  // A type or function of the topic `named_topic`. A page has that topic beside its subject.
  std::string subject_name{};
  Subject named_topic = Subject::keys;
  Grouping grouping;
  SortBy sort = SortBy::samples;
  std::size_t top = 0;  // 0 is all rows
  bool has_pictures = false;
  bool compares_ranks = false;  // each file is of a rank, and they come in the order of those

  // Empty for the hottest types or functions.
  [[nodiscard]] std::string_view name_for(Subject topic) const {
    return topic == subject || topic == named_topic ? subject_name : std::string_view();
  }
  // Whether the report ends in advice, and so needs a part on each topic beside its ranking.
  [[nodiscard]] bool wants_advice() const {
    return subject == Subject::keys && (has_pictures || grouping.has_details());
  }
};

}  // namespace addrtop
