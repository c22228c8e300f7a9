/* Runs the main function of the program that it is preloaded into on a thread with a stack of 32 KiB. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

/* The guard is so long that no frame can reach past it. */
enum { STACK_BYTES = 32 * 1024, GUARD_BYTES = 1024 * 1024 };

typedef int main_function(int count, char **words, char **environment);
typedef int start_function(main_function *entry, int count, char **words, void *init, void *fini,
                           void *loader_fini, void *stack_end);

static struct {
    main_function *entry;
    int count;
    char **words;
    char **environment;
    int status;
} program;

static void *call_main(void *unused)
{
    program.status = program.entry(program.count, program.words, program.environment);
    return unused;
}

static int main_on_small_stack(int count, char **words, char **environment)
{
    program.count = count;
    program.words = words;
    program.environment = environment;
    pthread_attr_t attributes;
    pthread_t thread;
    if (pthread_attr_init(&attributes) || pthread_attr_setstacksize(&attributes, STACK_BYTES) ||
        pthread_attr_setguardsize(&attributes, GUARD_BYTES) ||
        pthread_create(&thread, &attributes, call_main, NULL) || pthread_join(thread, NULL)) {
        fputs("cannot run a thread with a small stack\n", stderr);
        return EXIT_FAILURE;
    }
    return program.status;
}

/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
__attribute__((visibility("default"))) int __libc_start_main(main_function *entry, int count, char **words,
                                                             void *init, void *fini, void *loader_fini,
                                                             void *stack_end)
{
    start_function *start;
    *(void **)&start = dlsym(RTLD_NEXT, "__libc_start_main");
    program.entry = entry;
    return start(main_on_small_stack, count, words, init, fini, loader_fini, stack_end);
}
