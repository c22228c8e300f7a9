/* A rank puts to itself through the provider, and so can look at once whether a flush has ended too early.
 *
 * internals: this program is linked with the library's objects.
 */
#include "check.h"

#undef LENGTH_OF
#include "transport/fabric/endpoint.h"

enum { ROUNDS = 100, PUTS = 40, BYTES = 100 };

static void await(struct fabric_operation operation)
{
    while (!provider->is_done(&operation))
        provider->progress();
    CHECK(!operation.failure);
}

int main(void)
{
    static char target[PUTS][BYTES];
    static struct fabric_memory memory = {target, sizeof target, .is_writable = true, .gpu = NO_GPU};
    struct fabric_handle *self;
    test_start();
    CHECK(provider->register_memory(&memory));
    CHECK(!provider->connect(fabric_port.address, fabric_port.address_length, true, &self, &self));
    struct remote_key *key = provider->open_key(self, memory.key, memory.key_length);
    for (int round = 1; round <= ROUNDS; round++) {
        char source[BYTES];
        for (int index = 0; index < PUTS; index++) {
            struct fabric_access put = {
                FABRIC_PUT, memset(source, round, BYTES), NULL, (uintptr_t)target[index], BYTES, key, 0, 0};
            await(provider->start_access(self, &put));
            memset(source, 0, BYTES);
        }
        await(provider->start_access(self, &(struct fabric_access){.kind = FABRIC_FLUSH}));
        for (int index = 0; index < PUTS; index++)
            CHECK(target[index][0] == round && target[index][BYTES - 1] == round);
    }
    provider->close_key(key);
    provider->disconnect(self);
    provider->deregister(&memory);
    return test_end();
}
