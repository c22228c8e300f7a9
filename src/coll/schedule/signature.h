/* The signature of a collective: the arguments that all ranks must agree on, and the errors for a mismatch.
 *
 * Each process keeps a history of its latest collectives. After a long wait, a rank's entry is compared with
 * that of the rank that it waits for (inspect/deadlock/collective_mismatch.h), so the check sends no messages
 * while collectives complete promptly.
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

/* Fields that do not apply to a collective are zero. */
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
COLD int coll_signature_explain(const struct comm *comm, const char *function,
                                const struct coll_signature *signature, int other_rank,
                                const char *other_function, const struct coll_signature *other_signature);

/* From its highest bit down, a tag holds a sequence number, a digest of the signature, a flag and the form.
 * The digest keeps ranks that disagree from taking each other's data, unless its 8 bits collide.
 *
 * Each form has its own sequence. Persistent collectives are numbered at creation, since they may start in
 * any order. Programs rely on starting a nonblocking one before a blocking one on some ranks, and after it on
 * others.
 */
enum {
    TAG_FORM_MASK = 3,
    TAG_INTER = 4, /* separates an intercommunicator's messages on `local` from those of `local` itself */
    TAG_DIGEST_SHIFT = 3,
    TAG_SEQUENCE_SHIFT = 11,
    TAG_SEQUENCE_MASK = INT32_MAX >> TAG_SEQUENCE_SHIFT,
    TAG_SEQUENCE_LIMIT = TAG_SEQUENCE_MASK + 1,
};

/* Short lengths are left out, so that such messages match their receives, which then fail at once. The
 * factors are odd, so a difference in just one other field changes the digest, except for roots a multiple of
 * 256 apart. */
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
    uint64_t asked;    /* a hash set of the ranks that were asked whether they agree */
    bool is_cancelled; /* after a mismatch: its schedule sends and receives nothing more */
};

enum { HISTORY_LENGTH = 64 };

struct history {
    uint32_t count;
    struct history_entry entries[HISTORY_LENGTH];
};

extern INTERNAL struct history history;

/* The collective with the tag's form and sequence number, whatever its digest. NULL if it is too old. */
struct history_entry *history_find(const struct comm *comm, int tag);

/* Fails for a stray message: one of an earlier collective that this rank finished without receiving it. */
COLD int history_explain_stray(const struct comm *comm, const struct match_entry *message);

/* For MPI_Finalize: fails if any communicator holds such a message. */
int history_check_strays(void);
