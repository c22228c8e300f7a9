/* MPI_T: the settings as control variables, the engine's counters as performance variables, and events.
 *
 * All of it works before MPI_Init and after MPI_Finalize. Functions return MPI_T's own codes, which carry no
 * explanation. Any pointer for a result of a "describe" function may be NULL.
 */
#pragma once

#include "api/handles.h"

/* An output string and its length, by MPI_T's convention. */
struct tool_text {
    char *buffer;
    int *length;
};

struct tool_labels {
    struct tool_text name;
    struct tool_text description;
};

#define TOOL_TEXT(buffer, length) ((struct tool_text){(buffer), (length)})
#define TOOL_LABELS(name, name_length, description, description_length)                                      \
    ((struct tool_labels){{(name), (name_length)}, {(description), (description_length)}})

/* The MPI_T code for an error of the bindings' checks or of another module. */
int error_for_tools(int error);

int tool_init(int required, int *provided);
int tool_finalize(void);

/* The items of one kind, which never change. */
extern INTERNAL const struct catalogue cvars, pvars, events, sources, categories;

int catalogue_count(const struct catalogue *catalogue, int *count);
int catalogue_find(const struct catalogue *catalogue, const char *name, int *index);

int enumeration_describe(MPI_T_enum handle, int *count, struct tool_text name);
int enumeration_get_item(MPI_T_enum handle, int index, int *value, struct tool_text name);

/* Control variables. */
int cvar_describe(int index, struct tool_labels labels, int *verbosity, MPI_Datatype *datatype,
                  MPI_T_enum *enumeration, int *bind, int *scope);
int cvar_open(int index, const void *object, MPI_T_cvar_handle *handle, int *count);
int cvar_close(MPI_T_cvar_handle *handle);
int cvar_read(MPI_T_cvar_handle handle, void *buffer);
int cvar_write(MPI_T_cvar_handle handle, const void *buffer);

/* Performance variables. */
enum pvar_change { PVAR_START, PVAR_STOP, PVAR_RESET };

int pvar_find(const char *name, int pvar_class, int *index);
int pvar_describe(int index, struct tool_labels labels, int *verbosity, int *pvar_class,
                  MPI_Datatype *datatype, MPI_T_enum *enumeration, int *bind, int *is_read_only,
                  int *is_continuous, int *is_atomic);
int pvar_session_create(MPI_T_pvar_session *session);
int pvar_session_free(MPI_T_pvar_session *session);
int pvar_open(MPI_T_pvar_session session, int index, const void *object, MPI_T_pvar_handle *handle,
              int *count);
int pvar_close(MPI_T_pvar_session session, MPI_T_pvar_handle *handle);
int pvar_change(MPI_T_pvar_session session, MPI_T_pvar_handle handle, enum pvar_change change);
int pvar_read(MPI_T_pvar_session session, MPI_T_pvar_handle handle, void *buffer);
int pvar_read_and_reset(MPI_T_pvar_session session, MPI_T_pvar_handle handle, void *buffer);
int pvar_write(MPI_T_pvar_session session, MPI_T_pvar_handle handle, const void *buffer);

/* Events. */
int source_describe(int index, struct tool_labels labels, MPI_T_source_order *ordering,
                    MPI_Count *ticks_per_second, MPI_Count *max_ticks, struct info **info);
int source_get_timestamp(int index, MPI_Count *timestamp);
int event_describe(int index, struct tool_labels labels, int *verbosity, MPI_Datatype *datatypes,
                   MPI_Aint *displacements, int *count, MPI_T_enum *enumeration, struct info **info,
                   int *bind);

int registration_create(int index, const void *object, MPI_T_event_registration *registration);
int registration_free(MPI_T_event_registration registration, void *data,
                      MPI_T_event_free_cb_function *callback);
int registration_set_callback(MPI_T_event_registration registration, MPI_T_cb_safety safety, void *data,
                              MPI_T_event_cb_function *callback);
int registration_set_dropped_handler(MPI_T_event_registration registration,
                                     MPI_T_event_dropped_cb_function *handler);

/* No hint has an effect, so `*used` is empty. `used` is NULL for a call that sets hints. */
int registration_hints(MPI_T_event_registration registration, MPI_T_cb_safety safety, struct info **used);

int instance_read(MPI_T_event_instance instance, int element, void *buffer);
int instance_copy(MPI_T_event_instance instance, void *buffer);
int instance_get_timestamp(MPI_T_event_instance instance, MPI_Count *timestamp);
int instance_get_source(MPI_T_event_instance instance, int *source);

/* Categories. */
int category_describe(int index, struct tool_labels labels, int *cvar_count, int *pvar_count,
                      int *category_count);
int category_count(int index, const struct catalogue *kind, int *count);
int category_list(int index, const struct catalogue *kind, int room, int *indices);
int category_get_update_number(int *number);
