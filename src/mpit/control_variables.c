/* Control variables: one for each setting, and then those of network_variables.h. A handle holds no state. It
 * is made of the indices of the variable and of its group, if it is bound to one. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/library_lock.h"
#include "base/setting_table.h"
#include "engine/group.h"
#include "mpit/network_variables.h"

enum { VARIABLE_COUNT = SETTING_COUNT + NETWORK_VARIABLE_COUNT };

/* What a handle stands for: one of the first two. */
struct variable {
    const struct setting *setting;
    const struct network_variable *network;
    uintptr_t group;
};

static struct variable variable_at(uintptr_t index)
{
    if (index < SETTING_COUNT)
        return (struct variable){.setting = &setting_table[index]};
    return (struct variable){.network = &network_variables[index - SETTING_COUNT]};
}

static struct item_label cvar_label(int index)
{
    struct variable variable = variable_at(index);
    return variable.setting ? (struct item_label){variable.setting->name, variable.setting->description}
                            : variable.network->label;
}

const struct catalogue cvars = {VARIABLE_COUNT, cvar_label};

/* The other settings shape what the library sets up as it starts, and may have to agree between ranks. */
static bool may_change_at_any_time(const struct setting *setting)
{
    return setting->value == &settings.spin_time || setting->value == &settings.buffer_limit;
}

static MPI_Datatype datatype_of(struct variable variable)
{
    if (variable.network || variable.setting->kind == SETTING_TEXT)
        return MPI_CHAR;
    return variable.setting->kind == SETTING_NUMBER ? MPI_COUNT : MPI_INT;
}

static int scope_of(struct variable variable)
{
    if (variable.network)
        return variable.network->write ? MPI_T_SCOPE_LOCAL : MPI_T_SCOPE_READONLY;
    return may_change_at_any_time(variable.setting) ? MPI_T_SCOPE_LOCAL : MPI_T_SCOPE_ALL_EQ;
}

static bool is_bound(struct variable variable)
{
    return variable.network && variable.network->read_for;
}

int cvar_describe(int index, struct tool_labels labels, int *verbosity, MPI_Datatype *datatype,
                  MPI_T_enum *enumeration, int *bind, int *scope)
{
    int error = catalogue_describe(&cvars, index, labels);
    if (error)
        return error;
    struct variable variable = variable_at(index);
    STORE(verbosity, MPI_T_VERBOSITY_USER_BASIC);
    STORE(datatype, datatype_of(variable));
    STORE(enumeration,
          variable.setting && variable.setting->choices ? enumeration_handle(index) : MPI_T_ENUM_NULL);
    STORE(bind, is_bound(variable) ? MPI_T_BIND_MPI_GROUP : MPI_T_BIND_NO_OBJECT);
    STORE(scope, scope_of(variable));
    return MPI_SUCCESS;
}

int cvar_open(int index, const void *object, MPI_T_cvar_handle *handle, int *count)
{
    int error = catalogue_check(&cvars, index);
    if (error)
        return error;
    struct variable variable = variable_at(index);
    if (is_bound(variable)) {
        const struct group *group = object ? group_from_handle(*(const MPI_Group *)object) : NULL;
        if (!group || group->size == 0)
            return MPI_T_ERR_INVALID;
        variable.group = object_index(group);
    }
    *handle = (MPI_T_cvar_handle)(variable.group * VARIABLE_COUNT + index + 1);
    *count = datatype_of(variable) == MPI_CHAR ? SETTING_TEXT_LIMIT : 1;
    return MPI_SUCCESS;
}

/* `buffer` is where the call reads or writes. */
static int find_variable(MPI_T_cvar_handle handle, const void *buffer, struct variable *variable)
{
    int error = tool_check_initialized();
    if (error)
        return error;
    uintptr_t number = (uintptr_t)handle - 1;
    *variable = variable_at(number % VARIABLE_COUNT);
    variable->group = number / VARIABLE_COUNT;
    if (handle == MPI_T_CVAR_HANDLE_NULL || is_bound(*variable) != (variable->group != 0))
        return MPI_T_ERR_INVALID_HANDLE;
    return buffer ? MPI_SUCCESS : MPI_T_ERR_INVALID;
}

int cvar_close(MPI_T_cvar_handle *handle)
{
    struct variable variable;
    int error = find_variable(*handle, handle, &variable);
    if (!error)
        *handle = MPI_T_CVAR_HANDLE_NULL;
    return error;
}

static int read_network_variable(struct variable variable, char *buffer)
{
    const struct group *group = is_bound(variable) ? object_find(OBJECT_GROUP, variable.group) : NULL;
    if (is_bound(variable) && (!group || group->size == 0))
        return MPI_T_ERR_INVALID_HANDLE;
    snprintf(buffer, SETTING_TEXT_LIMIT, "%s",
             group ? variable.network->read_for(group_process(group, 0)) : variable.network->read());
    return MPI_SUCCESS;
}

int cvar_read(MPI_T_cvar_handle handle, void *buffer)
{
    struct variable variable;
    int error = find_variable(handle, buffer, &variable);
    if (error)
        return error;
    const struct setting *setting = variable.setting;
    if (!setting)
        return read_network_variable(variable, buffer);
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
    struct variable variable;
    int error = find_variable(handle, buffer, &variable);
    if (error)
        return error;
    if (!variable.setting)
        return variable.network->write ? variable.network->write(buffer) : MPI_T_ERR_CVAR_SET_NEVER;
    if (library.is_running && !may_change_at_any_time(variable.setting))
        return MPI_T_ERR_CVAR_SET_NOT_NOW;
    return override(variable.setting, buffer);
}
