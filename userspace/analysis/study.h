#pragma once

#include <memory>

#include "analysis/report.h"
#include "model/sink.h"

namespace addrtop {

// An analysis that adds one part to a report. It gets samples in time order, with the process table
// kept at the time of each batch.
class Study : public Sink {
 public:
  // Begins a file; `run` numbers the distinct files, and `input` names this one.
  virtual void begin(const RunInfo& info, u32 run, std::string_view input) = 0;
  // The ranking is in the report already. Throws a usage error if the study is the report's subject
  // and the samples cannot answer.
  virtual void add_to(Report& report) const = 0;
};

struct StudyContext {
  const ReportRequest& request;
  const RunInfo& info;  // describes all the files together
  const ProcessTable& processes;
};

// Each of these gives null where the request has no use for the study.
std::unique_ptr<Study> study_sharing(const StudyContext& context);
std::unique_ptr<Study> study_layouts(const StudyContext& context);
std::unique_ptr<Study> study_annotation(const StudyContext& context);
std::unique_ptr<Study> study_working_set(const StudyContext& context);
std::unique_ptr<Study> study_numa(const StudyContext& context);

// A study may use the parts that the earlier ones have added.
inline constexpr std::array study_makers{study_sharing, study_layouts, study_annotation,
                                         study_working_set, study_numa};

}  // namespace addrtop
