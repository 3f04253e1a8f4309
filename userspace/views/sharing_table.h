#pragma once

#include "analysis/report.h"

namespace addrtop {

// Appends each shared line's finding, then a table of its offsets.
void append_sharing_tables(std::string& out, std::span<const SharingRow> rows);

}  // namespace addrtop
