#include "transport/ofi/process_state.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool process_state_save(struct process_state *state)
{
    size_t count = 0;
    while (environ && environ[count])
        count++;
    state->variables = calloc(count + 1, sizeof(char *));
    state->actions = calloc(NSIG, sizeof *state->actions);
    if (!state->variables || !state->actions) {
        free(state->variables);
        free(state->actions);
        return false;
    }
    for (size_t index = 0; index < count; index++)
        state->variables[index] = environ[index];
    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &state->actions[number]);
    return true;
}

static char *entry_with_name_of(char *const *entries, const char *entry)
{
    size_t length = strcspn(entry, "=") + 1;
    for (; entries && *entries; entries++)
        if (strncmp(*entries, entry, length) == 0)
            return *entries;
    return NULL;
}

static bool remove_variable(const char *entry)
{
    char *name = strndup(entry, strcspn(entry, "="));
    bool is_removed = name && unsetenv(name) == 0;
    free(name);
    return is_removed;
}

static void restore_variables(char *const *before)
{
    for (size_t index = 0; environ && environ[index];)
        if (entry_with_name_of(before, environ[index]) || !remove_variable(environ[index]))
            index++;
    for (char *const *entry = before; *entry; entry++)
        if (entry_with_name_of(environ, *entry) != entry_with_name_of(before, *entry))
            putenv(*entry);
}

void process_state_restore(struct process_state *state)
{
    restore_variables(state->variables);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction now;
        if (sigaction(number, NULL, &now) == 0 && now.sa_handler != state->actions[number].sa_handler)
            sigaction(number, &state->actions[number], NULL);
    }
    free(state->variables);
    free(state->actions);
}
