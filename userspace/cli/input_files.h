#pragma once

#include "cli/file_run.h"

namespace addrtop::cli {

// A file whose header has been read. One of several is closed until its turn, unless it is a pipe,
// so that a thousand cost neither descriptors nor buffers.
struct ListedFile {
  std::string path;
  std::string name;  // for messages
  RunInfo info;
  std::unique_ptr<FileRun> open;
};

struct InputFiles {
  std::vector<ListedFile> files;  // never empty
  bool are_ranks = false;         // each file has a rank, and they are in the order of those
  Outcome outcome;                // tells of the files that were left out or are missing
};

// The files that `-i` names. A job's folder stands for the files of the latest job in it.
InputFiles list_input_files(std::span<const std::string> paths, const FilterRequest& filter,
                            const BranchRequest& branches);

}  // namespace addrtop::cli
