#include "symbols/named_processes.h"

namespace addrtop {

class NamedProcesses::Symbolizer {};

NamedProcesses::NamedProcesses() = default;
NamedProcesses::~NamedProcesses() = default;

void NamedProcesses::begin(const RunInfo& /*info*/, bool /*is_live*/) { table_.clear(); }

std::vector<std::string> NamedProcesses::take_warnings() { return {}; }

}  // namespace addrtop
