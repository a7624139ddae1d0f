/* Reads the wire format of protocol buffers, in place. Bytes that are not a well-formed message are
 * a PB_CORRUPT failure in the arena. */
#ifndef PB_IMPORT_ONNX_PROTO_PROTOBUF_H
#define PB_IMPORT_ONNX_PROTO_PROTOBUF_H

#include "base/vector.h"

typedef enum pb_wire_type {
    PB_WIRE_VARINT = 0,
    PB_WIRE_FIXED64 = 1,
    PB_WIRE_BYTES = 2,
    PB_WIRE_FIXED32 = 5,
} pb_wire_type;

typedef struct pb_message {
    pb_arena *arena;
    pb_bytes bytes;
} pb_message;

/* A cursor over the occurrences of one field of a message. */
typedef struct pb_field {
    pb_message rest;
    uint32_t number;

    pb_wire_type wire_type;
    uint64_t bits;  /* of a number */
    pb_bytes bytes; /* of a string, a message or a packed list */
} pb_field;

bool pb_field_next(pb_field *field);
#define PB_EACH_FIELD(field, message, number)                                                      \
    for (pb_field field = {(message), (number)}; pb_field_next(&(field));)

/* Each fails if the field has another wire type. */
pb_message pb_field_message(const pb_field *field);
const char *pb_field_string(const pb_field *field); /* a terminated copy, with no zero byte in it */

bool pb_message_has(pb_message message, uint32_t number);

/* A field's last occurrence. An absent one is `fallback`, or empty with NULL as its data, or "". */
int64_t pb_message_integer(pb_message message, uint32_t number, int64_t fallback);
pb_message pb_message_child(pb_message message, uint32_t number);
const char *pb_message_string(pb_message message, uint32_t number);

/* A cursor over all the numbers of a repeated field, whether it is packed or not. */
typedef struct pb_numbers {
    pb_field field;
    pb_wire_type wire_type;
    pb_message packed; /* what is left of the occurrence in hand */
    uint64_t bits;
} pb_numbers;

bool pb_numbers_next(pb_numbers *numbers);
#define PB_EACH_NUMBER(at, message, number, wire_type)                                             \
    for (pb_numbers at = {{(message), (number)}, (wire_type)}; pb_numbers_next(&(at));)

#endif
