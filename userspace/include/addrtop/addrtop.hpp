// All of libaddrtop's C++ interface.
#ifndef ADDRTOP_ADDRTOP_HPP
#define ADDRTOP_ADDRTOP_HPP

#include <addrtop/base.hpp>
#include <addrtop/counting.hpp>
#include <addrtop/host.hpp>
#include <addrtop/marks.hpp>
#include <addrtop/result.hpp>
#include <addrtop/sampling.hpp>

#endif
