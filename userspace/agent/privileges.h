#pragma once

#include <sys/types.h>

#include <string>

namespace addrtop::agent {

struct Account {
  std::string name;
  uid_t uid;
  gid_t gid;
};

// Finds a user by name or number. Throws for root and for an unknown name.
Account find_account(const std::string& name);

// Becomes `account` for good, with only the capabilities that sampling and naming still need, and
// returns their names. Throws unless every thread ends up so; call it before any other starts.
std::string drop_privileges(const Account& account, bool uses_bpf);

}  // namespace addrtop::agent
