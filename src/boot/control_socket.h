/* This process's end of the socket to mpiexec (wire/control_protocol.h). */
#pragma once

#include "wire/codec.h"
#include "wire/control_protocol.h"

struct control_reply {
    enum control_kind kind;
    struct reader fields; /* points into `bytes` */
    uint8_t bytes[CONTROL_REPLY_LIMIT];
};

/* The socket, or -1 while there is no mpiexec. */
extern INTERNAL int line_descriptor;

/* Gets each CONTROL_PARCEL from line_poll, whose caller never sees one. */
extern INTERNAL void (*line_parcel_handler)(struct reader *fields);

/* A message that holds its kind so far. */
struct writer line_message(enum control_kind kind);

/* Sends the message and frees it. */
int line_send(struct writer *message);
int line_send_kind(enum control_kind kind);

/* Blocks for the next reply of this kind. Others stay for line_poll, and the socket becomes readable. */
int line_await(enum control_kind kind, struct control_reply *reply);

/* Takes the next reply if there is one. */
int line_poll(struct control_reply *reply, bool *found);

/* Takes the latest probe, if one has come and no other reply is waiting before it. The functions above set
 * probes aside for this one. */
bool line_take_probe(struct probe *probe);

void line_close(void);
