/* Categories. Each holds a run of items of one kind, and none ever changes. */
#include <limits.h>

#include "base/setting_table.h"
#include "mpit/catalogue.h"

static const struct category {
    struct item_label label;
    const struct catalogue *members;
    int first;
    int end; /* at most */
} category_table[] = {
    {{"settings", "The DUNLIN_ environment variables."}, &cvars, 0, SETTING_COUNT},
    {{"counters", "Totals of traffic, and the depths of the queues."}, &pvars, 0, INT_MAX},
    {{"events", "What happens to messages."}, &events, 0, INT_MAX},
    {{"network", "How this process reaches others."}, &cvars, SETTING_COUNT, INT_MAX},
};

static struct item_label category_label(int index)
{
    return category_table[index].label;
}

const struct catalogue categories = {LENGTH_OF(category_table), category_label};

static int members_of(int index, const struct catalogue *kind)
{
    const struct category *category = &category_table[index];
    return category->members == kind ? (int)minimum(category->end, kind->count) - category->first : 0;
}

int category_describe(int index, struct tool_labels labels, int *cvar_count, int *pvar_count,
                      int *category_count)
{
    int error = catalogue_describe(&categories, index, labels);
    if (error)
        return error;
    STORE(cvar_count, members_of(index, &cvars));
    STORE(pvar_count, members_of(index, &pvars));
    STORE(category_count, members_of(index, &categories));
    return MPI_SUCCESS;
}

int category_count(int index, const struct catalogue *kind, int *count)
{
    int error = catalogue_check(&categories, index);
    if (!error)
        *count = members_of(index, kind);
    return error;
}

int category_list(int index, const struct catalogue *kind, int room, int *indices)
{
    int error = catalogue_check(&categories, index);
    for (int member = 0; !error && member < minimum(room, members_of(index, kind)); member++)
        indices[member] = category_table[index].first + member;
    return error;
}

int category_get_update_number(int *number)
{
    *number = 0;
    return tool_check_initialized();
}
