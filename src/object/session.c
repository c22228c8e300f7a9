#include "object/session.h"

#include <strings.h>

const char *const process_set_names[PROCESS_SETS] = {[SET_WORLD] = "mpi://WORLD", [SET_SELF] = "mpi://SELF"};

enum process_set session_find_set(const char *name)
{
    enum process_set set = 0;
    while (set < PROCESS_SETS && strcasecmp(name, process_set_names[set]) != 0)
        set++;
    return set;
}
