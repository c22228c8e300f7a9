/* A hungry function, which nests, is called from small threads at once, and from a large one.
 *
 * sources: src/os/large_stack.c
 */
#include "os/large_stack.h"

#include <pthread.h>

#undef LENGTH_OF
#include "check.h"

enum { HUNGER = 512 * 1024, SMALL_STACK = 128 * 1024, THREADS = 3, CALLS = 200, LEVELS = 3 };

static int fill_stack(void *argument)
{
    int level = *(int *)argument;
    volatile char frame[HUNGER];
    for (int offset = 0; offset < HUNGER; offset += 4096)
        frame[offset] = (char)level;
    int sum = level > 1 ? large_stack_call(fill_stack, &(int){level - 1}) : 0;
    return sum + frame[0];
}

static void *call_often(void *unused)
{
    CHECK(!large_stack_is_current());
    for (int call = 0; call < CALLS; call++)
        CHECK_EQUAL(large_stack_call(fill_stack, &(int){LEVELS}), LEVELS * (LEVELS + 1) / 2);
    return unused;
}

static int is_near(void *frame)
{
    return (uintptr_t)frame - (uintptr_t)__builtin_frame_address(0) < 4096;
}

int main(void)
{
    pthread_attr_t attributes;
    pthread_t threads[THREADS];
    CHECK(pthread_attr_init(&attributes) == 0 && pthread_attr_setstacksize(&attributes, SMALL_STACK) == 0);
    for (int index = 0; index < THREADS; index++)
        CHECK(pthread_create(&threads[index], &attributes, call_often, NULL) == 0);
    for (int index = 0; index < THREADS; index++)
        CHECK(pthread_join(threads[index], NULL) == 0);
    CHECK(!large_stack_is_current());
    CHECK(large_stack_call(is_near, __builtin_frame_address(0)));
    CHECK(large_stack_is_current());
    CHECK(pthread_create(&threads[0], &attributes, call_often, NULL) == 0);
    CHECK(pthread_join(threads[0], NULL) == 0);
    return 0;
}
