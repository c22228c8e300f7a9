/* A strict stand-in for libcuda.so.1, for testing without a GPU. Where NVIDIA's documentation leaves a
 * choice, it takes the one that is worst for the caller.
 *
 * This header has what each of its functions begins with. One lock guards all state.
 */
#pragma once

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "../cuda_api.h"
#include "base/list.h"
#include "controls.h"

#define EXPORTED __attribute__((visibility("default")))

#define DECLARE_CALL(name, suffix, parameters) EXPORTED cuda_result name parameters __asm__(#name #suffix);
#define DECLARE_CONTROL(type, name, parameters) EXPORTED type name parameters;
/* NOLINTNEXTLINE(readability-redundant-declaration): a function may be in both lists. */
ALL_CUDA_FUNCTIONS(DECLARE_CALL)
STAND_IN_FUNCTIONS(DECLARE_CONTROL)

/* Each includes those before it. */
enum needs { NEEDS_NOTHING, NEEDS_INIT, NEEDS_CONTEXT, NEEDS_NO_CAPTURE };

extern pthread_mutex_t driver_lock;
extern _Thread_local bool is_in_host_function;
extern int64_t counters[STAND_IN_COUNTERS];

/* Holds the lock until the function returns, counts the call, and returns at once if it must fail. */
#define ENTER(needs) ENTER_AS(__func__, needs)
#define ENTER_AS(name, needs)                                                                                \
    static struct function_record *record;                                                                   \
    __attribute__((cleanup(call_end))) cuda_result admission = call_begin(&record, name, needs);             \
    if (admission != CUDA_OK)                                                                                \
    return admission

/* A wait that is made to fail still waits, since one that really fails leaves no work queued. */
#define ENTER_WAIT()                                                                                         \
    static struct function_record *record;                                                                   \
    __attribute__((cleanup(call_end))) cuda_result admission = call_begin(&record, __func__, NEEDS_NOTHING); \
    TRY(check_caller(NEEDS_NO_CAPTURE))

/* Returns the result of a step that has failed. */
#define TRY(step)                                                                                            \
    do {                                                                                                     \
        cuda_result step_result = (step);                                                                    \
        if (step_result != CUDA_OK)                                                                          \
            return step_result;                                                                              \
    } while (0)

#define REQUIRE(condition, error) TRY((condition) ? (cuda_result)CUDA_OK : (cuda_result)(error))

struct function_record;
cuda_result call_begin(struct function_record **record, const char *name, enum needs needs);
cuda_result check_caller(enum needs needs);
void call_end(const cuda_result *admission);

int64_t setting(const char *name, int64_t otherwise);
uint64_t seeded_below(uint64_t limit);

/* For a test's mistakes, and for a host that has too little memory for the stand-in itself. */
_Noreturn void give_up(const char *format, ...) __attribute__((format(printf, 1, 2)));
void *allocate_zeroed(size_t bytes);

#define FOR_EACH(type, item, list)                                                                           \
    for (type *item = (type *)(list).first; item; item = (type *)item->link.next)
