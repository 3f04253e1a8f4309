#pragma once

#include <sys/types.h>

#include <string>

#include "rings/unique_fd.h"

// Finding the place of a file that we write, so that no other user can steer it elsewhere. The
// kernel's fs.protected_symlinks may be off, and looks only at a path's last name.
namespace addrtop {

// A stranger is anyone but us, root, and the user who called sudo.
bool is_stranger(uid_t user);
// Whether a stranger could put a file into this folder.
bool is_open_to_strangers(const rings::UniqueFd& folder);
bool is_in_procfs(const rings::UniqueFd& file);

// A path that leads to the very file that is open, whatever has become of its name.
std::string path_of_descriptor(const rings::UniqueFd& file);

// A name in a folder. The folder is held as an O_PATH descriptor, and so cannot be swapped.
struct FilePlace {
  rings::UniqueFd folder;
  std::string name;
};

// Opens the folder of `path`, and ignores its last name. Throws Error at a suspect link, and
// std::system_error if the folder cannot be reached.
FilePlace find_guarded_place(const std::string& path);

}  // namespace addrtop
