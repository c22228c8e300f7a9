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
extern INTERNAL int control_socket_descriptor;

struct boot_callbacks {
    /* Gets each CONTROL_FAULT_MESSAGE from control_socket_poll, whose caller never sees one. */
    void (*fault_message)(struct reader *fields);
};

extern INTERNAL struct boot_callbacks boot_callbacks;

/* Starts a message, to which the caller adds the fields. */
struct writer control_socket_message(enum control_kind kind);

/* Sends the message and frees it. */
int control_socket_send(struct writer *message);
int control_socket_send_kind(enum control_kind kind);

/* Blocks until a reply of this kind arrives. Other replies are kept for control_socket_poll. */
int control_socket_await(enum control_kind kind, struct control_reply *reply);

/* Takes the next reply if there is one. */
int control_socket_poll(struct control_reply *reply, bool *found);

/* Takes the latest probe, if one has come and no other reply is waiting before it. The functions above set
 * probes aside for this one. */
bool control_socket_take_probe(struct probe *probe);

void control_socket_close(void);
