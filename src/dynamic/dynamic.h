/* Dynamic processes: spawning, ports, published names, and disconnecting.
 *
 * Every way to connect is the same underneath. Each group gathers a description of itself at its root
 * (join_groups.c), and the roots swap the descriptions at a port (port.c). A spawn opens a port to which the
 * children connect as they start; a join sends a port's name over the program's socket.
 */
#pragma once

#include "engine/comm_state.h"

/* The library has started to run. The first time, a spawned job connects to its parents. */
int dynamic_start(void);

/* The library is about to stop: ports close, names are withdrawn, and the sends to other jobs complete. */
void dynamic_finish(void);

/* The MPI functions. */
int comm_spawn(const char *command, char **arguments, int count, MPI_Info info, int root, struct comm *comm,
               struct comm **children, int *codes);
int comm_spawn_multiple(int command_count, char **commands, char ***arguments, const int *counts,
                        const MPI_Info *infos, int root, struct comm *comm, struct comm **children,
                        int *codes);
int comm_get_parent(struct comm **comm);
int comm_disconnect(struct comm **comm);

int port_open_named(char *name);
int port_close_named(const char *name);
int comm_accept(const char *name, MPI_Info info, int root, struct comm *comm, struct comm **clients);
int comm_connect(const char *name, MPI_Info info, int root, struct comm *comm, struct comm **servers);
int comm_join(int descriptor, struct comm **comm);

int name_publish(const char *service, const char *port);
int name_unpublish(const char *service, const char *port);
int name_look_up(const char *service, char *port);
