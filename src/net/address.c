/* A card is a prefix, the host's name, and then each address after one byte with its length. */
#include "net/address.h"

#include <string.h>

#include "transport/tcp/tcp.h"

/* The text has a digit for every six bits, lowest first. A host's name takes a sixth of a card at most. */
enum { DIGIT_BITS = 6, HOST_SHARE = 6 };

struct __attribute__((packed)) card_prefix {
    uint16_t version;
    uint16_t port;
    uint16_t ping_port;
    struct token secret;
    uint8_t transports;
    uint8_t shares_memory;
    uint8_t host_length;
};

struct __attribute__((packed)) short_card {
    uint32_t checksum;
    struct name name;
    uint8_t card[(SHORT_CARD_LIMIT - 1) * DIGIT_BITS / 8 - sizeof(uint32_t) - sizeof(struct name)];
};

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
static const char damaged[] = "is damaged or cut short";

bool name_is_valid(const struct name *name)
{
    const struct job *job = job_find(name->job);
    return name->rank >= 0 && name->rank < name->job_size && (!job || job->size == name->job_size);
}

void host_copy(char host[HOST_LIMIT], const void *bytes, size_t length)
{
    length = strnlen(bytes, minimum((int64_t)length, HOST_LIMIT - 1));
    memcpy(host, bytes, length);
    host[length] = '\0';
    for (; *host; host++)
        if (*host <= ' ' || *host > '~')
            *host = '?';
}

static void append(struct card *card, const void *bytes, size_t length)
{
    memcpy(card->bytes + card->length, bytes, length);
    card->length += length;
}

void contact_encode(const struct contact *contact, size_t limit, struct card *card)
{
    struct card_prefix prefix = {.version = WIRE_VERSION,
                                 .port = contact->port,
                                 .ping_port = contact->ping_port,
                                 .secret = contact->secret,
                                 .transports = contact->transports,
                                 .shares_memory = contact->shares_memory,
                                 .host_length = strnlen(contact->host, limit / HOST_SHARE)};
    *card = (struct card){0};
    append(card, &prefix, sizeof prefix);
    append(card, contact->host, prefix.host_length);
    for (int index = 0; index < contact->address_count; index++) {
        const struct in6_addr *address = &contact->addresses[index];
        uint8_t length = IN6_IS_ADDR_V4MAPPED(address) ? sizeof(struct in_addr) : sizeof *address;
        if (card->length + sizeof length + length > limit)
            continue;
        append(card, &length, sizeof length);
        append(card, address->s6_addr + sizeof *address - length, length);
    }
}

const char *contact_decode(const struct card *card, struct contact *contact)
{
    struct card_prefix prefix;
    memcpy(&prefix, card->bytes, sizeof prefix);
    if (card->length >= sizeof prefix.version && prefix.version != WIRE_VERSION)
        return "is from a Dunlin of another wire version; use the same release for all processes";
    size_t position = sizeof prefix + prefix.host_length;
    if (card->length > CARD_LIMIT || position > card->length)
        return damaged;
    *contact = (struct contact){.secret = prefix.secret,
                                .port = prefix.port,
                                .ping_port = prefix.ping_port,
                                .transports = prefix.transports,
                                .shares_memory = prefix.shares_memory};
    host_copy(contact->host, card->bytes + sizeof prefix, prefix.host_length);
    while (position < card->length) {
        struct in6_addr address = {.s6_addr = {[10] = 0xff, [11] = 0xff}};
        size_t length = card->bytes[position++];
        bool is_address = length == sizeof(struct in_addr) || length == sizeof address;
        if (!is_address || position + length > card->length || contact->address_count == ADDRESS_LIMIT)
            return damaged;
        memcpy(address.s6_addr + sizeof address - length, card->bytes + position, length);
        contact->addresses[contact->address_count++] = address;
        position += length;
    }
    return NULL;
}

static uint32_t checksum(const struct short_card *packed, size_t length)
{
    size_t skipped = offsetof(struct short_card, name);
    return (uint32_t)siphash((struct token){0}, (const char *)packed + skipped, length - skipped).words[0];
}

void short_card_encode(const struct name *name, const struct contact *contact, char *text)
{
    struct short_card packed = {.name = *name};
    struct card card;
    contact_encode(contact, sizeof packed.card, &card);
    memcpy(packed.card, card.bytes, card.length);
    size_t length = offsetof(struct short_card, card) + card.length;
    packed.checksum = checksum(&packed, length);

    const uint8_t *bytes = (const uint8_t *)&packed;
    for (size_t bit = 0; bit < 8 * length; bit += DIGIT_BITS) {
        unsigned next = bit / 8 + 1 < length ? bytes[bit / 8 + 1] : 0;
        unsigned bits = (next << 8 | bytes[bit / 8]) >> bit % 8;
        *text++ = digits[bits % (1 << DIGIT_BITS)];
    }
    *text = '\0';
}

/* False for a character that is no digit, or for bits that are set beyond the last whole byte. */
static bool read_digits(const char *text, size_t length, uint8_t *bytes)
{
    unsigned bits = 0;
    int bit_count = 0;
    for (size_t index = 0; index < length; index++) {
        const char *digit = memchr(digits, text[index], sizeof digits - 1);
        if (!digit)
            return false;
        bits |= (unsigned)(digit - digits) << bit_count;
        bit_count += DIGIT_BITS;
        if (bit_count >= 8) {
            *bytes++ = (uint8_t)bits;
            bits >>= 8;
            bit_count -= 8;
        }
    }
    return bits == 0;
}

const char *short_card_decode(const char *text, size_t length, struct name *name, struct card *card)
{
    struct short_card packed = {0};
    size_t bytes = length * DIGIT_BITS / 8;
    if (length >= SHORT_CARD_LIMIT || bytes < offsetof(struct short_card, card))
        return damaged;
    if (!read_digits(text, length, (uint8_t *)&packed))
        return damaged;
    *name = packed.name;
    if (packed.checksum != checksum(&packed, bytes) || !name_is_valid(name))
        return damaged;
    *card = (struct card){0};
    append(card, packed.card, bytes - offsetof(struct short_card, card));
    struct contact contact;
    return contact_decode(card, &contact);
}
