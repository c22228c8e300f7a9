/* Loads OpenSSL's libssl. */
#pragma once

#include "base/openssl_abi.h"
#include "os/compiler.h"

// NOLINTNEXTLINE(bugprone-macro-parentheses): it makes a declaration
#define OPENSSL_DECLARE(result, name, parameters) result(*name) parameters;

struct openssl {
    OPENSSL_FUNCTIONS(OPENSSL_DECLARE)
};

extern INTERNAL struct openssl openssl;

/* Fills in `openssl`. NULL, or a sentence that says why it cannot. It needs a large stack. */
const char *openssl_load(void);
