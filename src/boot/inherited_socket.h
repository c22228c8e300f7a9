/* Decides which of the processes under a rank's command is the rank, and gets the control socket. */
#pragma once

/* Gives the socket, with the bootstrap record still on it, if this process is the rank. Otherwise gives -1,
 * and fails if the process was meant to be one. */
int inherited_socket_find(int *control_socket);

/* For a process that no launcher has claimed. If it has a rank's variables without being a rank's child, as
 * when a daemon starts it, this fails, and so does that rank's job. */
int inherited_socket_check_singleton(void);

/* For the rank. Changes the environment so that the programs which it starts are jobs of their own. */
void inherited_socket_release_children(void);
