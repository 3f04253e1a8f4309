#include "binary/debuginfod.h"

#include <cstdlib>

#include "binary/build_id.h"
#include "system/late_library.h"

namespace addrtop::debuginfod {
namespace {

rings::UniqueFd fetch(const char* query, std::string_view build_id) {
  if (!is_configured() || build_id.empty() || is_stamp(build_id)) return {};
  // The library is loaded on demand, as libdw does it, since it brings a web client and dozens of
  // other libraries.
  LateLibrary library("libdebuginfod.so.1");
  const auto begin = library.find<void*()>("debuginfod_begin");
  const auto find = library.find<int(void*, const char*, int, char**)>(query);
  const auto end = library.find<void(void*)>("debuginfod_end");
  void* client = library.has_all() ? begin() : nullptr;
  if (client == nullptr) return {};
  const int file = find(client, build_id.data(), static_cast<int>(build_id.size()), nullptr);
  end(client);
  return rings::UniqueFd(file < 0 ? -1 : file);
}

}  // namespace

bool is_configured() {
  const char* servers = ::secure_getenv("DEBUGINFOD_URLS");
  return servers != nullptr && servers[0] != '\0';
}

rings::UniqueFd fetch_binary(std::string_view build_id) {
  return fetch("debuginfod_find_executable", build_id);
}

rings::UniqueFd fetch_debug_file(std::string_view build_id) {
  return fetch("debuginfod_find_debuginfo", build_id);
}

}  // namespace addrtop::debuginfod
