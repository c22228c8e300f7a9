/* Which of the processes that descend from a rank's command is the rank, and gets the line to mpiexec. */
#pragma once

/* Gives the socket, with the welcome still on it, if this process is the rank. Otherwise gives -1, and fails
 * if the process was meant to be one. */
int inheritance_find_line(int *line);
