/* A process listens for other jobs only once it is in a group that is about to meet one. */
#include <stdlib.h>

#include "coll/services.h"
#include "comm/construct.h"
#include "transport/tcp/tcp.h"

int (*cards_observer)(void);

/* A member that cannot listen gives an empty card, so that the call fails in all. */
int comm_share_cards(struct comm *comm)
{
    struct card *cards = malloc(comm->size * sizeof *cards);
    if (!cards)
        return fail_no_memory("the addresses of a group");
    struct card own = {0};
    int own_error = cards_observer ? cards_observer() : MPI_SUCCESS;
    if (!own_error)
        own_error = tcp_own_card(&own);
    int error = service_allgather(comm, &own, cards, sizeof own);
    for (int rank = 0; rank < comm->size && !error && !own_error; rank++)
        error = cards[rank].length > 0 ? job_set_card(group_process(comm->group, rank), &cards[rank])
                                       : fail(MPI_ERR_OTHER, "rank %d cannot listen for other jobs", rank);
    free(cards);
    return own_error ? own_error : error;
}
