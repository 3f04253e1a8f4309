#include "views/topic.h"

namespace addrtop {

const Topic numa_topic{.subject = ReportRequest::Subject::numa,
                       .append_text = [](std::string&, const Report&) {},
                       .print_rows = [](const Report&, const Format&, Output&) {},
                       .add_json = [](JsonWriter&, const Report&) {}};

}  // namespace addrtop
