/* The signature of a collective: what all of its ranks must agree on, and how to say that they don't.
 *
 * Each process keeps a history of its latest collectives. A rank that waits in vain has its entry compared
 * with that of the rank that it waits for (inspect/deadlock/collective_mismatch.h), so agreeing ranks
 * exchange nothing for the check.
 */
#pragma once

#include "datatype/op.h"
#include "engine/comm_state.h"

enum collective {
    COLLECTIVE_BARRIER,
    COLLECTIVE_BROADCAST,
    COLLECTIVE_GATHER,
    COLLECTIVE_SCATTER,
    COLLECTIVE_ALLGATHER,
    COLLECTIVE_ALLTOALL,
    COLLECTIVE_REDUCE,
    COLLECTIVE_ALLREDUCE,
    COLLECTIVE_REDUCE_SCATTER,
    COLLECTIVE_SCAN,
    COLLECTIVE_EXSCAN,
    COLLECTIVE_NEIGHBOR_ALLGATHER,
    COLLECTIVE_NEIGHBOR_ALLTOALL,
    COLLECTIVE_INTERNAL, /* a step of some other call, such as MPI_Comm_split or MPI_Finalize */
};

enum { BYTES_VARY = -1 };

/* What a collective doesn't have is zero. */
struct coll_signature {
    uint8_t collective;
    uint8_t op; /* from signature_op */
    int32_t root;
    int64_t bytes; /* of the vector or of one block, or BYTES_VARY */
};

static inline uint8_t signature_op(const struct op *op)
{
    return !op ? OP_NULL : op->is_predefined ? object_index(op) : OP_PREDEFINED;
}

static inline bool coll_signatures_agree(const struct coll_signature *one, const struct coll_signature *other)
{
    return one->collective == other->collective && one->op == other->op && one->root == other->root &&
           one->bytes == other->bytes;
}

enum { SIGNATURE_TEXT_LIMIT = 128 };

/* As in "MPI_Reduce (MPI_SUM, root 2, 8 bytes)". */
void coll_signature_describe(const char *function, const struct coll_signature *signature,
                             char text[SIGNATURE_TEXT_LIMIT]);

/* Fails with a sentence that names both sides. */
COLD int signature_explain(const struct comm *comm, const char *function,
                           const struct coll_signature *signature, int other_rank, const char *other_function,
                           const struct coll_signature *other_signature);

/* A tag is, from the top: a sequence number, a digest of the signature, a flag and the form. The digest keeps
 * ranks that disagree from taking each other's data.
 *
 * Each form is numbered apart: persistent collectives by their creation, since they may start in any order,
 * and nonblocking ones because programs count on starting them on either side of a blocking one. */
enum {
    TAG_FORM_MASK = 3,
    TAG_INTER = 4, /* keeps an intercommunicator's traffic on `local` from that of `local` itself */
    TAG_DIGEST_SHIFT = 3,
    TAG_SEQUENCE_SHIFT = 11,
    TAG_SEQUENCE_MASK = INT32_MAX >> TAG_SEQUENCE_SHIFT,
    TAG_SEQUENCE_LIMIT = TAG_SEQUENCE_MASK + 1,
};

/* Short lengths are left out: such messages meet their receives, which then fail at once. The odd factors
 * make a difference in any one of the other signature show, unless two roots are a multiple of 256 apart. */
static inline uint8_t signature_digest(const struct coll_signature *signature)
{
    bool has_length = signature->bytes > KIB || signature->collective == COLLECTIVE_INTERNAL;
    uint64_t length = has_length ? (uint64_t)signature->bytes * UINT64_C(0x9e3779b97f4a7c15) >> 56 : 0;
    return signature->collective * 157U + signature->op * 71U + signature->root + length;
}

struct history_entry {
    struct comm_id comm; /* this process's own id */
    uint32_t sequence;   /* among those of its form */
    int32_t tag;
    struct coll_signature signature;
    const char *function;
    uint64_t asked;     /* a hash set of the ranks that were asked whether they agree */
    bool is_called_off; /* for a disagreement: its schedule sends and receives nothing more */
};

enum { HISTORY_LENGTH = 64 };

struct history {
    uint32_t count;
    struct history_entry entries[HISTORY_LENGTH];
};

extern INTERNAL struct history history;

/* The collective with the tag's form and sequence number, whatever its digest. NULL if it is too old. */
struct history_entry *history_find(const struct comm *comm, int tag);

/* Fails for a message of an earlier collective that this rank went through without receiving it. */
COLD int history_explain_stray(const struct comm *comm, const struct match_entry *message);

/* For MPI_Finalize: fails if any communicator holds such a message. */
int history_check_strays(void);
