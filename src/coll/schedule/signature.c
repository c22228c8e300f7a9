#include "coll/schedule/signature.h"

#include <inttypes.h>
#include <stdio.h>

#include "coll/schedule/schedule.h"
#include "engine/peer.h"

struct journal journal;

static bool has_root(const struct terms *terms)
{
    return terms->collective == COLLECTIVE_BROADCAST || terms->collective == COLLECTIVE_GATHER ||
           terms->collective == COLLECTIVE_SCATTER || terms->collective == COLLECTIVE_REDUCE;
}

static const char *op_name(uint8_t op)
{
    if (op == OP_NULL)
        return "";
    return op < OP_PREDEFINED ? abi_predefined[OBJECT_OP][op].name : "a user's operation";
}

void terms_describe(const char *function, const struct terms *terms, char text[TERMS_TEXT_LIMIT])
{
    char root[32] = "";
    char bytes[32] = "";
    if (has_root(terms) && terms->root >= 0)
        snprintf(root, sizeof root, ", root %d", terms->root);
    if (terms->bytes >= 0 && terms->collective != COLLECTIVE_BARRIER &&
        terms->collective != COLLECTIVE_SERVICE)
        snprintf(bytes, sizeof bytes, ", %" PRId64 " bytes", terms->bytes);
    char list[TERMS_TEXT_LIMIT / 2 + 16];
    if (snprintf(list, sizeof list, "%s%s%s%s", terms->op ? ", " : "", op_name(terms->op), root, bytes) > 0)
        snprintf(text, TERMS_TEXT_LIMIT, "%.40s (%s)", function, list + strlen(", "));
    else
        snprintf(text, TERMS_TEXT_LIMIT, "%s", function);
}

static const char *difference(const struct terms *one, const struct terms *other)
{
    if (one->collective != other->collective || one->collective == COLLECTIVE_SERVICE ||
        (one->bytes == BYTES_VARY) != (other->bytes == BYTES_VARY))
        return "calls";
    if (one->root != other->root)
        return "roots";
    return one->op != other->op ? "operations" : "sizes";
}

int terms_explain(const struct comm *comm, const char *function, const struct terms *terms, int other_rank,
                  const char *other_function, const struct terms *other_terms)
{
    char own[TERMS_TEXT_LIMIT];
    char other[TERMS_TEXT_LIMIT];
    terms_describe(function, terms, own);
    terms_describe(other_function, other_terms, other);
    const char *what = difference(terms, other_terms);
    bool is_too_long = strcmp(what, "sizes") == 0 && other_terms->bytes > terms->bytes;
    return fail(is_too_long ? MPI_ERR_TRUNCATE : MPI_ERR_NOT_SAME,
                "mismatched %s on %s: rank %d called %s, but %srank %d called %s", what, comm_name(comm),
                comm->rank, own, comm_is_inter(comm) ? "remote " : "", other_rank, other);
}

struct journal_entry *journal_find(const struct comm *comm, int tag)
{
    struct comm_id id = comm_own_id(comm);
    for (uint32_t age = 1; age <= JOURNAL_LENGTH; age++) {
        struct journal_entry *entry = &journal.entries[(journal.count - age) % JOURNAL_LENGTH];
        if (entry->comm.slot == id.slot && entry->comm.generation == id.generation &&
            ((entry->tag ^ tag) & ~(UINT8_MAX << TAG_DIGEST_SHIFT)) == 0)
            return entry;
    }
    return NULL;
}

/* The digest cannot be undone, but the usual cause can be tried: each rank took itself, or the other, for the
 * root. */
int journal_explain_stray(const struct comm *comm, const struct match_entry *message)
{
    const struct journal_entry *entry = journal_find(comm, message->tag);
    char own[TERMS_TEXT_LIMIT] = "an earlier collective";
    if (entry) {
        struct terms guess = entry->terms;
        guess.root = guess.root == comm->rank ? message->source : comm->rank;
        if (has_root(&guess) && terms_digest(&guess) == (uint8_t)(message->tag >> TAG_DIGEST_SHIFT))
            return terms_explain(comm, entry->function, &entry->terms, message->source, entry->function,
                                 &guess);
        terms_describe(entry->function, &entry->terms, own);
    }
    return fail(
        MPI_ERR_NOT_SAME,
        "mismatched collectives on %s: rank %d sent data that rank %d had no use for in %s; their calls, "
        "roots or sizes differed",
        comm_name(comm), message->source, comm->rank, own);
}

/* A session's communicators outlive MPI_Finalize, so their messages may yet be received. A death or a
 * revocation leaves messages behind through no fault of the program's. */
int journal_check_strays(void)
{
    const struct comm *comm;
    for (uint32_t index = 0; lost_peer_count == 0 && (comm = object_next(OBJECT_COMM, &index));) {
        const struct match_entry *first = match_first(&comm->lanes[LANE_COLLECTIVE].unexpected);
        if (first && !comm->session && !comm->closed_lanes && comm->coll_state &&
            !comm->coll_state->has_failed && plan_is_over(comm, first->tag))
            return journal_explain_stray(comm, first);
    }
    return MPI_SUCCESS;
}
