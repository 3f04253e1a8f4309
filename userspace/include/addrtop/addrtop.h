/* All of libaddrtop's C interface. */
#ifndef ADDRTOP_ADDRTOP_H
#define ADDRTOP_ADDRTOP_H

#include <addrtop/base.h>
#include <addrtop/counting.h>
#include <addrtop/host.h>
#include <addrtop/marks.h>
#include <addrtop/result.h>
#include <addrtop/sampling.h>

#endif
