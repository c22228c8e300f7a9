/* Distributed graph topologies, in which each process knows only its own edges. */
#include <stdlib.h>

#include "coll/algorithms/internal.h"
#include "comm/construct.h"
#include "object/argument_checks.h"
#include "topology/topology.h"

/* The edges that one process gives to MPI_Dist_graph_create. */
struct edge_list {
    int source_count;
    const int *sources;
    const int *degrees;
    const int *destinations;
    const int *weights;
    int edge_count;
};

/* An edge, as sent to the process at one of its ends. */
struct edge_end {
    int32_t is_outgoing;
    int32_t neighbor;
    int32_t weight;
};

/* Ends of edges, ordered by the rank that they go to or came from. */
struct edge_buffer {
    int64_t *counts;
    struct edge_end *ends;
    int64_t total;
};

static int check_ranks(const struct comm *comm, const int *ranks, int count, const char *name)
{
    int error = check_array(ranks, count, name);
    for (int position = 0; position < count && !error; position++)
        if (ranks[position] < 0 || ranks[position] >= comm->size)
            error = fail(MPI_ERR_RANK, "%s[%d] is %d, but the ranks of %s are 0 to %d", name, position,
                         ranks[position], comm_name(comm), comm->size - 1);
    return error;
}

static int check_weights(const int *weights, int count, const char *name)
{
    if (weights == MPI_UNWEIGHTED || count == 0)
        return MPI_SUCCESS;
    if (!weights || weights == MPI_WEIGHTS_EMPTY)
        return fail(MPI_ERR_ARG, "%s is a null pointer or MPI_WEIGHTS_EMPTY, but there are %d edges", name,
                    count);
    for (int position = 0; position < count; position++)
        if (weights[position] < 0)
            return fail(MPI_ERR_ARG, "%s[%d] is %d, but must be at least 0", name, position,
                        weights[position]);
    return MPI_SUCCESS;
}

static int make_comm(struct comm *parent, const struct info *hints, struct comm **comm)
{
    int error = comm_require_intra(parent);
    if (!error)
        error = comm_duplicate_bare(parent, comm);
    return error ? error : comm_set_hints(*comm, hints);
}

static int attach_graph(struct comm *comm, int source_count, int destination_count, bool is_weighted)
{
    int error = topology_create(comm, MPI_DIST_GRAPH, 2 * ((int64_t)source_count + destination_count));
    if (error)
        return error;
    struct topology *graph = comm->topology;
    graph->is_weighted = is_weighted;
    graph->header.neighbors.sources = topology_claim(graph, NULL, source_count);
    graph->source_weights = topology_claim(graph, NULL, source_count);
    graph->header.neighbors.destinations = topology_claim(graph, NULL, destination_count);
    graph->destination_weights = topology_claim(graph, NULL, destination_count);
    return MPI_SUCCESS;
}

static void add_end(struct topology *graph, struct edge_end end)
{
    struct neighbors *neighbors = &graph->header.neighbors;
    if (end.is_outgoing) {
        graph->destination_weights[neighbors->destination_count] = end.weight;
        neighbors->destinations[neighbors->destination_count++] = end.neighbor;
    } else {
        graph->source_weights[neighbors->source_count] = end.weight;
        neighbors->sources[neighbors->source_count++] = end.neighbor;
    }
}

static int weight_at(const int *weights, int position)
{
    return weights == MPI_UNWEIGHTED ? 1 : weights[position];
}

int distributed_create_adjacent(struct comm *parent, int source_count, const int *sources,
                                const int *source_weights, int destination_count, const int *destinations,
                                const int *destination_weights, const struct info *hints, struct comm **comm)
{
    int error = check_ranks(parent, sources, source_count, "sources");
    if (!error)
        error = check_ranks(parent, destinations, destination_count, "destinations");
    if (!error)
        error = check_weights(source_weights, source_count, "sourceweights");
    if (!error)
        error = check_weights(destination_weights, destination_count, "destweights");
    if (!error)
        error = make_comm(parent, hints, comm);
    bool is_weighted = source_weights != MPI_UNWEIGHTED || destination_weights != MPI_UNWEIGHTED;
    if (!error)
        error = attach_graph(*comm, source_count, destination_count, is_weighted);
    for (int edge = 0; edge < source_count && !error; edge++)
        add_end((*comm)->topology, (struct edge_end){false, sources[edge], weight_at(source_weights, edge)});
    for (int edge = 0; edge < destination_count && !error; edge++)
        add_end((*comm)->topology,
                (struct edge_end){true, destinations[edge], weight_at(destination_weights, edge)});
    return comm_deliver(comm, error);
}

static int check_edges(const struct comm *comm, struct edge_list *list)
{
    for (int position = 0; position < list->source_count; position++) {
        int degree = list->degrees[position];
        if (degree < 0)
            return fail(MPI_ERR_ARG, "degrees[%d] is %d, but must be at least 0", position, degree);
        if (__builtin_add_overflow(list->edge_count, degree, &list->edge_count))
            return fail(MPI_ERR_ARG, "degrees adds up to more than %d", INT_MAX);
    }
    int error = check_ranks(comm, list->sources, list->source_count, "sources");
    if (!error)
        error = check_ranks(comm, list->destinations, list->edge_count, "destinations");
    return error ? error : check_weights(list->weights, list->edge_count, "weights");
}

/* Puts both ends of each edge at their ranks' cursors, and advances those. Without `ends`, it only counts. */
static void sort_edges(const struct edge_list *list, int64_t *cursors, struct edge_end *ends)
{
    int edge = 0;
    for (int position = 0; position < list->source_count; position++) {
        for (int last = edge + list->degrees[position]; edge < last; edge++) {
            int source = list->sources[position];
            int destination = list->destinations[edge];
            int64_t outgoing = cursors[source]++;
            int64_t incoming = cursors[destination]++;
            if (ends) {
                ends[outgoing] = (struct edge_end){true, destination, weight_at(list->weights, edge)};
                ends[incoming] = (struct edge_end){false, source, weight_at(list->weights, edge)};
            }
        }
    }
}

