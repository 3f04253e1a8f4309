/* All of libaddrtop's C interface. */
#ifndef ADDRTOP_ADDRTOP_H
#define ADDRTOP_ADDRTOP_H

#include <addrtop/base.h>
#include <addrtop/counting.h>
#include <addrtop/host.h>

#endif
