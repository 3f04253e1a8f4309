#pragma once

#include <functional>

#include "binary/pager.h"

namespace addrtop {

// The memory and CPU time within which a long-lived service reads binaries of any size.
struct Ration {
  // After this, the tables that were being made from the DWARF must be thrown away.
  struct OutOfRoom : std::exception {};

  Pager pager;
  // Work that can be resumed later pauses while this is false.
  std::function<bool()> has_time;
  // Whether so many more bytes may be allocated.
  std::function<bool(u64)> has_room_for;

  void need_room_for(u64 bytes) const {
    if (!has_room_for(bytes)) throw OutOfRoom();
  }
};

}  // namespace addrtop
