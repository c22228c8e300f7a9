/* The life of MPI_T, and what all kinds of item have in common: names, enumerations and categories. */
#include "tool/catalogue.h"

#include <string.h>

#include "base/setting_table.h"
#include "comm/codes.h"
#include "runtime/locking.h"

static int64_t initializations;

/* By name, since only the standard ABI gives these codes a range of their own. */
int error_for_tools(int error)
{
    static const char prefix[] = "MPI_T_";
    const char *name = code_name(error);
    if (name && strncmp(name, prefix, strlen(prefix)) == 0)
        return error;
    return error == MPI_ERR_NO_MEM ? MPI_T_ERR_MEMORY : MPI_T_ERR_INVALID;
}

int tool_check_initialized(void)
{
    return initializations ? MPI_SUCCESS : MPI_T_ERR_NOT_INITIALIZED;
}

int tool_init(int required, int *provided)
{
    if (required != MPI_THREAD_SINGLE && required != MPI_THREAD_FUNNELED &&
        required != MPI_THREAD_SERIALIZED && required != MPI_THREAD_MULTIPLE)
        return MPI_T_ERR_INVALID;
    /* A tool's thread reads what the program's calls write, so from now on those take the lock too. */
    if (required == MPI_THREAD_MULTIPLE)
        locking_require();
    *provided = required;
    initializations++;
    return MPI_SUCCESS;
}

int tool_finalize(void)
{
    int error = tool_check_initialized();
    if (!error && --initializations == 0) {
        gauge_sessions_free_all();
        registrations_free_all();
    }
    return error;
}

int tool_check_member(const struct list *list, const void *handle, int error)
{
    if (!initializations)
        return MPI_T_ERR_NOT_INITIALIZED;
    for (const struct link *link = list->first; link; link = link->next)
        if (link == handle)
            return MPI_SUCCESS;
    return error;
}

/* The length that comes back is that of the whole text with its null character, even if less was copied. */
static void give_text(struct tool_text out, const char *text, size_t length)
{
    if (out.length && out.buffer && *out.length > 0)
        *(char *)mempcpy(out.buffer, text, minimum((int64_t)length, *out.length - 1)) = '\0';
    STORE(out.length, (int)length + 1);
}

int catalogue_check(const struct catalogue *catalogue, int index)
{
    int error = tool_check_initialized();
    return error || (index >= 0 && index < catalogue->count) ? error : MPI_T_ERR_INVALID_INDEX;
}

int catalogue_count(const struct catalogue *catalogue, int *count)
{
    int error = tool_check_initialized();
    if (!error)
        *count = catalogue->count;
    return error;
}

int catalogue_find(const struct catalogue *catalogue, const char *name, int *index)
{
    if (!initializations)
        return MPI_T_ERR_NOT_INITIALIZED;
    for (int each = 0; each < catalogue->count; each++) {
        if (strcmp(catalogue->label_at(each).name, name) == 0) {
            *index = each;
            return MPI_SUCCESS;
        }
    }
    return MPI_T_ERR_INVALID_NAME;
}

int catalogue_describe(const struct catalogue *catalogue, int index, struct tool_labels labels)
{
    int error = catalogue_check(catalogue, index);
    if (error)
        return error;
    struct label label = catalogue->label_at(index);
    give_text(labels.name, label.name, strlen(label.name));
    give_text(labels.description, label.description, strlen(label.description));
    return MPI_SUCCESS;
}

MPI_T_enum enumeration_handle(int index)
{
    return (MPI_T_enum)(uintptr_t)(index + 1);
}

static int find_enumeration(MPI_T_enum handle, struct enumeration *enumeration)
{
    uintptr_t index = (uintptr_t)handle - 1;
    if (index < SETTING_COUNT && setting_table[index].choices)
        *enumeration = (struct enumeration){setting_table[index].name, setting_table[index].choices};
    else
        *enumeration = index == SETTING_COUNT ? event_elements : (struct enumeration){0};
    int error = tool_check_initialized();
    return error || enumeration->words ? error : MPI_T_ERR_INVALID_HANDLE;
}

int enumeration_describe(MPI_T_enum handle, int *count, struct tool_text name)
{
    struct enumeration enumeration;
    int error = find_enumeration(handle, &enumeration);
    if (error)
        return error;
    int words = 0;
    for (size_t length; choice_at(enumeration.words, words, &length);)
        words++;
    STORE(count, words);
    give_text(name, enumeration.name, strlen(enumeration.name));
    return MPI_SUCCESS;
}

int enumeration_get_item(MPI_T_enum handle, int index, int *value, struct tool_text name)
{
    struct enumeration enumeration;
    int error = find_enumeration(handle, &enumeration);
    if (error)
        return error;
    size_t length;
    const char *word = choice_at(enumeration.words, index, &length);
    if (!word)
        return MPI_T_ERR_INVALID_INDEX;
    STORE(value, index);
    give_text(name, word, length);
    return MPI_SUCCESS;
}

/* Each category holds all the items of one kind. */
static const struct category {
    struct label label;
    const struct catalogue *members;
} category_table[] = {
    {{"settings", "The DUNLIN_ environment variables."}, &controls},
    {{"counters", "Totals of traffic, and the depths of the queues."}, &gauges},
    {{"events", "What happens to messages."}, &events},
};

static struct label category_label(int index)
{
    return category_table[index].label;
}

const struct catalogue categories = {LENGTH_OF(category_table), category_label};

static int members_of(int index, const struct catalogue *kind)
{
    return category_table[index].members == kind ? kind->count : 0;
}

int category_describe(int index, struct tool_labels labels, int *control_count, int *gauge_count,
                      int *category_count)
{
    int error = catalogue_describe(&categories, index, labels);
    if (error)
        return error;
    STORE(control_count, members_of(index, &controls));
    STORE(gauge_count, members_of(index, &gauges));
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
