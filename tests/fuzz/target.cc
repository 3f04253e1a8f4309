#include "fuzz/target.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cwchar>

// Standard error is closed while inputs run, and this goes where the crash's report will.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" void __sanitizer_report_error_summary(const char* summary);

namespace fuzz {

void require(bool holds, std::string_view invariant) {
  if (holds) return;
  __sanitizer_report_error_summary(("BROKEN INVARIANT: " + std::string(invariant)).c_str());
  std::abort();
}

bool is_accepted(const std::function<void()>& action) {
  try {
    action();
    return true;
  } catch (const addrtop::Error& error) {
    require(*error.what() != '\0' && !error.fix().empty(), "an error has a cause and a fix");
  } catch (const std::exception& other) {
    require(false, std::string("bad input gives an Error, and not: ") + other.what());
  }
  return false;
}

// The C library decodes it, in the locale that main.cc has set.
bool is_plain_text(std::string_view text) {
  for (std::mbstate_t state{}; !text.empty();) {
    wchar_t letter = 0;
    const std::size_t length = std::mbrtowc(&letter, text.data(), text.size(), &state);
    const bool is_control = letter < ' ' || (letter >= 0x7f && letter < 0xa0);
    if (length > text.size() || (is_control && letter != '\n')) return false;
    text.remove_prefix(length);
  }
  return true;
}

addrtop::rings::UniqueFd memory_file(std::string_view bytes) {
  addrtop::rings::UniqueFd file(::memfd_create("input", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  require(::pwrite(file.get(), bytes.data(), bytes.size(), 0) == std::ssize(bytes),
          "the input can be stored");
  return file;
}

std::string path_of(const addrtop::rings::UniqueFd& file) {
  return "/proc/self/fd/" + std::to_string(file.get());
}

}  // namespace fuzz
