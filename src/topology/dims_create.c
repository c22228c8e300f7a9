/* MPI_Dims_create. Of all ways to write a number as a product, it takes the one whose greatest and least
 * factors are closest. Among equals it takes the one whose small factors are greatest. */
#include <stdlib.h>

#include "object/argument_checks.h"
#include "topology/topology.h"

/* No int has more divisors, or as many prime factors. */
enum { DIVISOR_LIMIT = 1600, FACTOR_LIMIT = 31 };

struct search {
    int divisors[DIVISOR_LIMIT]; /* ascending */
    int divisor_count;
    int primes[FACTOR_LIMIT]; /* ascending */
    int prime_count;
    int count;                 /* of the factors to choose; any further ones are 1 */
    int factors[FACTOR_LIMIT]; /* descending */
    int best[FACTOR_LIMIT];
    int best_spread; /* its greatest factor less its least */
};

static void list_divisors(struct search *search, int number)
{
    int count = 0;
    for (int divisor = 1; divisor <= number / divisor; divisor++)
        if (number % divisor == 0)
            search->divisors[count++] = divisor;
    for (int small = count - 1; small >= 0; small--)
        if (number / search->divisors[small] != search->divisors[small])
            search->divisors[count++] = number / search->divisors[small];
    search->divisor_count = count;
}

/* A divisor that is left once all smaller ones are divided out is prime. */
static void list_primes(struct search *search, int number)
{
    for (int position = 1; position < search->divisor_count; position++)
        for (int divisor = search->divisors[position]; number % divisor == 0; number /= divisor)
            search->primes[search->prime_count++] = divisor;
}

static int greatest_prime_factor(const struct search *search, int number)
{
    for (int position = search->prime_count - 1; position >= 0; position--)
        if (number % search->primes[position] == 0)
            return search->primes[position];
    return 1;
}

/* Stops growing once it is beyond any int. */
static int64_t power(int64_t base, int exponent)
{
    int64_t result = 1;
    while (exponent-- > 0 && result <= INT_MAX)
        result *= base;
    return result;
}

/* The search reaches no product whose spread is greater than the best one's. */
static void keep_if_better(struct search *search)
{
    int position = search->count - 1;
    int spread = search->factors[0] - search->factors[position];
    while (position > 0 && search->factors[position] == search->best[position])
        position--;
    if (spread < search->best_spread || search->factors[position] > search->best[position]) {
        search->best_spread = spread;
        memcpy(search->best, search->factors, sizeof search->best);
    }
}

/* Chooses the factors from `position` on, whose product is `rest`, and none of which exceeds `limit`. */
static void extend(struct search *search, int position, int rest, int limit)
{
    int left = search->count - position;
    if (left == 0) {
        keep_if_better(search);
        return;
    }
    int least = greatest_prime_factor(search, rest);
    for (int next = 0; next < search->divisor_count && search->divisors[next] <= limit; next++) {
        int factor = search->divisors[next];
        if (factor < least || rest % factor != 0 || power(factor, left) < rest)
            continue;
        search->factors[position] = factor;
        /* To match the best so far, every factor must be at least this. */
        int needed = (int)maximum(search->factors[0] - search->best_spread, 1);
        if (factor < needed)
            continue;
        if (power(needed, left - 1) > rest / factor)
            return;
        extend(search, position + 1, rest / factor, factor);
    }
}

/* Divides the size by the lengths that are given, and counts the others. */
static int read_constraints(int size, int count, const int *lengths, int *rest, int *free_count)
{
    *rest = size;
    *free_count = 0;
    for (int dimension = 0; dimension < count; dimension++) {
        int length = lengths[dimension];
        if (length < 0)
            return fail(MPI_ERR_DIMS, "dims[%d] is %d, but must be at least 0", dimension, length);
        if (length > 0 && *rest % length != 0)
            return fail(MPI_ERR_DIMS, "nnodes is %d, which is no multiple of the product of the given dims",
                        size);
        if (length > 0)
            *rest /= length;
        else
            ++*free_count;
    }
    if (*free_count == 0 && *rest != 1)
        return fail(MPI_ERR_DIMS, "all dims are given, and their product is not nnodes, %d", size);
    return MPI_SUCCESS;
}

int dimensions_choose(int size, int count, int *lengths)
{
    int rest;
    int free_count;
    int error = check_at_least(count, 0, MPI_ERR_DIMS, "ndims");
    if (!error)
        error = read_constraints(size, count, lengths, &rest, &free_count);
    if (error || free_count == 0)
        return error;
    struct search *search = calloc(1, sizeof *search);
    if (!search)
        return fail_no_memory("the divisors of nnodes");
    search->count = (int)minimum(free_count, FACTOR_LIMIT);
    search->best_spread = INT_MAX;
    list_divisors(search, rest);
    list_primes(search, rest);
    extend(search, 0, rest, rest);
    int used = 0;
    for (int dimension = 0; dimension < count; dimension++)
        if (lengths[dimension] == 0)
            lengths[dimension] = used < search->count ? search->best[used++] : 1;
    free(search);
    return MPI_SUCCESS;
}
