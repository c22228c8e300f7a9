#include "coll/schedule/signature.h"

#include <inttypes.h>
#include <stdio.h>

#include "coll/schedule/schedule.h"
#include "engine/peer.h"

struct history history;

static bool has_root(const struct coll_signature *signature)
{
    return signature->collective == COLLECTIVE_BROADCAST || signature->collective == COLLECTIVE_GATHER ||
           signature->collective == COLLECTIVE_SCATTER || signature->collective == COLLECTIVE_REDUCE;
}

static const char *op_name(uint8_t op)
{
    if (op == OP_NULL)
        return "";
    return op < OP_PREDEFINED ? abi_predefined[OBJECT_OP][op].name : "a user's operation";
}

void coll_signature_describe(const char *function, const struct coll_signature *signature,
                             char text[SIGNATURE_TEXT_LIMIT])
{
    char root[32] = "";
    char bytes[32] = "";
    if (has_root(signature) && signature->root >= 0)
        snprintf(root, sizeof root, ", root %d", signature->root);
    if (signature->bytes >= 0 && signature->collective != COLLECTIVE_BARRIER &&
        signature->collective != COLLECTIVE_INTERNAL)
        snprintf(bytes, sizeof bytes, ", %" PRId64 " bytes", signature->bytes);
    char list[SIGNATURE_TEXT_LIMIT / 2 + 16];
    if (snprintf(list, sizeof list, "%s%s%s%s", signature->op ? ", " : "", op_name(signature->op), root,
                 bytes) > 0)
        snprintf(text, SIGNATURE_TEXT_LIMIT, "%.40s (%s)", function, list + strlen(", "));
    else
        snprintf(text, SIGNATURE_TEXT_LIMIT, "%s", function);
}

static const char *difference(const struct coll_signature *one, const struct coll_signature *other)
{
    if (one->collective != other->collective || one->collective == COLLECTIVE_INTERNAL ||
        (one->bytes == BYTES_VARY) != (other->bytes == BYTES_VARY))
        return "calls";
    if (one->root != other->root)
        return "roots";
    return one->op != other->op ? "operations" : "sizes";
}

int coll_signature_explain(const struct comm *comm, const char *function,
                           const struct coll_signature *signature, int other_rank, const char *other_function,
                           const struct coll_signature *other_signature)
{
    char own[SIGNATURE_TEXT_LIMIT];
    char other[SIGNATURE_TEXT_LIMIT];
    coll_signature_describe(function, signature, own);
    coll_signature_describe(other_function, other_signature, other);
    const char *what = difference(signature, other_signature);
    bool is_too_long = strcmp(what, "sizes") == 0 && other_signature->bytes > signature->bytes;
    return fail(is_too_long ? MPI_ERR_TRUNCATE : MPI_ERR_NOT_SAME,
                "mismatched %s on %s: rank %d called %s, but %srank %d called %s", what, comm_name(comm),
                comm->rank, own, comm_is_inter(comm) ? "remote " : "", other_rank, other);
}

struct history_entry *history_find(const struct comm *comm, int tag)
{
    struct comm_id id = comm_own_id(comm);
    for (uint32_t age = 1; age <= HISTORY_LENGTH; age++) {
        struct history_entry *entry = &history.entries[(history.count - age) % HISTORY_LENGTH];
        if (entry->comm.slot == id.slot && entry->comm.generation == id.generation &&
            ((entry->tag ^ tag) & ~(UINT8_MAX << TAG_DIGEST_SHIFT)) == 0)
            return entry;
    }
    return NULL;
}

/* The sender's signature cannot be recovered from its digest, so this tests the usual mistake: each rank gave
 * itself, or the other, as the root. */
int history_explain_stray(const struct comm *comm, const struct match_entry *message)
{
    const struct history_entry *entry = history_find(comm, message->tag);
    char own[SIGNATURE_TEXT_LIMIT] = "an earlier collective";
    if (entry) {
        struct coll_signature guess = entry->signature;
        guess.root = guess.root == comm->rank ? message->source : comm->rank;
        if (has_root(&guess) && signature_digest(&guess) == (uint8_t)(message->tag >> TAG_DIGEST_SHIFT))
            return coll_signature_explain(comm, entry->function, &entry->signature, message->source,
                                          entry->function, &guess);
        coll_signature_describe(entry->function, &entry->signature, own);
    }
    return fail(
        MPI_ERR_NOT_SAME,
        "mismatched collectives on %s: rank %d sent data that rank %d had no use for in %s; their calls, "
        "roots or sizes differed",
        comm_name(comm), message->source, comm->rank, own);
}

/* A session's communicators outlive MPI_Finalize, so their messages may yet be received. A death or a
 * revocation leaves messages behind through no fault of the program's. */
int history_check_strays(void)
{
    const struct comm *comm;
    for (uint32_t index = 0; lost_peer_count == 0 && (comm = object_next(OBJECT_COMM, &index));) {
        const struct match_entry *first = match_first(&comm->lanes[LANE_COLLECTIVE].unexpected);
        if (first && !comm->session && !comm->closed_lanes && comm->coll_state &&
            !comm->coll_state->has_failed && schedule_is_over(comm, first->tag))
            return history_explain_stray(comm, first);
    }
    return MPI_SUCCESS;
}
