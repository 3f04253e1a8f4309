#pragma once

#include "views/advice.h"
#include "views/format.h"
#include "views/json_writer.h"

namespace addrtop {

// How one study's part of a report is shown. Only `add_json` and `advise` are called for a report
// that is about something else, and they do nothing where the report lacks the part.
struct Topic {
  ReportRequest::Subject subject;
  void (*append_text)(std::string& out, const Report& report);
  void (*print_rows)(const Report& report, const Format& format, Output& output);
  // Adds the topic's members to the report's open object.
  void (*add_json)(JsonWriter& json, const Report& report);
  void (*advise)(const Report& report, std::vector<Advice>& advice) = nullptr;
  // Adds a few lines below the ranking.
  void (*append_summary)(std::string& out, const Report& report) = nullptr;
};

// Each topic is defined in a file named after it.
extern const Topic sharing_topic;
extern const Topic layout_topic;
extern const Topic annotation_topic;
extern const Topic working_set_topic;
extern const Topic numa_topic;

inline constexpr std::array topics{&sharing_topic, &layout_topic, &annotation_topic,
                                   &working_set_topic, &numa_topic};

// Null for the ranking and for branches.
inline const Topic* topic_of(ReportRequest::Subject subject) {
  const auto* found = std::ranges::find(topics, subject, &Topic::subject);
  return found != topics.end() ? *found : nullptr;
}

}  // namespace addrtop
