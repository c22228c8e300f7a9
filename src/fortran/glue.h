/* Argument conversion and error handling for the generated Fortran bindings.
 *
 * This folder is a separate library that calls only the C interface, so a profiling library written for C
 * sees Fortran's calls too. It follows gfortran's conventions: lower-case names with an underscore, the
 * lengths of strings after the other arguments, and 1 for true.
 */
#pragma once

#include "fortran/sentinels.h"

/* GNU ld and gold print the text when they link a reference to the symbol. mpif.h has no other way to warn.
 */
#define LINK_WARNING(symbol, text)                                                                           \
    __asm__(".pushsection .gnu.warning." #symbol "\n.string \"" text "\"\n.popsection")

#ifdef ABI_IS_MPICH
/* MPICH's mpi_f08 has streams, whose handles are the same integers as in C. */
#define PMPIX_Stream_fromint(stream) (stream)
#define PMPIX_Stream_toint(stream) (stream)
#endif

/* No string that Dunlin returns is longer than an info value, though the ABI allows 8 KiB for the library's
 * version. */
enum { GLUE_MEMORY = 1024, OUT_STRING_LIMIT = 2048 };

/* Something to undo when the call ends. */
struct cleanup {
    struct cleanup *next;
    void (*end)(struct cleanup *cleanup); /* also disposes of the struct; NULL to just free it */
};

/* The object whose error handler a call uses. */
enum owner_kind { OWNER_NONE, OWNER_COMM, OWNER_WIN, OWNER_FILE, OWNER_SESSION };

/* One call's temporaries. After a conversion has failed, the C function is not called. */
struct glue {
    int error;
    enum owner_kind owner_kind;
    int owner;
    const char *function;
    size_t used;
    struct cleanup *cleanups;
    _Alignas(16) char memory[GLUE_MEMORY];
};

static inline void glue_begin(struct glue *glue, const char *function, enum owner_kind owner_kind, int owner)
{
    glue->error = MPI_SUCCESS;
    glue->owner_kind = owner_kind;
    glue->owner = owner;
    glue->function = function;
    glue->used = 0;
    glue->cleanups = NULL;
}

void glue_clean_up(struct cleanup *cleanups);

static inline void glue_end(struct glue *glue, int *error)
{
    if (glue->cleanups)
        glue_clean_up(glue->cleanups);
    if (error)
        *error = glue->error;
}

/* Raises an error on MPI_COMM_SELF, with the reason as its error string, and returns the code. */
int fortran_raise(int error_class, const char *reason);

/* Raises an error on the call's object, unless the call has already failed. */
void glue_fail(struct glue *glue, int error_class, const char *reason);

/* Allocates memory that is freed when the call ends. NULL if it ran out. */
void *glue_take(struct glue *glue, int64_t count, size_t size);

/* Allocates a struct that starts with a struct cleanup, whose `end` runs when the call ends. */
void *glue_defer(struct glue *glue, size_t size, void (*end)(struct cleanup *cleanup));

MPI_Aint *glue_widen(struct glue *glue, const int *values, int count);

/* These convert Fortran strings to C strings, without the padding. A list of arguments ends at a blank one.
 */
char *glue_string(struct glue *glue, const char *text, size_t length, bool keeps_indent);
char **glue_strings(struct glue *glue, const char *texts, size_t length, int count);
char **glue_argv(struct glue *glue, const char *texts, size_t length);
char ***glue_argvs(struct glue *glue, const char *texts, size_t length, int count);

/* The buffer for an output string. If the C function does not write it, the Fortran string is left unchanged.
 */
struct out_string {
    char text[OUT_STRING_LIMIT];
};

void out_string_prepare(struct out_string *string);
void out_string_copy_back(const struct out_string *string, char *text, size_t length);

/* Arguments that are significant only at the root may be undefined elsewhere, and must not be converted
 * there. */
bool fortran_is_root(int comm, int root);

/* The lengths of a collective's arrays. */
int fortran_count_targets(int comm);
int fortran_count_neighbors(int comm, bool are_destinations);

static inline void *fortran_address(void *address)
{
    if (IS_SENTINEL(address, IN_PLACE))
        return MPI_IN_PLACE;
    if (IS_SENTINEL(address, BUFFER_AUTOMATIC))
        return MPI_BUFFER_AUTOMATIC;
    return IS_SENTINEL(address, BOTTOM) ? MPI_BOTTOM : address;
}

static inline MPI_Status *fortran_status(void *status)
{
    return IS_SENTINEL(status, STATUS_IGNORE) || IS_SENTINEL(status, STATUSES_IGNORE) ? MPI_STATUS_IGNORE
                                                                                      : status;
}

static inline int *fortran_weights(void *weights)
{
    if (IS_SENTINEL(weights, UNWEIGHTED))
        return MPI_UNWEIGHTED;
    return IS_SENTINEL(weights, WEIGHTS_EMPTY) ? MPI_WEIGHTS_EMPTY : weights;
}

static inline int *fortran_error_codes(int *codes)
{
    return IS_SENTINEL(codes, ERRCODES_IGNORE) ? MPI_ERRCODES_IGNORE : codes;
}

/* In MPICH a predefined keyval is one greater in Fortran than in C, where it is odd. */
static inline int fortran_keyval(int keyval)
{
#ifdef ABI_IS_MPICH
    if (keyval > MPI_TAG_UB && keyval % 2 == 0)
        return keyval - 1;
#endif
    return keyval;
}

static inline void count_from_one(int *indices, int count)
{
    for (int position = 0; position < count; position++)
        if (indices[position] != MPI_UNDEFINED)
            indices[position]++;
}
