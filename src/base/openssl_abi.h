/* What Dunlin uses of OpenSSL's libssl and libcrypto. It is the same in releases 1.1.1 and 3, so building
 * needs no headers. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct ssl_st SSL;
typedef struct ssl_ctx_st SSL_CTX;
typedef struct ssl_method_st SSL_METHOD;
typedef struct bio_st BIO;
typedef struct bio_method_st BIO_METHOD;
struct ossl_init_settings_st;
struct x509_store_ctx_st;

typedef unsigned psk_client_callback(SSL *ssl, const char *hint, char *identity, unsigned identity_room,
                                     unsigned char *key, unsigned key_room);
typedef unsigned psk_server_callback(SSL *ssl, const char *identity, unsigned char *key, unsigned key_room);

enum {
    OPENSSL_INIT_NO_ATEXIT = 0x80000,
    TLS1_3_VERSION = 0x304,
    SSL_CTRL_MODE = 33,
    SSL_CTRL_SET_MIN_PROTO_VERSION = 123,
    SSL_CTRL_SET_MAX_PROTO_VERSION = 124,
    SSL_MODE_RELEASE_BUFFERS = 0x10,
    SSL_OP_ALLOW_NO_DHE_KEX = 0x400,
    SSL_VERIFY_PEER = 1,
    SSL_KEY_UPDATE_NOT_REQUESTED = 0,
    BIO_TYPE_SOURCE_SINK = 0x400,
    BIO_CTRL_FLUSH = 11,
    BIO_FLAGS_READ = 1,
    BIO_FLAGS_SHOULD_RETRY = 8,
};

#define OPENSSL_FUNCTIONS(X)                                                                                 \
    X(int, OPENSSL_init_ssl, (uint64_t, const struct ossl_init_settings_st *))                               \
    X(const SSL_METHOD *, TLS_method, (void))                                                                \
    X(SSL_CTX *, SSL_CTX_new, (const SSL_METHOD *))                                                          \
    X(long, SSL_CTX_ctrl, (SSL_CTX *, int, long, void *))                                                    \
    X(unsigned long, SSL_CTX_clear_options, (SSL_CTX *, unsigned long))                                      \
    X(int, SSL_CTX_set_ciphersuites, (SSL_CTX *, const char *))                                              \
    X(int, SSL_CTX_set_num_tickets, (SSL_CTX *, size_t))                                                     \
    X(void, SSL_CTX_set_psk_client_callback, (SSL_CTX *, psk_client_callback *))                             \
    X(void, SSL_CTX_set_psk_server_callback, (SSL_CTX *, psk_server_callback *))                             \
    X(SSL *, SSL_new, (SSL_CTX *))                                                                           \
    X(void, SSL_free, (SSL *))                                                                               \
    X(void, SSL_set_bio, (SSL *, BIO *, BIO *))                                                              \
    X(void, SSL_set_verify, (SSL *, int, int (*)(int, struct x509_store_ctx_st *)))                          \
    X(void, SSL_set_connect_state, (SSL *))                                                                  \
    X(void, SSL_set_accept_state, (SSL *))                                                                   \
    X(int, SSL_do_handshake, (SSL *))                                                                        \
    X(int, SSL_session_reused, (const SSL *))                                                                \
    X(int, SSL_key_update, (SSL *, int))                                                                     \
    X(int, SSL_read, (SSL *, void *, int))                                                                   \
    X(int, SSL_write, (SSL *, const void *, int))                                                            \
    X(BIO_METHOD *, BIO_meth_new, (int, const char *))                                                       \
    X(int, BIO_meth_set_read, (BIO_METHOD *, int (*)(BIO *, char *, int)))                                   \
    X(int, BIO_meth_set_write, (BIO_METHOD *, int (*)(BIO *, const char *, int)))                            \
    X(int, BIO_meth_set_ctrl, (BIO_METHOD *, long (*)(BIO *, int, long, void *)))                            \
    X(BIO *, BIO_new, (const BIO_METHOD *))                                                                  \
    X(void, BIO_set_init, (BIO *, int))                                                                      \
    X(void, BIO_set_flags, (BIO *, int))                                                                     \
    X(unsigned long, ERR_peek_last_error, (void))                                                            \
    X(const char *, ERR_reason_error_string, (unsigned long))                                                \
    X(void, ERR_clear_error, (void))
