/* The heat equation on the unit square, on any number of ranks.
 *
 * The edges are held at zero and the plate starts as sin(pi x) sin(pi y), so at time t it is exactly that
 * shape times exp(-2 pi^2 t). Each rank owns a block of the grid, and swaps the block's rim with its four
 * neighbours before each step.
 *
 *     mpicc -O2 heat.c -o heat -lm && mpiexec -n 4 ./heat
 */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { POINTS = 255, STEPS = 4000 }; /* inner points along each side, and steps in time */
enum { ROWS, COLUMNS, AXES };

static const double pi = 3.14159265358979323846;
static const double spacing = 1.0 / (POINTS + 1);
static const double courant = 0.2; /* the time step over the spacing squared; stable up to 0.25 */

/* Cells are numbered from 1 along each axis. Around them lies a halo, one cell deep. */
struct block {
    MPI_Comm grid;
    int first[AXES]; /* the number of points before the block */
    int size[AXES];
    int before[AXES]; /* the neighbours' ranks, or MPI_PROC_NULL at the plate's edge */
    int after[AXES];
    MPI_Datatype slice[AXES]; /* the cells that share a position along the axis: a row, or a column */
};

static int cell(const struct block *block, int row, int column)
{
    return row * (block->size[COLUMNS] + 2) + column;
}

static struct block block_create(int shape[AXES])
{
    struct block block;
    int periodic[AXES] = {0};
    int position[AXES];
    MPI_Cart_create(MPI_COMM_WORLD, AXES, shape, periodic, 1, &block.grid);
    MPI_Cart_get(block.grid, AXES, shape, periodic, position);
    for (int axis = 0; axis < AXES; axis++) {
        block.first[axis] = POINTS * position[axis] / shape[axis];
        block.size[axis] = POINTS * (position[axis] + 1) / shape[axis] - block.first[axis];
        MPI_Cart_shift(block.grid, axis, 1, &block.before[axis], &block.after[axis]);
    }
    MPI_Type_contiguous(block.size[COLUMNS], MPI_DOUBLE, &block.slice[ROWS]);
    MPI_Type_vector(block.size[ROWS], 1, cell(&block, 1, 0), MPI_DOUBLE, &block.slice[COLUMNS]);
    MPI_Type_commit(&block.slice[ROWS]);
    MPI_Type_commit(&block.slice[COLUMNS]);
    return block;
}

static void block_destroy(struct block *block)
{
    MPI_Type_free(&block->slice[ROWS]);
    MPI_Type_free(&block->slice[COLUMNS]);
    MPI_Comm_free(&block->grid);
}

static double exact(const struct block *block, int row, int column, double time)
{
    double y = (block->first[ROWS] + row) * spacing;
    double x = (block->first[COLUMNS] + column) * spacing;
    return sin(pi * x) * sin(pi * y) * exp(-2 * pi * pi * time);
}

static double *field_create(const struct block *block)
{
    double *field = calloc(cell(block, block->size[ROWS] + 2, 0), sizeof *field);
    if (!field) {
        perror("heat");
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    for (int row = 1; row <= block->size[ROWS]; row++)
        for (int column = 1; column <= block->size[COLUMNS]; column++)
            field[cell(block, row, column)] = exact(block, row, column, 0);
    return field;
}

static void exchange_halo(const struct block *block, double *field)
{
    MPI_Request requests[4 * AXES];
    MPI_Request *request = requests;
    for (int axis = 0; axis < AXES; axis++) {
        int stride = axis == ROWS ? cell(block, 1, 0) : 1;
        double *first = &field[cell(block, 1, 1)];
        double *last = &first[(block->size[axis] - 1) * stride];
        MPI_Datatype slice = block->slice[axis];
        MPI_Irecv(first - stride, 1, slice, block->before[axis], axis, block->grid, request++);
        MPI_Irecv(last + stride, 1, slice, block->after[axis], axis, block->grid, request++);
        MPI_Isend(first, 1, slice, block->before[axis], axis, block->grid, request++);
        MPI_Isend(last, 1, slice, block->after[axis], axis, block->grid, request++);
    }
    MPI_Waitall(4 * AXES, requests, MPI_STATUSES_IGNORE);
}

static void advance(const struct block *block, const double *now, double *next)
{
    int width = cell(block, 1, 0);
    for (int row = 1; row <= block->size[ROWS]; row++) {
        for (int at = cell(block, row, 1); at <= cell(block, row, block->size[COLUMNS]); at++) {
            double around = now[at - 1] + now[at + 1] + now[at - width] + now[at + width];
            next[at] = now[at] + courant * (around - 4 * now[at]);
        }
    }
}

static double largest_error(const struct block *block, const double *field, double time)
{
    double error = 0;
    for (int row = 1; row <= block->size[ROWS]; row++) {
        for (int column = 1; column <= block->size[COLUMNS]; column++) {
            double here = fabs(field[cell(block, row, column)] - exact(block, row, column, time));
            error = isnan(here) ? INFINITY : fmax(error, here);
        }
    }
    MPI_Allreduce(MPI_IN_PLACE, &error, 1, MPI_DOUBLE, MPI_MAX, block->grid);
    return error;
}

int main(int argc, char **argv)
{
    int rank, ranks;
    int shape[AXES] = {0};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Dims_create(ranks, AXES, shape);
    struct block block = block_create(shape);
    double *fields[2] = {field_create(&block), field_create(&block)};

    double start = MPI_Wtime();
    for (int step = 0; step < STEPS; step++) {
        exchange_halo(&block, fields[step % 2]);
        advance(&block, fields[step % 2], fields[1 - step % 2]);
    }
    double seconds = MPI_Wtime() - start;

    double time = STEPS * courant * spacing * spacing;
    double error = largest_error(&block, fields[STEPS % 2], time);
    double tolerance = spacing * spacing; /* the scheme is of second order */
    if (rank == 0) {
        printf("heat equation: %d x %d points on %d ranks (%d x %d), %d steps in %.2f s\n", POINTS, POINTS,
               ranks, shape[ROWS], shape[COLUMNS], STEPS, seconds);
        printf("largest error against the analytic solution: %.2e (allowed: %.2e): %s\n", error, tolerance,
               error < tolerance ? "correct" : "WRONG");
    }
    free(fields[0]);
    free(fields[1]);
    block_destroy(&block);
    MPI_Finalize();
    return error < tolerance ? 0 : 1;
}
