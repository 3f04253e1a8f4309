#include "formats/job_folder.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <filesystem>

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

}  // namespace addrtop
