#pragma once

#include "model/integers.h"
#include "rings/io_loop.h"

// Ctrl-C, SIGTERM and SIGHUP. The first asks the run to stop; a later one ends the program at once,
// wherever it is stuck.
namespace addrtop::stop_signals {

// Catches the stop signals for the rest of the program. The doorbell rings for a stop signal, and
// when a child ends.
const rings::Doorbell& catch_them();

bool stop_was_asked();

// Stop signals then go on to this process too; 0 is none.
void forward_to(u32 pid);

// From now on SIGUSR2 ends nothing.
void catch_dump_requests();
// Whether SIGUSR2 came since the last call.
bool take_dump_request();

}  // namespace addrtop::stop_signals
