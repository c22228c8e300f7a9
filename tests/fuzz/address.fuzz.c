/* Any bytes as a network address, or as the short network address in a port's name, are either refused or
 * survive a round trip.
 *
 * sources: src/net/address.c src/base/siphash.c src/boot/job.c
 */
#include <stdlib.h>
#include <string.h>

#include "net/address.h"
#include "net/net.h"

static void check_round_trips(const struct net_address *net_address)
{
    struct packed_address packed_address;
    struct net_address again;
    net_address_encode(net_address, PACKED_ADDRESS_LIMIT, &packed_address);
    if (net_address_decode(&packed_address, &again) || strcmp(again.host, net_address->host) != 0 ||
        again.port != net_address->port || again.ips.count != net_address->ips.count ||
        memcmp(again.ips.speeds, net_address->ips.speeds, sizeof again.ips.speeds) != 0 ||
        memcmp(again.ips.items, net_address->ips.items, sizeof again.ips.items) != 0)
        abort();

    char text[ADDRESS_TEXT_LIMIT];
    struct name name = {.job_size = 3, .rank = 2};
    address_text_encode(&name, net_address, text);
    if (address_text_decode(text, strlen(text), &name, &packed_address) ||
        net_address_decode(&packed_address, &again) || name.rank != 2 ||
        !tokens_are_equal(again.secret, net_address->secret))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct packed_address packed_address = {.length = (uint32_t)size};
    struct net_address net_address;
    struct name name;
    memcpy(packed_address.bytes, data, minimum((int64_t)size, PACKED_ADDRESS_LIMIT));
    if (!net_address_decode(&packed_address, &net_address))
        check_round_trips(&net_address);
    if (!address_text_decode((const char *)data, size, &name, &packed_address) &&
        net_address_decode(&packed_address, &net_address))
        abort();
    return 0;
}
