#include "base/encryption.h"

#include "base/network_interfaces.h"
#include "base/settings.h"

enum encryption_wish encryption_wish_for(int socket)
{
    if (settings.encrypt != ENCRYPT_AUTO)
        return settings.encrypt == ENCRYPT_ON ? ENCRYPTION_ALWAYS : ENCRYPTION_NEVER;
    struct in6_addr peer = socket_peer_address(socket);
    return address_is_private(&peer) || address_is_attached(&peer) ? ENCRYPTION_ACCEPTED
                                                                   : ENCRYPTION_FOR_ADDRESS;
}

const char *encryption_reason(enum encryption_wish own, enum encryption_wish other)
{
    if (own == ENCRYPTION_ALWAYS)
        return "DUNLIN_ENCRYPT is on here";
    if (other == ENCRYPTION_ALWAYS)
        return "DUNLIN_ENCRYPT is on there";
    return own == ENCRYPTION_FOR_ADDRESS
               ? "the address there is neither private nor on an attached subnet (DUNLIN_ENCRYPT is auto)"
               : "the address here is neither private nor on a subnet attached there (DUNLIN_ENCRYPT is "
                 "auto)";
}
