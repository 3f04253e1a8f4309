#pragma once

#include <string>
#include <string_view>

// The values of labels: short, valid UTF-8, and free of what differs from one run to the next.
namespace addrtop::agent {

// Of a process's name, or any other. What looks like an address becomes *.
std::string name_label(std::string_view name);
// `mapping` is the name of the mapping that holds the object.
std::string object_label(std::string_view object, std::string_view mapping);

// A pod and container, else a systemd unit, else the path. `unified` is the cgroup v2 path, and
// `listing` the text of /proc/PID/cgroup; either may be empty, and with both the result is.
std::string cgroup_label(std::string_view unified, std::string_view listing);

}  // namespace addrtop::agent
