#include "capture/allocs/site_names.h"

#include <fmt/format.h>

#include <cctype>

#include "binary/mapped_file.h"
#include "model/text.h"

namespace addrtop::allocs {
namespace {

using Words = std::initializer_list<std::string_view>;

const Words runtime_libraries{"libc.so",     "libc-2.",     "ld-linux",   "ld-musl",
                              "ld-2.",       "libstdc++",   "libc++",     "libgcc_s",
                              "libjemalloc", "libtcmalloc", "libmimalloc"};
const Words runtime_scopes{"std::", "operator new", "alloc::", "core::", "tcmalloc::"};
// Those of a static C library that allocate for their caller, and have no reserved name.
const Words runtime_functions{"strdup",  "strndup",  "wcsdup",       "asprintf", "vasprintf",
                              "getline", "getdelim", "reallocarray", "realpath", "qsort",
                              "qsort_r", "fopen",    "fopen64"};
const Words runtime_folders{"/include/c++/", "/rustc/"};

bool is_reserved(std::string_view name) {
  return name.size() > 1 && name[0] == '_' &&
         (name[1] == '_' || std::isupper(static_cast<unsigned char>(name[1])) != 0) &&
         !name.starts_with("_GLOBAL__") && !name.starts_with("__static_initialization") &&
         !name.starts_with("__cxx_global");
}

}  // namespace

std::optional<std::string_view> SiteNames::name_of(const Sample& start) {
  const Site* outermost = nullptr;
  for (const u64 return_address : unwinder_.unwind(start, true).frames) {
    const Site* site = site_at(start.pid, return_address);
    if (site == nullptr) break;
    outermost = site;
    if (!site->is_skipped) break;
  }
  return outermost != nullptr ? std::optional<std::string_view>(outermost->name) : std::nullopt;
}

const SiteNames::Site* SiteNames::site_at(u32 pid, u64 return_address) {
  const u64 call = return_address - 1;
  const Mapping* code = processes_.mapping_at(pid, call);
  if (code == nullptr) return nullptr;
  if (!code->build_id) return &(passing_site_ = describe(pid, call, *code));
  const auto [entry, is_new] = sites_.try_emplace(
      {call - code->start + code->file_offset, code->name, code->build_id, code->stamp});
  if (is_new) entry->second = describe(pid, call, *code);
  return &entry->second;
}

SiteNames::Site SiteNames::describe(u32 pid, u64 call, const Mapping& code) const {
  const auto text = [this](std::optional<u32> id) {
    return id ? processes_.names().text(*id) : std::string_view();
  };
  const std::string_view library = file_name_of(plain_path(text(code.name)));
  const std::string place = fmt::format("{}+{:#x}", library, call - code.start + code.file_offset);
  Site site{"heap:" + place, starts_with_any(library, runtime_libraries) ||
                                 std::ranges::count(wrappers_, library) != 0};
  // Their debug information is large, and would seldom be of use.
  if (site.is_skipped) return site;
  for (const Frame& frame : processes_.frames(pid, call)) {
    const std::string_view function = frame.lacks_symbol ? "" : text(frame.function);
    const std::string_view file = text(frame.file);
    site.name = fmt::format("heap:{}", function.empty() ? place : function);
    if (!file.empty() && frame.line != 0) {
      site.name += fmt::format(" ({}:{})", file_name_of(file), frame.line);
    } else if (!function.empty()) {
      site.name += fmt::format(" ({})", place);
    }
    site.is_skipped = is_skipped(function, file);
    if (!site.is_skipped) break;
  }
  return site;
}

bool SiteNames::is_skipped(std::string_view name, std::string_view file) const {
  const auto is_this = [&name](const std::string& wrapper) {
    return name == wrapper || name.ends_with("::" + wrapper);
  };
  const auto holds_file = [file](std::string_view folder) {
    return file.find(folder) != std::string_view::npos;
  };
  return starts_with_any(name, runtime_scopes) || is_reserved(name) ||
         std::ranges::count(runtime_functions, name) != 0 ||
         std::ranges::any_of(runtime_folders, holds_file) ||
         std::ranges::any_of(wrappers_, is_this);
}

}  // namespace addrtop::allocs
