#include <fcntl.h>

#include "cli/messages.h"
#include "cli/options.h"
#include "system/time_namespace.h"

namespace {

// If one of these is closed, the next file that we open would take its place.
void occupy_standard_descriptors() {
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    if (::fcntl(fd, F_GETFD) < 0) ::open("/dev/null", O_RDWR);
  }
}

}  // namespace

int main(int argc, char** argv) {
  using namespace addrtop;
  occupy_standard_descriptors();
  try {
    cli::label_messages_with_rank();
    adopt_kernel_clock();
    const cli::Invocation invocation = cli::parse_command_line({argv + 1, argv + argc});
    return invocation.run ? invocation.run(invocation.options) : 0;
  } catch (const OutputClosed&) {
    return 0;
  } catch (const std::exception& exception) {
    return cli::say_failure(exception);
  }
}
