// Prints a perf.data file with a processor trace, for the commands of the manual.
#include <iostream>

#include "support/trace_file.h"

int main() {
  using namespace test;
  const std::vector<Executed> steps{{Executed::Kind::call, 0x1000, 0x2000},
                                    {Executed::Kind::back, 0x2010, 0x1005}};
  std::cout << TraceFile({TraceFile::Kind::bts}, {}).trace(encode_bts(steps).bytes).file();
}