/* Makes room for the ends that were counted. */
static int edge_buffer_allocate(struct edge_buffer *buffer, int size)
{
    for (int rank = 0; rank < size; rank++)
        buffer->total += buffer->counts[rank];
    buffer->ends = calloc(buffer->total + 1, sizeof *buffer->ends);
    return buffer->ends ? MPI_SUCCESS : fail_no_memory("the edges of a graph");
}

static void edge_buffer_fill(struct edge_buffer *buffer, int size, const struct edge_list *list,
                             int64_t *cursors)
{
    cursors[0] = 0;
    for (int rank = 1; rank < size; rank++)
        cursors[rank] = cursors[rank - 1] + buffer->counts[rank - 1];
    sort_edges(list, cursors, buffer->ends);
}

/* Converts the counts into bytes as a side effect. */
static int exchange(struct comm *parent, struct edge_buffer *outgoing, struct edge_buffer *incoming)
{
    for (int rank = 0; rank < parent->size; rank++) {
        outgoing->counts[rank] *= sizeof(struct edge_end);
        incoming->counts[rank] *= sizeof(struct edge_end);
    }
    return internal_sparse_alltoall(parent, outgoing->ends, outgoing->counts, incoming->ends,
                                    incoming->counts);
}

static int store_ends(struct comm *comm, const struct edge_buffer *buffer, bool is_weighted)
{
    int64_t outgoing = 0;
    for (int64_t position = 0; position < buffer->total; position++)
        outgoing += buffer->ends[position].is_outgoing;
    int64_t incoming = buffer->total - outgoing;
    if (maximum(incoming, outgoing) > INT_MAX)
        return fail(MPI_ERR_ARG, "this process would have more than %d neighbors", INT_MAX);
    int error = attach_graph(comm, (int)incoming, (int)outgoing, is_weighted);
    for (int64_t position = 0; position < buffer->total && !error; position++)
        add_end(comm->topology, buffer->ends[position]);
    return error;
}

/* Any process may give any edge, so each sends its edges to both of their ends. It uses the parent, since
 * after a failure some ranks may not have the new communicator. */
static int distribute(struct comm *parent, struct comm *comm, const struct edge_list *list)
{
    int64_t size = comm->size;
    int64_t *numbers = calloc(3 * size, sizeof *numbers);
    if (!numbers)
        return fail_no_memory("the edges of a graph");
    struct edge_buffer outgoing = {.counts = numbers};
    struct edge_buffer incoming = {.counts = numbers + size};
    int64_t *cursors = numbers + 2 * size;
    sort_edges(list, outgoing.counts, NULL);
    int error = internal_alltoall(parent, outgoing.counts, incoming.counts, sizeof *numbers);
    if (!error)
        error = edge_buffer_allocate(&incoming, comm->size);
    if (!error)
        error = edge_buffer_allocate(&outgoing, comm->size);
    if (!error) {
        edge_buffer_fill(&outgoing, comm->size, list, cursors);
        error = exchange(parent, &outgoing, &incoming);
    }
    if (!error)
        error = store_ends(comm, &incoming, list->weights != MPI_UNWEIGHTED);
    free(outgoing.ends);
    free(incoming.ends);
    free(numbers);
    return error;
}

int distributed_create(struct comm *parent, int count, const int *sources, const int *degrees,
                       const int *destinations, const int *weights, const struct info *hints,
                       struct comm **comm)
{
    struct edge_list list = {count, sources, degrees, destinations, weights, 0};
    int error = check_edges(parent, &list);
    if (!error)
        error = make_comm(parent, hints, comm);
    if (!error)
        error = distribute(parent, *comm, &list);
    return comm_deliver(comm, error);
}

int distributed_count_neighbors(const struct comm *comm, int *sources, int *destinations, int *is_weighted)
{
    int error = topology_require(comm, MPI_DIST_GRAPH);
    if (error)
        return error;
    *sources = comm->topology->header.neighbors.source_count;
    *destinations = comm->topology->header.neighbors.destination_count;
    *is_weighted = comm->topology->is_weighted;
    return MPI_SUCCESS;
}

static int copy_weights_out(const int *weights, int count, int *buffer, int room, const char *name)
{
    if (buffer == MPI_UNWEIGHTED)
        return MPI_SUCCESS;
    return copy_numbers_out(weights, count, buffer == MPI_WEIGHTS_EMPTY ? NULL : buffer, room, name);
}

int distributed_get_neighbors(const struct comm *comm, int source_room, int *sources, int *source_weights,
                              int destination_room, int *destinations, int *destination_weights)
{
    int error = topology_require(comm, MPI_DIST_GRAPH);
    if (error)
        return error;
    const struct topology *graph = comm->topology;
    int incoming = graph->header.neighbors.source_count;
    int outgoing = graph->header.neighbors.destination_count;
    error = copy_numbers_out(graph->header.neighbors.sources, incoming, sources, source_room, "sources");
    if (!error)
        error = copy_numbers_out(graph->header.neighbors.destinations, outgoing, destinations,
                                 destination_room, "destinations");
    if (!error && graph->is_weighted)
        error =
            copy_weights_out(graph->source_weights, incoming, source_weights, source_room, "sourceweights");
    if (!error && graph->is_weighted)
        error = copy_weights_out(graph->destination_weights, outgoing, destination_weights, destination_room,
                                 "destweights");
    return error;
}
