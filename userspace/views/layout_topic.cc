#include "views/topic.h"

namespace addrtop {

const Topic layout_topic{.subject = ReportRequest::Subject::layouts,
                         .append_text = [](std::string&, const Report&) {},
                         .print_rows = [](const Report&, const Format&, Output&) {},
                         .add_json = [](JsonWriter&, const Report&) {}};

}  // namespace addrtop
