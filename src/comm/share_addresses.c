/* A process listens for other jobs only once it is in a group that is about to meet one. */
#include "comm/share_addresses.h"

#include <stdlib.h>

#include "coll/algorithms/internal.h"
#include "transport/tcp/tcp.h"

int (*cards_observer)(void);

static int keep_cards(const struct group *group, const struct card *cards)
{
    int error = MPI_SUCCESS;
    for (int rank = 0; rank < group->size && !error; rank++) {
        if (cards[rank].length == 0)
            return fail(MPI_ERR_OTHER, "rank %d cannot listen for other jobs", rank);
        error = job_set_card(group_process(group, rank), &cards[rank]);
    }
    return error;
}

/* A member that cannot listen gives an empty card, so that the call fails in all. */
int comm_share_cards(struct comm *comm)
{
    struct card *cards = malloc(comm->size * sizeof *cards);
    if (!cards)
        return fail_no_memory("the addresses of a group");
    struct card own = {0};
    int error = cards_observer ? cards_observer() : MPI_SUCCESS;
    if (!error)
        error = tcp_own_card(&own);
    error = first_error(error, service_allgather(comm, &own, cards, sizeof own));
    if (!error)
        error = keep_cards(comm->group, cards);
    free(cards);
    return error;
}
