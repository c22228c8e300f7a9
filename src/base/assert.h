/* Invariants that a debug build checks: one without NDEBUG, or with -DDUNLIN_ASSERTIONS=ON. */
#pragma once

#include "base/error.h"

#if defined(NDEBUG) && !defined(DUNLIN_ASSERTIONS)
enum { CHECKS_ASSERTIONS = false };
#else
enum { CHECKS_ASSERTIONS = true };
#endif

/* The condition is compiled in every build, and must have no side effect. */
#define ASSERT(condition)                                                                                    \
    (!CHECKS_ASSERTIONS || likely(condition)                                                                 \
         ? (void)0                                                                                           \
         : error_fatal("%s:%d: an invariant of Dunlin's does not hold: %s", __FILE__, __LINE__, #condition))
