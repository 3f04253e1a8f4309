#pragma once

#include <set>

#include "agent/figures.h"
#include "agent/privileges.h"
#include "rings/unique_fd.h"

namespace addrtop::agent {

// The folder of recordings, held within its caps. Any thread may use it.
class SpoolFolder {
 public:
  struct File {
    std::string name;
    rings::UniqueFd fd;
  };

  // Creates the folder if it is missing, for `owner` if given, and locks it against other agents.
  SpoolFolder(const SpoolSettings& settings, const std::optional<Account>& owner,
              std::size_t sources, SpoolFigures& figures, Notify log);

  // Throws unless the user that we have become can write to the folder.
  void check_access() const;

  [[nodiscard]] const SpoolSettings& settings() const { return settings_; }
  [[nodiscard]] SpoolFigures& figures() const { return figures_; }
  // The size at which a rotating recording ends.
  [[nodiscard]] u64 file_size() const { return file_size_; }

  // Creates a recording's file, and makes room for `size` bytes. Throws std::system_error.
  File create(std::string_view source, bool is_flight, u64 size);
  // Closes a file, and deletes it if it holds nothing.
  void close(const File& file, bool holds_anything);
  // Keeps the folder within its caps. Call it often.
  void maintain();
  // Deletes recordings at once, after the figures' `binary_bytes` has grown.
  void make_room();
  // Opens a folder inside; nothing if it is a link, or another user's.
  [[nodiscard]] rings::UniqueFd open_subfolder(const char* name, bool creates) const;

  // Writing stops at a failure. From time to time may_write() then allows another attempt.
  bool may_write();
  void note_failure(const std::system_error& error);
  void note_success();

 private:
  void prune(u64 wanted);

  SpoolSettings settings_;
  SpoolFigures& figures_;
  Notify log_;
  u64 file_size_;
  rings::UniqueFd folder_;
  std::mutex mutex_;
  std::set<std::string> open_;
  Cadence prunings_{std::min(settings_.age / 4, 5 * ns_per_second)};
  Cadence attempts_{ns_per_second};
};

}  // namespace addrtop::agent
