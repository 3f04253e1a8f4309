#include "views/topic.h"

namespace addrtop {

const Topic annotation_topic{.subject = ReportRequest::Subject::annotation,
                             .append_text = [](std::string&, const Report&) {},
                             .print_rows = [](const Report&, const Format&, Output&) {},
                             .add_json = [](JsonWriter&, const Report&) {}};

}  // namespace addrtop
