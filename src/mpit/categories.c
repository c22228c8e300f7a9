/* Categories. Each holds all the items of one kind, and none ever changes. */
#include "mpit/catalogue.h"

static const struct category {
    struct item_label label;
    const struct catalogue *members;
} category_table[] = {
    {{"settings", "The DUNLIN_ environment variables."}, &cvars},
    {{"counters", "Totals of traffic, and the depths of the queues."}, &pvars},
    {{"events", "What happens to messages."}, &events},
};

static struct item_label category_label(int index)
{
    return category_table[index].label;
}

const struct catalogue categories = {LENGTH_OF(category_table), category_label};

static int members_of(int index, const struct catalogue *kind)
{
    return category_table[index].members == kind ? kind->count : 0;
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
        indices[member] = member;
    return error;
}

int category_get_update_number(int *number)
{
    *number = 0;
    return tool_check_initialized();
}
