/* Any bytes as a card, or as the short card in a port's name, are either refused or survive a round trip.
 *
 * sources: src/net/address.c src/base/siphash.c src/boot/job.c
 */
#include <stdlib.h>

#include "net/address.h"
#include "transport/tcp/tcp.h"

static void check_round_trips(const struct contact *contact)
{
    struct card card;
    struct contact again;
    contact_encode(contact, CARD_LIMIT, &card);
    if (contact_decode(&card, &again) || strcmp(again.host, contact->host) != 0 ||
        again.port != contact->port || again.address_count != contact->address_count ||
        memcmp(again.addresses, contact->addresses, sizeof again.addresses) != 0)
        abort();

    char text[SHORT_CARD_LIMIT];
    struct name name = {.job_size = 3, .rank = 2};
    short_card_encode(&name, contact, text);
    if (short_card_decode(text, strlen(text), &name, &card) || contact_decode(&card, &again) ||
        name.rank != 2 || !tokens_are_equal(again.secret, contact->secret))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct card card = {.length = (uint32_t)size};
    struct contact contact;
    struct name name;
    memcpy(card.bytes, data, minimum((int64_t)size, CARD_LIMIT));
    if (!contact_decode(&card, &contact))
        check_round_trips(&contact);
    if (!short_card_decode((const char *)data, size, &name, &card) && contact_decode(&card, &contact))
        abort();
    return 0;
}
