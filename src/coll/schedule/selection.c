#include "coll/schedule/selection.h"

#include <string.h>

#include "base/error.h"
#include "base/settings.h"

uint64_t forced_algorithms;

static const char *const names[] = {
#define ALGORITHM(constant, name) name,
#include "coll/schedule/algorithms.def"
#undef ALGORITHM
};

_Static_assert(LENGTH_OF(names) <= 64, "each algorithm needs a bit");

static const char all_names[] =
#define ALGORITHM(constant, name) " " name
#include "coll/schedule/algorithms.def"
#undef ALGORITHM
    ;

static int force(const char *name, size_t length)
{
    for (size_t algorithm = 0; algorithm < LENGTH_OF(names); algorithm++) {
        if (strlen(names[algorithm]) == length && memcmp(names[algorithm], name, length) == 0) {
            forced_algorithms |= UINT64_C(1) << algorithm;
            return MPI_SUCCESS;
        }
    }
    /* The list is longer than an error's explanation may be. */
    error_print("the known algorithms are%s", all_names);
    return fail(MPI_ERR_ARG, "DUNLIN_ALGORITHMS names \"%.*s\", which is not a known algorithm", (int)length,
                name);
}

int algorithms_read_forced(void)
{
    forced_algorithms = 0;
    int error = MPI_SUCCESS;
    for (const char *text = settings.algorithms; text && *text && !error;) {
        size_t length = strcspn(text, ", ");
        if (length > 0)
            error = force(text, length);
        text += maximum((int64_t)length, 1);
    }
    return error;
}
