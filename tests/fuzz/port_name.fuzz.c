/* Any text is either refused as a port's name, or is found again in what it was read as.
 *
 * sources: src/dynamic/port_name.c src/net/address.c src/base/siphash.c src/boot/job.c
 */
#include <stdlib.h>
#include <string.h>

#include "dynamic/port_name.h"
#include "net/address.h"
#include "transport/tcp/tcp.h"

static void check_round_trip(const char *text, const struct port_name *name)
{
    char card[SHORT_CARD_LIMIT] = "";
    char written[PORT_NAME_LIMIT];
    memcpy(card, name->card, name->card_length);
    port_name_write(written, name->number, card);
    if (!strstr(text, written))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    struct port_name name;
    if (text && port_name_read(text, &name)) {
        short_card_decode(name.card, name.card_length, &(struct name){0}, &(struct card){0});
        if (name.card_length < SHORT_CARD_LIMIT)
            check_round_trip(text, &name);
    }
    free(text);
    return 0;
}
