/* Graph topologies, in which every process knows the whole graph. */
#include "comm/construct.h"
#include "object/argument_checks.h"
#include "topology/topology.h"

static int edges_before(const int *edge_ends, int node)
{
    return node > 0 ? edge_ends[node - 1] : 0;
}

static int degree_of(const struct topology *graph, int node)
{
    return graph->edge_ends[node] - edges_before(graph->edge_ends, node);
}

static int *neighbors_of(const struct topology *graph, int node)
{
    return graph->edges + edges_before(graph->edge_ends, node);
}

int graph_map(const struct comm *comm, int size, const int *edge_ends, const int *edges, int *rank)
{
    int error = topology_map(comm, size, rank);
    if (error)
        return error;
    for (int node = 0; node < size; node++)
        if (edge_ends[node] < edges_before(edge_ends, node))
            return fail(MPI_ERR_ARG, "index[%d] is %d, but must be at least %d", node, edge_ends[node],
                        edges_before(edge_ends, node));
    int count = edges_before(edge_ends, size);
    error = check_array(edges, count, "edges");
    for (int edge = 0; edge < count && !error; edge++)
        if (edges[edge] < 0 || edges[edge] >= size)
            error =
                fail(MPI_ERR_ARG, "edges[%d] is %d, but the nodes are 0 to %d", edge, edges[edge], size - 1);
    return error;
}

int graph_create(struct comm *parent, int size, const int *edge_ends, const int *edges, struct comm **comm)
{
    int rank;
    int error = graph_map(parent, size, edge_ends, edges, &rank);
    if (!error)
        error = comm_split(parent, rank == MPI_UNDEFINED ? MPI_UNDEFINED : 0, rank, comm);
    if (error || !*comm)
        return error;
    int edge_count = edges_before(edge_ends, size);
    error = topology_create(*comm, MPI_GRAPH, (int64_t)size + edge_count);
    if (error)
        return comm_deliver(comm, error);
    struct topology *graph = (*comm)->topology;
    graph->edge_count = edge_count;
    graph->edge_ends = topology_claim(graph, edge_ends, size);
    graph->edges = topology_claim(graph, edges, edge_count);
    int *neighbors = neighbors_of(graph, rank);
    int degree = degree_of(graph, rank);
    graph->header.neighbors = (struct neighbors){neighbors, neighbors, degree, degree, false};
    return MPI_SUCCESS;
}

int graph_count(const struct comm *comm, int *nodes, int *edges)
{
    int error = topology_require(comm, MPI_GRAPH);
    if (!error) {
        *nodes = comm->size;
        *edges = comm->topology->edge_count;
    }
    return error;
}

int graph_get(const struct comm *comm, int node_room, int edge_room, int *edge_ends, int *edges)
{
    const struct topology *graph = comm->topology;
    int error = topology_require(comm, MPI_GRAPH);
    if (!error)
        error = copy_numbers_out(graph->edge_ends, comm->size, edge_ends, node_room, "index");
    return error ? error : copy_numbers_out(graph->edges, graph->edge_count, edges, edge_room, "edges");
}

int graph_count_neighbors(const struct comm *comm, int rank, int *count)
{
    int error = topology_require(comm, MPI_GRAPH);
    if (!error)
        error = check_rank(rank, MPI_ERR_RANK, "rank", comm);
    if (!error)
        *count = degree_of(comm->topology, rank);
    return error;
}

int graph_get_neighbors(const struct comm *comm, int rank, int room, int *neighbors)
{
    int count;
    int error = graph_count_neighbors(comm, rank, &count);
    return error ? error
                 : copy_numbers_out(neighbors_of(comm->topology, rank), count, neighbors, room, "neighbors");
}
