#include "comm/memory_kinds.h"

#include <stdio.h>

#include "boot/boot.h"
#include "memory/cuda_driver.h"
#include "memory/cuda_probe.h"
#include "object/info.h"
#include "object/session.h"

#define ASSERTION_KEY "mpi_assert_memory_alloc_kinds"

/* A part of a longer text. */
struct word {
    const char *start;
    size_t length;
};

/* Takes what precedes the next separator off `rest`. False at the end. */
static bool take_word(struct word *rest, char separator, struct word *word)
{
    if (!rest->start)
        return false;
    const char *end = memchr(rest->start, separator, rest->length);
    *word = (struct word){rest->start, end ? (size_t)(end - rest->start) : rest->length};
    *rest = end ? (struct word){end + 1, rest->length - word->length - 1} : (struct word){0};
    return true;
}

static struct word list_of(const char *text)
{
    return (struct word){text, text ? strlen(text) : 0};
}

/* The standard lets the elements of a list have spaces around them. Empty ones are passed over. */
static bool take_element(struct word *list, struct word *element)
{
    while (take_word(list, ',', element)) {
        for (; element->length > 0 && *element->start == ' '; element->length--)
            element->start++;
        while (element->length > 0 && element->start[element->length - 1] == ' ')
            element->length--;
        if (element->length > 0)
            return true;
    }
    return false;
}

static bool is_listed(struct word word, const char *text)
{
    struct word element;
    for (struct word list = list_of(text); take_element(&list, &element);)
        if (element.length == word.length && memcmp(element.start, word.start, word.length) == 0)
            return true;
    return false;
}

/* A kind is a name, and restrictors that each follow a colon. */
static bool is_supported(struct word kind)
{
    struct word name = {0};
    take_word(&kind, ':', &name);
    bool is_cuda = is_listed(name, "cuda");
    const char *restrictors = is_cuda                  ? "device,managed,host"
                              : is_listed(name, "mpi") ? "alloc_mem,win_allocate,win_allocate_shared"
                                                       : "";
    for (struct word restrictor; take_word(&kind, ':', &restrictor);)
        if (!is_listed(restrictor, restrictors))
            return false;
    return is_cuda ? cuda_is_available() : is_listed(name, "mpi,system");
}

int memory_kinds_keep_assertion(struct comm *comm, const struct info *info)
{
    const char *asserted = info_find(info, ASSERTION_KEY);
    if (!asserted)
        return MPI_SUCCESS;
    struct word kind;
    for (struct word list = list_of(asserted); take_element(&list, &kind);)
        if (!is_supported(kind))
            return MPI_SUCCESS;
    int error = comm->hints ? MPI_SUCCESS : info_create(&comm->hints);
    return error ? error : info_set(comm->hints, ASSERTION_KEY, asserted);
}

/* The standard wants each supported request back as it was spelt, and allows more. Libraries such as HDF5 ask
 * for the hints of every communicator, so the driver is loaded only to answer a request for its memory. */
int memory_kinds_of_session(const struct session *session, struct info *info)
{
    char value[MPI_MAX_INFO_VAL];
    size_t used =
        snprintf(value, sizeof value, "mpi,system%s", cuda_is_loaded() && cuda_is_available() ? ",cuda" : "");
    const char *requested =
        session && session->memory_kinds ? session->memory_kinds : boot_info(MEMORY_KINDS_KEY);
    struct word kind;
    for (struct word list = list_of(requested); take_element(&list, &kind);)
        if (!is_listed(kind, value) && is_supported(kind) && used + 1 + kind.length < sizeof value)
            used += snprintf(value + used, sizeof value - used, ",%.*s", (int)kind.length, kind.start);
    return info_set(info, MEMORY_KINDS_KEY, value);
}

int memory_kinds_of_comm(const struct comm *comm, struct info *info)
{
    const char *asserted = info_find(comm->hints, ASSERTION_KEY);
    int error = memory_kinds_of_session(comm->session, info);
    return error || !asserted ? error : info_set(info, ASSERTION_KEY, asserted);
}
