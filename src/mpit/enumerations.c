/* Enumerations: the choices of each setting that has some, and the elements of the event. A handle is an
 * index plus one. */
#include <string.h>

#include "base/setting_table.h"
#include "mpit/catalogue.h"

MPI_T_enum enumeration_handle(int index)
{
    return (MPI_T_enum)(uintptr_t)(index + 1);
}

static int find_enumeration(MPI_T_enum handle, struct enumeration *enumeration)
{
    int error = tool_check_initialized();
    if (error)
        return error;
    uintptr_t index = (uintptr_t)handle - 1;
    if (index == SETTING_COUNT)
        *enumeration = event_elements;
    else if (index < SETTING_COUNT && setting_table[index].choices)
        *enumeration = (struct enumeration){setting_table[index].name, setting_table[index].choices};
    else
        return MPI_T_ERR_INVALID_HANDLE;
    return MPI_SUCCESS;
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
    tool_text_copy(name, enumeration.name, strlen(enumeration.name));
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
    tool_text_copy(name, word, length);
    return MPI_SUCCESS;
}
