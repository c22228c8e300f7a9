/* Virtual topologies. A topology never changes, so duplicates share it. Ranks are never reordered. */
#pragma once

#include "comm/topology_reference.h"

/* The arrays follow the struct, in the same block. */
struct topology {
    struct topology_header header;
    int kind;
    union {
        /* MPI_CART */
        struct {
            int dimension_count;
            int *lengths;
            int *periods;
        };
        /* MPI_GRAPH */
        struct {
            int edge_count;
            int *edge_ends; /* for each node, where its edges end */
            int *edges;
        };
        /* MPI_DIST_GRAPH */
        struct {
            bool is_weighted;
            int *source_weights;
            int *destination_weights;
        };
    };
    int *unclaimed;
    int numbers[];
};

/* Gives a new communicator a zeroed topology, with room for arrays of that many numbers in all. */
int topology_create(struct comm *comm, int kind, int64_t numbers);

/* The next array of that room, filled from `values` unless that is NULL. */
int *topology_claim(struct topology *topology, const int *values, int64_t count);

/* Fails unless the communicator has a topology of the kind. */
int topology_require(const struct comm *comm, int kind);

/* This process's rank in a topology of `size` processes made from `comm`, or MPI_UNDEFINED. */
int topology_map(const struct comm *comm, int64_t size, int *rank);

/* Copies as much of an array as the program has room for. */
int copy_numbers_out(const int *values, int count, int *buffer, int room, const char *name);

/* The MPI functions. */
int topology_test(const struct comm *comm, int *kind);
int dimensions_choose(int size, int count, int *lengths);

int cartesian_map(const struct comm *comm, int count, const int *lengths, int *rank);
int cartesian_create(struct comm *parent, int count, const int *lengths, const int *periods,
                     struct comm **comm);
int cartesian_slice(struct comm *parent, const int *remains, struct comm **comm);
int cartesian_count_dimensions(const struct comm *comm, int *count);
int cartesian_get(const struct comm *comm, int room, int *lengths, int *periods, int *coordinates);
int cartesian_get_rank(const struct comm *comm, const int *coordinates, int *rank);
int cartesian_get_coordinates(const struct comm *comm, int rank, int room, int *coordinates);
int cartesian_shift(const struct comm *comm, int dimension, int distance, int *source, int *destination);

int graph_map(const struct comm *comm, int size, const int *edge_ends, const int *edges, int *rank);
int graph_create(struct comm *parent, int size, const int *edge_ends, const int *edges, struct comm **comm);
int graph_count(const struct comm *comm, int *nodes, int *edges);
int graph_get(const struct comm *comm, int node_room, int edge_room, int *edge_ends, int *edges);
int graph_count_neighbors(const struct comm *comm, int rank, int *count);
int graph_get_neighbors(const struct comm *comm, int rank, int room, int *neighbors);

int distributed_create(struct comm *parent, int count, const int *sources, const int *degrees,
                       const int *destinations, const int *weights, const struct info *hints,
                       struct comm **comm);
int distributed_create_adjacent(struct comm *parent, int source_count, const int *sources,
                                const int *source_weights, int destination_count, const int *destinations,
                                const int *destination_weights, const struct info *hints, struct comm **comm);
int distributed_count_neighbors(const struct comm *comm, int *sources, int *destinations, int *is_weighted);
int distributed_get_neighbors(const struct comm *comm, int source_room, int *sources, int *source_weights,
                              int destination_room, int *destinations, int *destination_weights);
