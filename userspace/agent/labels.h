#pragma once

#include <string>
#include <string_view>

// The values of labels: short, valid UTF-8, and free of what differs from one run to the next.
namespace addrtop::agent {

// The label for a symbol, or any other name. What looks like an address becomes *.
std::string name_label(std::string_view name);
// The label for a process's name. Long numbers become * too.
std::string process_label(std::string_view name);
// The label for an object. `mapping` is the name of the mapping that holds it. In the name of a
// file or of a mapping, what looks random becomes *.
std::string object_label(std::string_view object, std::string_view mapping);

// A cgroup's label: a pod and container, else a systemd unit, else the path. `unified` is the v2
// path, and `listing` the text of /proc/PID/cgroup. The label is empty only if both are.
std::string cgroup_label(std::string_view unified, std::string_view listing);

}  // namespace addrtop::agent
