/* A port's name is "dunlin:NUMBER:ADDRESS": which port it is, in 16 hexadecimal digits, and how to reach the
 * process that opened it. It has no character that a shell would read. */
#pragma once

#include "os/compiler.h"

/* With the terminator. It is the least MPI_MAX_PORT_NAME of any ABI. */
enum { PORT_NAME_LIMIT = 256 };

struct port_name {
    uint64_t number;
    const char *address; /* in the text that was read */
    size_t address_length;
};

void port_name_write(char text[PORT_NAME_LIMIT], uint64_t number, const char *address);

/* False if the text has another form. White space around it, as from a file or from Fortran, is ignored. */
bool port_name_read(const char *text, struct port_name *name);
