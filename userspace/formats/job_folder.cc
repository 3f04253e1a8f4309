#include "formats/job_folder.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "model/error.h"

namespace addrtop {
namespace {

constexpr std::string_view rank_file_prefix = "rank-";

}  // namespace

std::string rank_file_name(u64 rank, std::string_view extension) {
  return fmt::format("{}{}.{}", rank_file_prefix, rank, extension);
}

std::vector<RankFile> rank_files_in(const std::string& folder, std::string_view extension) {
  std::vector<RankFile> files;
  std::error_code error;
  for (std::filesystem::directory_iterator each(folder, error), end; !error && each != end;
       each.increment(error)) {
    std::string name = each->path().filename();
    if (!name.starts_with(rank_file_prefix)) continue;
    u64 rank = 0;
    std::from_chars(name.data() + rank_file_prefix.size(), name.data() + name.size(), rank);
    if (name == rank_file_name(rank, extension)) files.push_back({rank, std::move(name)});
  }
  std::ranges::sort(files, {}, &RankFile::rank);
  return files;
}

std::vector<std::string> recordings_of_job(const std::string& path) {
  constexpr std::string_view old = ".old";
  std::error_code missing;
  const bool is_earlier = path.ends_with(old) && !std::filesystem::is_directory(path, missing);
  const std::filesystem::path folder = path.substr(0, path.size() - (is_earlier ? old.size() : 0));
  std::vector<std::string> paths;
  for (const RankFile& file : rank_files_in(folder, is_earlier ? "data.old" : "data"))
    paths.push_back(folder / file.name);
  if (is_earlier && !paths.empty() && std::filesystem::exists(path, missing)) {
    throw failure(
        fmt::format("{} is a file from before the jobs in {}, and also names the earlier of those",
                    path, folder.native()),
        "give that file another name");
  }
  return paths;
}

}  // namespace addrtop
