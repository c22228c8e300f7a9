/* Stands for an OpenSSL or a fork of it that a program has linked statically, and exports. */
#include <stdlib.h>

__attribute__((visibility("default"))) void EVP_sha256(void)
{
    abort();
}

__attribute__((visibility("default"))) void CRYPTO_zalloc(void)
{
    abort();
}
