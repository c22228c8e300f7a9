/* Any text is either refused as a port's name, or is found again in what it was read as.
 *
 * sources: src/dynamic/port_name.c src/net/address.c src/base/siphash.c src/boot/job.c
 */
#include <stdlib.h>
#include <string.h>

#include "dynamic/port_name.h"
#include "net/address.h"
#include "net/net.h"

static void check_round_trip(const char *text, const struct port_name *name)
{
    char address[ADDRESS_TEXT_LIMIT] = "";
    char written[PORT_NAME_LIMIT];
    memcpy(address, name->address, name->address_length);
    port_name_write(written, name->number, address);
    if (!strstr(text, written))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    struct port_name name;
    if (text && port_name_read(text, &name)) {
        address_text_decode(name.address, name.address_length, &(struct name){0},
                            &(struct packed_address){0});
        if (name.address_length < ADDRESS_TEXT_LIMIT)
            check_round_trip(text, &name);
    }
    free(text);
    return 0;
}
