#include "base/openssl.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#define LOAD(result, name, parameters) &&(*(void **)&openssl.name = dlsym(handle, #name))

static const char *const names[] = {"libssl.so.3", "libssl.so.1.1"};

struct openssl openssl;

/* A program may export an OpenSSL that it was linked with statically, or a fork such as BoringSSL. The loader
 * would bind libssl's calls to that. Shared releases keep apart by the versions of their symbols. */
static bool is_other_openssl_exported(void)
{
    Dl_info owner;
    void *symbol = dlsym(RTLD_DEFAULT, "EVP_sha256");
    return symbol && dladdr(symbol, &owner) && !strstr(owner.dli_fname, "/libcrypto.so");
}

static bool load_with(int flags)
{
    for (size_t index = 0; index < LENGTH_OF(names); index++) {
        void *handle = dlopen(names[index], RTLD_NOW | RTLD_LOCAL | flags);
        if (handle OPENSSL_FUNCTIONS(LOAD))
            return true;
        if (handle)
            dlclose(handle);
    }
    return false;
}

/* A release that the process has already comes first. */
const char *openssl_load(void)
{
    static char failure[256];
    int flags = is_other_openssl_exported() ? RTLD_DEEPBIND : 0;
    if (load_with(RTLD_NOLOAD) || load_with(flags))
        return NULL;
    const char *reason = dlopen(names[0], RTLD_NOW | RTLD_LOCAL | flags) ? "it lacks TLS 1.3" : dlerror();
    snprintf(failure, sizeof failure, "OpenSSL 3 or 1.1.1 cannot be loaded (%s)", reason);
    return failure;
}
