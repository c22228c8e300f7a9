/* Control variables: one for each setting. A handle holds no state, so it is the setting's index. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/library_lock.h"
#include "base/setting_table.h"
#include "mpit/catalogue.h"

static struct item_label cvar_label(int index)
{
    return (struct item_label){setting_table[index].name, setting_table[index].description};
}

const struct catalogue cvars = {SETTING_COUNT, cvar_label};

/* The other settings shape what the library sets up as it starts, and may have to agree between ranks. */
static bool may_change_at_any_time(const struct setting *setting)
{
    return setting->value == &settings.spin_time || setting->value == &settings.buffer_limit;
}

static MPI_Datatype datatype_of(const struct setting *setting)
{
    if (setting->kind == SETTING_NUMBER)
        return MPI_COUNT;
    return setting->kind == SETTING_CHOICE ? MPI_INT : MPI_CHAR;
}

int cvar_describe(int index, struct tool_labels labels, int *verbosity, MPI_Datatype *datatype,
                  MPI_T_enum *enumeration, int *bind, int *scope)
{
    int error = catalogue_describe(&cvars, index, labels);
    if (error)
        return error;
    const struct setting *setting = &setting_table[index];
    STORE(verbosity, MPI_T_VERBOSITY_USER_BASIC);
    STORE(datatype, datatype_of(setting));
    STORE(enumeration, setting->choices ? enumeration_handle(index) : MPI_T_ENUM_NULL);
    STORE(bind, MPI_T_BIND_NO_OBJECT);
    STORE(scope, may_change_at_any_time(setting) ? MPI_T_SCOPE_LOCAL : MPI_T_SCOPE_ALL_EQ);
    return MPI_SUCCESS;
}

int cvar_open(int index, const void *object, MPI_T_cvar_handle *handle, int *count)
{
    (void)object;
    int error = catalogue_check(&cvars, index);
    if (error)
        return error;
    *handle = (MPI_T_cvar_handle)(uintptr_t)(index + 1);
    *count = setting_table[index].kind == SETTING_TEXT ? SETTING_TEXT_LIMIT : 1;
    return MPI_SUCCESS;
}

/* `buffer` is where the call reads or writes. */
static int find_setting(MPI_T_cvar_handle handle, const void *buffer, const struct setting **setting)
{
    int error = tool_check_initialized();
    if (error)
        return error;
    uintptr_t index = (uintptr_t)handle - 1;
    if (index >= SETTING_COUNT)
        return MPI_T_ERR_INVALID_HANDLE;
    *setting = &setting_table[index];
    return buffer ? MPI_SUCCESS : MPI_T_ERR_INVALID;
}

int cvar_close(MPI_T_cvar_handle *handle)
{
    const struct setting *setting;
    int error = find_setting(*handle, handle, &setting);
    if (!error)
        *handle = MPI_T_CVAR_HANDLE_NULL;
    return error;
}

int cvar_read(MPI_T_cvar_handle handle, void *buffer)
{
    const struct setting *setting;
    int error = find_setting(handle, buffer, &setting);
    if (error)
        return error;
    if (setting->kind == SETTING_TEXT)
        setting_format(setting, buffer);
    else
        memcpy(buffer, setting->value, setting->kind == SETTING_NUMBER ? sizeof(MPI_Count) : sizeof(int));
    return MPI_SUCCESS;
}

/* Converts the value to text, so that a value passes the same checks as one from the environment. */
static int override(const struct setting *setting, const void *buffer)
{
    if (setting->kind == SETTING_TEXT)
        return setting_override(setting, buffer);
    char text[SETTING_TEXT_LIMIT];
    if (setting->kind == SETTING_NUMBER) {
        snprintf(text, sizeof text, "%" PRId64, *(const MPI_Count *)buffer);
    } else {
        size_t length;
        const char *choice = choice_at(setting->choices, *(const int *)buffer, &length);
        if (!choice)
            return MPI_T_ERR_INVALID;
        snprintf(text, sizeof text, "%.*s", (int)length, choice);
    }
    return setting_override(setting, text);
}

int cvar_write(MPI_T_cvar_handle handle, const void *buffer)
{
    const struct setting *setting;
    int error = find_setting(handle, buffer, &setting);
    if (error)
        return error;
    if (library.is_running && !may_change_at_any_time(setting))
        return MPI_T_ERR_CVAR_SET_NOT_NOW;
    return override(setting, buffer);
}
