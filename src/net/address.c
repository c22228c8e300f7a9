/* A network address is a prefix, the host's name, and then each address after one byte with its family and
 * its speed. */
#include "net/address.h"

#include <string.h>

/* The text has a digit for every six bits, lowest first. A host's name takes a sixth of a network address at
 * most. */
enum { DIGIT_BITS = 6, HOST_SHARE = 6 };

enum { IPV6_FLAG = SPEED_LIMIT };

struct __attribute__((packed)) packed_address_prefix {
    uint16_t version;
    uint16_t port;
    uint16_t ping_port;
    uint16_t fabric_length;
    struct token secret;
    uint8_t transports;
    uint8_t shares_memory;
    uint8_t host_length;
};

struct __attribute__((packed)) short_packed_address {
    uint32_t checksum;
    struct name name;
    uint8_t
        packed_address[(ADDRESS_TEXT_LIMIT - 1) * DIGIT_BITS / 8 - sizeof(uint32_t) - sizeof(struct name)];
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

static void append(struct packed_address *packed_address, const void *bytes, size_t length)
{
    memcpy(packed_address->bytes + packed_address->length, bytes, length);
    packed_address->length += length;
}

void net_address_encode(const struct net_address *net_address, size_t limit,
                        struct packed_address *packed_address)
{
    struct packed_address_prefix prefix = {.version = WIRE_VERSION,
                                           .port = net_address->port,
                                           .ping_port = net_address->ping_port,
                                           .fabric_length = net_address->fabric_length,
                                           .secret = net_address->secret,
                                           .transports = net_address->transports,
                                           .shares_memory = net_address->shares_memory,
                                           .host_length = strnlen(net_address->host, limit / HOST_SHARE)};
    *packed_address = (struct packed_address){0};
    append(packed_address, &prefix, sizeof prefix);
    append(packed_address, net_address->host, prefix.host_length);
    for (int index = 0; index < net_address->ips.count; index++) {
        const struct in6_addr *address = &net_address->ips.items[index];
        bool is_ipv4 = IN6_IS_ADDR_V4MAPPED(address);
        size_t length = is_ipv4 ? sizeof(struct in_addr) : sizeof *address;
        uint8_t tag = net_address->ips.speeds[index] | (is_ipv4 ? 0 : IPV6_FLAG);
        if (packed_address->length + sizeof tag + length > limit)
            continue;
        append(packed_address, &tag, sizeof tag);
        append(packed_address, address->s6_addr + sizeof *address - length, length);
    }
}

const char *net_address_decode(const struct packed_address *packed_address, struct net_address *net_address)
{
    struct packed_address_prefix prefix;
    memcpy(&prefix, packed_address->bytes, sizeof prefix);
    if (packed_address->length >= sizeof prefix.version && prefix.version != WIRE_VERSION)
        return "is from a Dunlin of another wire version; use the same release for all processes";
    size_t position = sizeof prefix + prefix.host_length;
    if (packed_address->length > PACKED_ADDRESS_LIMIT || position > packed_address->length)
        return damaged;
    *net_address = (struct net_address){.secret = prefix.secret,
                                        .port = prefix.port,
                                        .ping_port = prefix.ping_port,
                                        .fabric_length = prefix.fabric_length,
                                        .transports = prefix.transports,
                                        .shares_memory = prefix.shares_memory};
    host_copy(net_address->host, packed_address->bytes + sizeof prefix, prefix.host_length);
    while (position < packed_address->length) {
        struct in6_addr address = {.s6_addr = {[10] = 0xff, [11] = 0xff}};
        uint8_t tag = packed_address->bytes[position++];
        size_t length = tag & IPV6_FLAG ? sizeof address : sizeof(struct in_addr);
        if (position + length > packed_address->length || net_address->ips.count == ADDRESS_LIMIT)
            return damaged;
        memcpy(address.s6_addr + sizeof address - length, packed_address->bytes + position, length);
        net_address->ips.speeds[net_address->ips.count] = tag % SPEED_LIMIT;
        net_address->ips.items[net_address->ips.count++] = address;
        position += length;
    }
    return NULL;
}

static uint32_t checksum(const struct short_packed_address *packed, size_t length)
{
    size_t skipped = offsetof(struct short_packed_address, name);
    return (uint32_t)siphash((struct token){0}, (const char *)packed + skipped, length - skipped).words[0];
}

void address_text_encode(const struct name *name, const struct net_address *net_address, char *text)
{
    struct short_packed_address packed = {.name = *name};
    struct packed_address packed_address;
    net_address_encode(net_address, sizeof packed.packed_address, &packed_address);
    memcpy(packed.packed_address, packed_address.bytes, packed_address.length);
    size_t length = offsetof(struct short_packed_address, packed_address) + packed_address.length;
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

const char *address_text_decode(const char *text, size_t length, struct name *name,
                                struct packed_address *packed_address)
{
    struct short_packed_address packed = {0};
    size_t bytes = length * DIGIT_BITS / 8;
    if (length >= ADDRESS_TEXT_LIMIT || bytes < offsetof(struct short_packed_address, packed_address))
        return damaged;
    if (!read_digits(text, length, (uint8_t *)&packed))
        return damaged;
    *name = packed.name;
    if (packed.checksum != checksum(&packed, bytes) || !name_is_valid(name))
        return damaged;
    *packed_address = (struct packed_address){0};
    append(packed_address, packed.packed_address,
           bytes - offsetof(struct short_packed_address, packed_address));
    struct net_address net_address;
    return net_address_decode(packed_address, &net_address);
}
