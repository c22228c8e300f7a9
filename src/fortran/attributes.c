/* Attributes and keyvals for Fortran.
 *
 * An attribute that Fortran sets is a pointer to a cell that holds its value. Cells are allocated from
 * dedicated chunks, so an address shows which language set the attribute. Cells are freed only for a keyval
 * that Fortran created, because the callbacks of a C keyval may share one cell among attributes.
 */
#include <pthread.h>
#include <stdlib.h>

#include "fortran/callbacks.h"

enum { CELLS_IN_CHUNK = 4096 };

union cell {
    MPI_Aint value;
    union cell *next_free;
};

struct chunk {
    struct chunk *next;
    int used;
    union cell cells[CELLS_IN_CHUNK];
};

typedef void copy_procedure(int *object, int *keyval, void *state, void *value, void *copy, int *flag,
                            int *error);
typedef void delete_procedure(int *object, int *keyval, void *value, void *state, int *error);

/* A number in the width that a procedure expects. */
union number {
    MPI_Aint wide;
    int narrow;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct chunk *chunks;
static union cell *free_cells;

static union cell *take_cell(void)
{
    union cell *cell = free_cells;
    if (cell) {
        free_cells = cell->next_free;
        return cell;
    }
    if (!chunks || chunks->used == CELLS_IN_CHUNK) {
        struct chunk *chunk = malloc(sizeof *chunk);
        if (!chunk)
            return NULL;
        chunk->next = chunks;
        chunk->used = 0;
        chunks = chunk;
    }
    return &chunks->cells[chunks->used++];
}

static void *make_cell(MPI_Aint value)
{
    pthread_mutex_lock(&lock);
    union cell *cell = take_cell();
    pthread_mutex_unlock(&lock);
    if (cell)
        cell->value = value;
    return cell;
}

static bool is_cell(const void *address)
{
    pthread_mutex_lock(&lock);
    const struct chunk *chunk = chunks;
    while (chunk && (uintptr_t)address - (uintptr_t)chunk->cells >= sizeof chunk->cells)
        chunk = chunk->next;
    pthread_mutex_unlock(&lock);
    return chunk;
}

static void free_cell(union cell *cell)
{
    pthread_mutex_lock(&lock);
    cell->next_free = free_cells;
    free_cells = cell;
    pthread_mutex_unlock(&lock);
}

void *glue_attribute(struct glue *glue, MPI_Aint value)
{
    void *cell = make_cell(value);
    if (!cell)
        glue_fail(glue, MPI_ERR_NO_MEM, "out of memory for an attribute");
    return cell;
}

MPI_Aint fortran_attribute_value(int keyval, void *attribute)
{
    const int of_integers[] = {
        MPI_TAG_UB,        MPI_IO,  MPI_HOST,          MPI_WTIME_IS_GLOBAL,   MPI_APPNUM,   MPI_LASTUSEDCODE,
        MPI_UNIVERSE_SIZE, MPIX_FT, MPI_WIN_DISP_UNIT, MPI_WIN_CREATE_FLAVOR, MPI_WIN_MODEL};
    for (size_t index = 0; index < LENGTH_OF(of_integers); index++)
        if (keyval == of_integers[index])
            return *(int *)attribute;
    return keyval == MPI_WIN_SIZE || is_cell(attribute) ? *(MPI_Aint *)attribute : (MPI_Aint)attribute;
}

static union number number_for(const struct closure *closure, MPI_Aint value)
{
    return closure->is_narrow ? (union number){.narrow = (int)value} : (union number){.wide = value};
}

static int run_copy(int object, int keyval, const struct closure *closure, void *attribute, void **copy,
                    int *flag)
{
    union number state = number_for(closure, closure->state);
    union number value = number_for(closure, fortran_attribute_value(keyval, attribute));
    union number result = {0};
    int error = MPI_SUCCESS;
    *flag = false;
    ((copy_procedure *)closure->functions[ON_COPY])(&object, &keyval, &state, &value, &result, flag, &error);
    if (error || !*flag)
        return error;
    *copy = make_cell(closure->is_narrow ? result.narrow : result.wide);
    return *copy ? MPI_SUCCESS : MPI_ERR_NO_MEM;
}

static int run_delete(int object, int keyval, void *attribute, const struct closure *closure)
{
    union number state = number_for(closure, closure->state);
    union number value = number_for(closure, fortran_attribute_value(keyval, attribute));
    int error = MPI_SUCCESS;
    ((delete_procedure *)closure->functions[ON_DELETE])(&object, &keyval, &value, &state, &error);
    if (!error && is_cell(attribute))
        free_cell(attribute);
    return error;
}

#define KEYVAL_KIND(kind, type, stem)                                                                        \
    static int copy_##kind(type object, int keyval, void *closure, void *attribute, void *copy, int *flag)   \
    {                                                                                                        \
        return run_copy(PMPI_##stem##_toint(object), keyval, closure, attribute, copy, flag);                \
    }                                                                                                        \
    static int delete_##kind(type object, int keyval, void *attribute, void *closure)                        \
    {                                                                                                        \
        return run_delete(PMPI_##stem##_toint(object), keyval, attribute, closure);                          \
    }                                                                                                        \
    int fortran_##kind##_create_keyval(any_function *on_copy, any_function *on_delete, int *keyval,          \
                                       MPI_Aint state)                                                       \
    {                                                                                                        \
        struct closure *closure =                                                                            \
            closure_intern((struct closure){.functions = {on_copy, on_delete}, .state = state});             \
        return closure ? MPI_##stem##_create_keyval(copy_##kind, delete_##kind, keyval, closure)             \
                       : MPI_ERR_NO_MEM;                                                                     \
    }

KEYVAL_KIND(comm, MPI_Comm, Comm)
KEYVAL_KIND(type, MPI_Datatype, Type)
KEYVAL_KIND(win, MPI_Win, Win)

int fortran_keyval_create(any_function *on_copy, any_function *on_delete, int *keyval, MPI_Aint state)
{
    struct closure *closure = closure_intern(
        (struct closure){.functions = {on_copy, on_delete}, .state = state, .is_narrow = true});
    return closure ? MPI_Keyval_create(copy_comm, delete_comm, keyval, closure) : MPI_ERR_NO_MEM;
}
