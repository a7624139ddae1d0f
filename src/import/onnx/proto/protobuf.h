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

/* A cursor over the fields of one message:
 *
 *     for (pb_field field = pb_fields(arena, message); pb_field_next(&field);) { ... }
 */
typedef struct pb_field {
    pb_arena *arena;
    pb_bytes rest;

    uint32_t number;
    pb_wire_type wire_type;
    uint64_t bits;  /* of a number */
    pb_bytes bytes; /* of a string, a message or a packed list */
} pb_field;

pb_field pb_fields(pb_arena *arena, pb_bytes message);
bool pb_field_next(pb_field *field);

/* Each fails if the field has another wire type. */
int64_t pb_field_integer(const pb_field *field);
pb_bytes pb_field_bytes(const pb_field *field);
pb_field pb_field_open(const pb_field *field); /* the fields of a nested message */

/* A terminated copy. Fails if the string holds a zero byte. */
const char *pb_field_string(const pb_field *field);

/* A cursor over the numbers in one occurrence of a repeated field, whether it is packed or not. */
typedef struct pb_numbers {
    pb_field field;
    pb_wire_type wire_type;
    bool holds_single;
    uint64_t bits;
} pb_numbers;

pb_numbers pb_field_numbers(const pb_field *field, pb_wire_type wire_type);
bool pb_numbers_next(pb_numbers *numbers);

#endif
