#pragma once

#include "model/address_space.h"
#include "model/name_pool.h"

namespace addrtop {

// Does what map_over() does, and sees through a program that copies its code onto anonymous memory
// at the same address, as for huge pages. Executable memory that fills a hole in a file's image
// counts as that part of the file. `replaced` remembers a process's code from one call to the next.
void map_over_code(AddressSpace& space, const Mapping& added, std::optional<Mapping>& replaced,
                   const NamePool& names);

}  // namespace addrtop
