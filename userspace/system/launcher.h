#pragma once

#include "model/run.h"

namespace addrtop {

// This process's place in a job, as mpirun, mpiexec or srun has put it in the environment. Throws
// if that gives an impossible rank.
JobPlace own_job_place();

}  // namespace addrtop
