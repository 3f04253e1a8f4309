#include "views/topic.h"

namespace addrtop {

const Topic working_set_topic{.subject = ReportRequest::Subject::working_set,
                              .append_text = [](std::string&, const Report&) {},
                              .print_rows = [](const Report&, const Format&, Output&) {},
                              .add_json = [](JsonWriter&, const Report&) {}};

}  // namespace addrtop
