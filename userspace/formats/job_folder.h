#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/integers.h"

// The folder in which each rank of a job has its file, such as rank-3.data.
namespace addrtop {

struct RankFile {
  u64 rank;
  std::string name;
};

std::string rank_file_name(u64 rank, std::string_view extension);

// In the order of their ranks. There are none if `folder` is not one, or cannot be listed.
std::vector<RankFile> rank_files_in(const std::string& folder, std::string_view extension = "data");

// The recordings of the job that `path` names. FOLDER.old is the one before the latest in FOLDER,
// as FILE.old is the run before FILE. Throws if a file has that name too.
std::vector<std::string> recordings_of_job(const std::string& path);

inline bool is_job_folder(const std::string& path) { return !recordings_of_job(path).empty(); }

}  // namespace addrtop
