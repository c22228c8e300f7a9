/* Frees are not tracked. An object is leaked if it is live at the end and is still the one recorded. */
#include "inspect/check/leaks.h"

#include <stdlib.h>

#include "base/library_lock.h"
#include "engine/request.h"
#include "inspect/allocation.h"
#include "inspect/call_sites.h"
#include "inspect/check/findings.h"

struct creation {
    const struct call_site *site;
    uintptr_t identity;
};

static struct pointer_table creations[OBJECT_KINDS];

/* Distinguishes an object from an internal one that later reuses its index. */
static uintptr_t identity_of(const void *object)
{
    if (object_kind(object) == OBJECT_COMM)
        return ((const struct comm *)object)->generation;
    if (object_kind(object) != OBJECT_REQUEST)
        return 0;
    const struct request *request = object;
    return request->kind == REQUEST_COMPOUND ? (uintptr_t)request->class : request->kind;
}

static bool needs_no_free(const void *object)
{
    if (object_kind(object) == OBJECT_DATATYPE)
        return ((const struct datatype *)object)->is_predefined;
    return object == request_already_complete || strcmp(caller.function, "MPI_Comm_get_parent") == 0;
}

void leaks_record(const void *object)
{
    if (!object || needs_no_free(object))
        return;
    void **creation = pointer_table_at(&creations[object_kind(object)], object_index(object));
    if (!*creation)
        *creation = require_memory(malloc(sizeof(struct creation)));
    *(struct creation *)*creation = (struct creation){call_site_current(), identity_of(object)};
}

void leaks_forget(const void *request)
{
    struct creation *creation = *pointer_table_at(&creations[OBJECT_REQUEST], object_index(request));
    if (creation)
        creation->site = NULL;
}

static void report(const void *object, const struct call_site *site)
{
    static const char *const nouns[OBJECT_KINDS] = {[OBJECT_COMM] = "communicator",
                                                    [OBJECT_DATATYPE] = "datatype",
                                                    [OBJECT_REQUEST] = "request",
                                                    [OBJECT_WIN] = "window"};
    enum object_kind kind = object_kind(object);
    if (kind == OBJECT_DATATYPE && ((const struct datatype *)object)->is_predefined)
        return;
    bool needs_wait = kind == OBJECT_REQUEST && !request_is_persistent(object);
    finding_add(SEVERITY_WARNING, "", "a %s from %s was never %s", nouns[kind], site->name,
                needs_wait ? "completed" : "freed");
}

void leaks_report(void)
{
    for (int kind = 0; kind < OBJECT_KINDS; kind++) {
        for (size_t index = 0; index < creations[kind].capacity; index++) {
            struct creation *creation = creations[kind].items[index];
            const void *object = creation && creation->site ? object_find(kind, index) : NULL;
            if (object && identity_of(object) == creation->identity)
                report(object, creation->site);
            free(creation);
        }
        free(creations[kind].items);
        creations[kind] = (struct pointer_table){0};
    }
}
