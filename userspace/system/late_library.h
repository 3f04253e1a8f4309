#pragma once

#include <dlfcn.h>

#include <string>

namespace addrtop {

// A shared library that is loaded when it is first needed, and stays. Linked, it would slow the
// start of every subcommand, and have to be installed for all of them.
class LateLibrary {
 public:
  explicit LateLibrary(const std::string& file) : handle_(::dlopen(file.c_str(), RTLD_NOW)) {}

  template <typename Function>
  Function* find(const char* name) {
    void* symbol = handle_ != nullptr ? ::dlsym(handle_, name) : nullptr;
    has_all_ = has_all_ && symbol != nullptr;
    return reinterpret_cast<Function*>(symbol);
  }

  // Whether it had every function that was asked for.
  [[nodiscard]] bool has_all() const { return has_all_; }

 private:
  void* handle_;
  bool has_all_ = true;
};

// Declares a member with the name of a function of the LateLibrary member `library`.
// NOLINTNEXTLINE(bugprone-macro-parentheses): a declaration cannot stand in them
#define ADDRTOP_LATE_FUNCTION(name) decltype(::name)* name = library.find<decltype(::name)>(#name)

}  // namespace addrtop
