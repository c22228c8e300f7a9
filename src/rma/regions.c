#include "rma/regions.h"

#include <inttypes.h>
#include <search.h>
#include <stdlib.h>

#include "base/error.h"

/* twalk passes no argument, and twalk_r needs glibc 2.30. */
static struct {
    region_visitor *visit;
    void *context;
} visitor;

/* Overlapping ranges compare as equal. This is a total order, since the ranges of one set never overlap. */
static int compare(const void *left_pointer, const void *right_pointer)
{
    const struct region *left = left_pointer;
    const struct region *right = right_pointer;
    return (left->first > right->last) - (left->last < right->first);
}

static struct region *find(const struct regions *regions, uintptr_t first, uintptr_t last)
{
    struct region **node = tfind(&(struct region){first, last, NULL}, &regions->root, compare);
    return node ? *node : NULL;
}

const struct region *regions_find(const struct regions *regions, uintptr_t address)
{
    return find(regions, address, address);
}

int regions_add(struct regions *regions, uintptr_t start, int64_t length, void *value)
{
    uintptr_t last;
    if (__builtin_add_overflow(start, length - 1, &last))
        return fail(MPI_ERR_RMA_ATTACH, "the memory would end beyond the last address");
    const struct region *other = find(regions, start, last);
    if (other)
        return fail(MPI_ERR_RMA_ATTACH, "the memory overlaps the %" PRIuPTR " bytes attached at %#" PRIxPTR,
                    other->last - other->first + 1, other->first);
    struct region *region = malloc(sizeof *region);
    if (region) {
        *region = (struct region){start, last, value};
        if (tsearch(region, &regions->root, compare))
            return MPI_SUCCESS;
    }
    free(region);
    return fail_no_memory("the record of a range of memory");
}

bool regions_remove(struct regions *regions, uintptr_t start)
{
    struct region *region = find(regions, start, start);
    if (!region || region->first != start)
        return false;
    tdelete(region, &regions->root, compare);
    free(region);
    return true;
}

bool regions_cover(const struct regions *regions, uintptr_t start, int64_t length)
{
    while (length > 0) {
        const struct region *region = find(regions, start, start);
        if (!region)
            return false;
        length -= (int64_t)(region->last - start + 1);
        start = region->last + 1;
    }
    return true;
}

static void visit_node(const void *node, VISIT order, int depth)
{
    (void)depth;
    if (order == postorder || order == leaf)
        visitor.visit(*(struct region *const *)node, visitor.context);
}

void regions_visit(const struct regions *regions, region_visitor *visit, void *context)
{
    visitor.visit = visit;
    visitor.context = context;
    twalk(regions->root, visit_node);
}

void regions_clear(struct regions *regions)
{
    tdestroy(regions->root, free);
    regions->root = NULL;
}
