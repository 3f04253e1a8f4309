// Built twice with other names of one length, so that the second takes the first's addresses.
#include "truth.h"

#define TEXT(name) #name
#define NAME(macro) TEXT(macro)

extern "C" {

alignas(4096) volatile char VARIABLE[4][4096];

volatile char* FUNCTION() {
  volatile char* place = &VARIABLE[2][5];
  *place = 1, tell(place, NAME(VARIABLE), NAME(VARIABLE) "[2][5]", NAME(FUNCTION), __LINE__);
  return place;
}
}
