#pragma once

#include "types/paths.h"
#include "types/value.h"

// Where typed pointers lead, and what two accounts of one pointer add up to.
namespace addrtop::types {

// The members that an access through a pointer may reach. None if it lies outside the type.
std::vector<Path> paths_of(const Value& pointer, Access access);

// Whether an indexed address lies so far into its variable that it may be meant for a later one, as
// that of `table[c - '0']` is.
bool may_index_later_variable(const Value& variable);

// The value that is `first` on one way to an instruction, and `second` on another.
Value joined(const Value& first, const Value& second);

// What data flow has found, together with what DWARF claims of a variable in the same place.
Value refined(const Value& found, const Value& claim);
// Whether a variable of the type of `claim` that is made from `found` takes the memory for
// something else, and not for a part of it or for what lies around it.
bool is_recast(const Value& found, const Value& claim);
// Whether `address` is known to lead to something else than a `record`, or its first base.
bool is_foreign_to(const Value& address, const Type& record);
// Whether an access through `address` may be to the `size` bytes to which `start` leads.
bool may_reach(const Value& address, const Value& start, u64 size);
// Two claims for one place, of which `outer` is from the outer scope.
Value combined(const Value& outer, const Value& inner);

}  // namespace addrtop::types
