#include "analysis/layout/source_files.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <filesystem>
#include <fstream>

#include "analysis/layout/code_sites.h"
#include "model/text.h"

namespace addrtop {
namespace {

// A binary may name any path as its source, and a report that root makes is often passed on.
bool is_source_file(const std::filesystem::path& path) {
  constexpr std::string_view endings =
      ".c.h.cc.cp.cpp.cxx.c++.hh.hpp.hxx.h++.inc.inl.ipp.tcc.tpp.def.s.y.l.m.mm.cu.rs.go.zig.d."
      "swift"
      ".f.for.f90.f95.f03.f08.adb.ads.pas.pyx.";
  const std::string ending = lower_case(path.extension().native());
  return ending.size() > 1 && endings.find(ending + '.') != std::string_view::npos;
}

std::string list_paths(const std::vector<std::string>& paths) {
  const std::vector<std::string_view> views(paths.begin(), paths.end());
  return list_hottest(views);
}

}  // namespace

SourceFiles::SourceFiles(int binary) {
  if (struct stat status{}; ::fstat(binary, &status) == 0)
    built_ = {status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

std::string_view SourceFiles::line(const std::string& path, u32 number) {
  const auto [known, is_new] = files_.try_emplace(path);
  if (is_new) known->second = read(path);
  return number != 0 && number <= known->second.size() ? known->second[number - 1]
                                                       : std::string_view();
}

std::vector<std::string> SourceFiles::read(const std::string& path) {
  constexpr off_t largest_file = off_t{64} << 20;
  constexpr std::size_t longest_line = 400;
  std::error_code error;
  const std::filesystem::path real = std::filesystem::canonical(path, error);
  struct stat status {};
  std::ifstream file;
  if (!error && is_source_file(real) && ::stat(real.c_str(), &status) == 0 &&
      S_ISREG(status.st_mode) && status.st_size <= largest_file)
    file.open(real);
  const bool is_changed = std::pair(status.st_mtim.tv_sec, status.st_mtim.tv_nsec) > built_;
  if (!file.is_open() || is_changed) {
    (file.is_open() ? changed_ : missing_).push_back(path);
    return {};
  }
  std::vector<std::string> lines;
  for (std::string text; std::getline(file, text);) {
    if (lines.empty() && text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
    std::ranges::replace(text, '\t', ' ');
    lines.emplace_back(trim(text).substr(0, longest_line));
  }
  return lines;
}

std::vector<std::string> SourceFiles::notes() const {
  std::vector<std::string> notes;
  if (!missing_.empty())
    notes.push_back(fmt::format("The source cannot be read at {}.", list_paths(missing_)));
  if (!changed_.empty()) {
    notes.push_back(
        fmt::format("Source that is newer than the binary is not shown, since its lines may have "
                    "moved: {}. If they have not, give it the binary's time with touch -r.",
                    list_paths(changed_)));
  }
  return notes;
}

}  // namespace addrtop
