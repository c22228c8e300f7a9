/* Nothing here hears of a free. An object is leaked if it is live at the end, and is the one that was noted.
 */
#include "inspect/check/leaks.h"

#include <stdlib.h>

#include "base/library_lock.h"
#include "engine/request.h"
#include "inspect/allocation.h"
#include "inspect/call_sites.h"
#include "inspect/check/findings.h"

struct birth {
    const struct site *site;
    uintptr_t mark;
};

static struct checked_memory births[OBJECT_KINDS];

/* Tells an object from a later one of the library's own that has its index. */
static uintptr_t mark_of(const void *object)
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

void leaks_note(const void *object)
{
    if (!object || needs_no_free(object))
        return;
    void **birth = checked_memory_at(&births[object_kind(object)], object_index(object));
    if (!*birth)
        *birth = require_memory(malloc(sizeof(struct birth)));
    *(struct birth *)*birth = (struct birth){site_of_call(), mark_of(object)};
}

void leaks_forget(const void *request)
{
    struct birth *birth = *checked_memory_at(&births[OBJECT_REQUEST], object_index(request));
    if (birth)
        birth->site = NULL;
}

static void report(const void *object, const struct site *site)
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
        for (size_t index = 0; index < births[kind].capacity; index++) {
            struct birth *birth = births[kind].items[index];
            const void *object = birth && birth->site ? object_find(kind, index) : NULL;
            if (object && mark_of(object) == birth->mark)
                report(object, birth->site);
            free(birth);
        }
        free(births[kind].items);
        births[kind] = (struct checked_memory){0};
    }
}
