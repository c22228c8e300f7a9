#include "transport/fabric/library.h"

#include <dlfcn.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "os/memory_limits.h"

const void *fabric_module_load(const struct fabric_library *library, const char *folder, const char **failure)
{
    static char text[PATH_MAX + 128];
    char symbol[32];
    *failure = text;
    snprintf(symbol, sizeof symbol, "dunlin_%s_module", library->name);
    snprintf(text, sizeof text, "%s/libdunlin-%s.so", folder, library->name);
    if (access(text, F_OK) != 0) {
        snprintf(text, sizeof text, "this Dunlin was built without %s's headers", library->title);
        return NULL;
    }
    void *object = dlopen(text, RTLD_LAZY | RTLD_LOCAL);
    const void *module = object ? dlsym(object, symbol) : NULL;
    if (!module)
        snprintf(text, sizeof text, "%s cannot be loaded: %s", library->title, dlerror());
    return module;
}

static const char *start_without_signals(const struct fabric_library *library, const char *folder,
                                         const struct fabric_user *user, struct fabric_port *port)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    const char *failure = library->start(folder, user, port);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return failure;
}

/* -1 if it is not to be tried. No fabric is encrypted. */
static int priority_of(const struct fabric_library *library)
{
    if (settings.encrypt == ENCRYPT_ON)
        return -1;
    if (settings.transports)
        return settings_named_transports() & library->transport ? (int)library->fit() : -1;
    enum fabric_fit fit = library->fit();
    return fit == FIT_NONE ? -1 : (int)fit;
}

/* Where TCP is allowed too, it simply takes the fabric's place. */
static bool is_needed_despite_encryption(const struct fabric_library *library)
{
    return settings.encrypt == ENCRYPT_ON && settings_named_transports() & library->transport &&
           !settings_allow_transport("tcp");
}

void fabric_choose(const struct fabric_library *const libraries[FABRIC_LIBRARY_LIMIT], const char *folder,
                   struct fabric_user *user, struct fabric_port *port, struct fabric_choice *choice)
{
    int priorities[FABRIC_LIBRARY_LIMIT];
    for (int index = 0; index < FABRIC_LIBRARY_LIMIT; index++)
        priorities[index] = priority_of(libraries[index]);
    *choice = (struct fabric_choice){0};
    for (int index = 0; index < FABRIC_LIBRARY_LIMIT; index++)
        if (is_needed_despite_encryption(libraries[index]))
            snprintf(choice->failures[index], sizeof choice->failures[index],
                     "DUNLIN_ENCRYPT is on, and only TCP is encrypted; allow tcp, or unset one of the two");
    user->is_named = settings.transports;
    for (int priority = FIT_REQUIRED; priority >= FIT_NONE; priority--) {
        for (int index = 0; index < FABRIC_LIBRARY_LIMIT && !choice->library; index++) {
            if (priorities[index] != priority)
                continue;
            memory_raise_lock_limit();
            const char *failure = start_without_signals(libraries[index], folder, user, port);
            if (failure)
                snprintf(choice->failures[index], sizeof choice->failures[index], "%s", failure);
            else
                choice->library = libraries[index];
        }
    }
}
