#include "binary/debuginfod.h"

#include <dlfcn.h>

#include <cstdlib>

#include "binary/build_id.h"

namespace addrtop::debuginfod {
namespace {

// Loaded on demand, as libdw does it, since it brings a web client and dozens of libraries.
template <typename Function>
Function* client_function(const char* name) {
  static void* const library = ::dlopen("libdebuginfod.so.1", RTLD_LAZY);
  return library != nullptr ? reinterpret_cast<Function*>(::dlsym(library, name)) : nullptr;
}

rings::UniqueFd fetch(const char* query, std::string_view build_id) {
  if (!is_configured() || build_id.empty() || is_stamp(build_id)) return {};
  const auto begin = client_function<void*()>("debuginfod_begin");
  const auto find = client_function<int(void*, const char*, int, char**)>(query);
  const auto end = client_function<void(void*)>("debuginfod_end");
  void* client = begin != nullptr && find != nullptr && end != nullptr ? begin() : nullptr;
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
