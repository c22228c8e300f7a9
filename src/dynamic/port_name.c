#include "dynamic/port_name.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PREFIX "dunlin:"
#define WHITE_SPACE " \t\r\n"

enum { NUMBER_DIGITS = 16 };

void port_name_write(char text[PORT_NAME_LIMIT], uint64_t number, const char *address)
{
    snprintf(text, PORT_NAME_LIMIT, PREFIX "%0*" PRIx64 ":%s", NUMBER_DIGITS, number, address);
}

bool port_name_read(const char *text, struct port_name *name)
{
    text += strspn(text, WHITE_SPACE);
    if (strncmp(text, PREFIX, strlen(PREFIX)) != 0)
        return false;
    text += strlen(PREFIX);
    if (strspn(text, "0123456789abcdef") != NUMBER_DIGITS || text[NUMBER_DIGITS] != ':')
        return false;
    name->number = strtoull(text, NULL, 16);
    name->address = text + NUMBER_DIGITS + 1;
    name->address_length = strcspn(name->address, WHITE_SPACE);
    const char *rest = name->address + name->address_length;
    return rest[strspn(rest, WHITE_SPACE)] == '\0';
}
