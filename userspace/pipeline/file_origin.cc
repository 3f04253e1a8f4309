#include "pipeline/file_origin.h"

#include <sys/mman.h>
#include <sys/utsname.h>

#include "system/system_files.h"
#include "system/time_namespace.h"

namespace addrtop {
namespace {

bool is_this_host(const HostFacts& host) {
  utsname ours{};
  return ::uname(&ours) == 0 && host.name == ours.nodename;
}

}  // namespace

FileOrigin::FileOrigin(const InputFile& input, const RunInfo& info)
    : written_at_(now(CLOCK_REALTIME)),
      is_from_perf_(!info.start_wall_time && info.replay_of.empty()),
      is_from_this_host_(info.replay_of.empty() && is_this_host(info.host)) {
  struct stat status {};
  if (::stat(input.name().c_str(), &status) == 0 && S_ISREG(status.st_mode) && input.size()) {
    path_ = input.name();
    written_at_ = nanoseconds_of(status.st_mtim);
  }
}

bool FileOrigin::can_identify(const ProcessEvent& event) const {
  const bool is_code =
      event.kind == ProcessEvent::Kind::mapping && (event.protection & PROT_EXEC) != 0;
  return is_from_perf_ && is_from_this_host_ && is_code && event.build_id.empty() &&
         event.inode != 0;
}

// A file is the one that was mapped if it has the inode, and has not changed since. A pipe has no
// time of its own, but perf's clock counts from the boot.
void FileOrigin::identify(ProcessEvent& mapping) {
  build_ids_.identify(mapping, mapping.pid, path_ ? written_at_ : boot_wall_time() + mapping.time);
}

}  // namespace addrtop
