/* Prints what UCX is told as it starts, the length of its address, and each TCP port that is listened on. */
#include <arpa/inet.h>
#include <dlfcn.h>
#include <stdio.h>

#if __has_include(<ucp/api/ucp.h>)
#pragma GCC visibility push(default)
#include <ucp/api/ucp.h>

#define REAL(function) ((__typeof__(&(function)))dlsym(dlopen("libucp.so.0", RTLD_LAZY), #function))

ucs_status_t ucp_init_version(unsigned major, unsigned minor, const ucp_params_t *parameters,
                              const ucp_config_t *settings, ucp_context_h *context)
{
    uint64_t sizes = UCP_PARAM_FIELD_ESTIMATED_NUM_EPS | UCP_PARAM_FIELD_ESTIMATED_NUM_PPN;
    if ((parameters->field_mask & sizes) == sizes)
        printf("%zu ranks, %zu here\n", parameters->estimated_num_eps, parameters->estimated_num_ppn);
    REAL(ucp_config_print)(settings, stdout, NULL, UCS_CONFIG_PRINT_CONFIG);
    return REAL(ucp_init_version)(major, minor, parameters, settings, context);
}

ucs_status_t ucp_worker_get_address(ucp_worker_h worker, ucp_address_t **address, size_t *length)
{
    ucs_status_t status = REAL(ucp_worker_get_address)(worker, address, length);
    printf("an address of %zu bytes\n", *length);
    return status;
}

__attribute__((visibility("default"))) int listen(int socket, int backlog)
{
    struct sockaddr_in6 address = {0};
    if (getsockname(socket, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0 &&
        address.sin6_family != AF_UNIX && dlopen("libucp.so.0", RTLD_LAZY | RTLD_NOLOAD))
        printf("listens on %d\n", ntohs(address.sin6_port));
    return ((__typeof__(&listen))dlsym(RTLD_NEXT, "listen"))(socket, backlog);
}
#endif
