/* What lets one header compile as BPF C and as C++. */
#pragma once

#include <linux/types.h>

#define AT_INLINE static inline __attribute__((always_inline, unused))

/* Lets the usual way run without a jump. */
#define AT_SELDOM(condition) __builtin_expect((bool)(condition), 0)

/* Multiplying by it spreads a number over the top bits. */
#define AT_GOLDEN_RATIO 0x9e3779b97f4a7c15ULL

#ifdef __cplusplus
#define AT_SETTING const
#else
#define static_assert _Static_assert
#define bool _Bool
#define true 1
#define false 0
/* Volatile, or clang would fold in the zeroes it sees at build time. The real values are folded
 * in at load time. */
#define AT_SETTING const volatile
#endif
