/* A message is a list of fields, each a key (its number and wire type) and a payload. Every read
 * goes through `take`, the one place that checks bounds. */
#include "import/onnx/proto/protobuf.h"

#include <string.h>

enum {
    WIRE_TYPE_BITS = 3,
    LARGEST_FIELD_NUMBER = (1 << 29) - 1,
};

static _Noreturn void malformed(const pb_field *field, const char *cause) {
    pb_fail(field->arena, PB_CORRUPT, "the file is cut, altered or not in ONNX's format (%s)",
            cause);
}

static const uint8_t *take(pb_field *field, uint64_t size) {
    if (size > field->rest.size) {
        malformed(field, "a field runs past the end of its message");
    }
    const uint8_t *start = field->rest.data;
    field->rest = (pb_bytes){start + size, field->rest.size - size};
    return start;
}

/* Seven bits a byte, lowest first; the top bit says that more follow. */
static uint64_t take_varint(pb_field *field) {
    uint64_t bits = 0;
    for (int32_t shift = 0; shift < 64; shift += 7) {
        uint8_t byte = *take(field, 1);
        bits |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) {
            return bits;
        }
    }
    malformed(field, "a number has more than 64 bits");
}

static uint64_t take_number(pb_field *field, pb_wire_type wire_type) {
    if (wire_type == PB_WIRE_VARINT) {
        return take_varint(field);
    }
    size_t size = wire_type == PB_WIRE_FIXED32 ? 4 : 8;
    const uint8_t *bytes = take(field, size);
    uint64_t bits = 0;
    for (size_t i = 0; i < size; i++) {
        bits |= (uint64_t)bytes[i] << (8 * i);
    }
    return bits;
}

pb_field pb_fields(pb_arena *arena, pb_bytes message) {
    return (pb_field){.arena = arena, .rest = message};
}

bool pb_field_next(pb_field *field) {
    if (field->rest.size == 0) {
        return false;
    }
    uint64_t key = take_varint(field);
    uint64_t number = key >> WIRE_TYPE_BITS;
    if (number == 0 || number > LARGEST_FIELD_NUMBER) {
        malformed(field, "a field has no valid number");
    }
    field->number = (uint32_t)number;
    field->wire_type = (pb_wire_type)(key & ((1 << WIRE_TYPE_BITS) - 1));
    switch (field->wire_type) {
    case PB_WIRE_VARINT:
    case PB_WIRE_FIXED32:
    case PB_WIRE_FIXED64:
        field->bits = take_number(field, field->wire_type);
        return true;
    case PB_WIRE_BYTES:
        field->bytes.size = take_varint(field);
        field->bytes.data = take(field, field->bytes.size);
        return true;
    }
    malformed(field, "a field has an unknown encoding");
}

static void require_wire_type(const pb_field *field, pb_wire_type wire_type) {
    if (field->wire_type != wire_type) {
        malformed(field, "a field has the wrong encoding");
    }
}

int64_t pb_field_integer(const pb_field *field) {
    require_wire_type(field, PB_WIRE_VARINT);
    return (int64_t)field->bits;
}

pb_bytes pb_field_bytes(const pb_field *field) {
    require_wire_type(field, PB_WIRE_BYTES);
    return field->bytes;
}

pb_field pb_field_open(const pb_field *field) {
    return pb_fields(field->arena, pb_field_bytes(field));
}

const char *pb_field_string(const pb_field *field) {
    pb_bytes bytes = pb_field_bytes(field);
    if (memchr(bytes.data, 0, bytes.size)) {
        malformed(field, "a name holds a zero byte");
    }
    return memcpy(PB_NEW(field->arena, char, bytes.size + 1), bytes.data, bytes.size);
}

pb_numbers pb_field_numbers(const pb_field *field, pb_wire_type wire_type) {
    if (field->wire_type == wire_type) {
        return (pb_numbers){.holds_single = true, .bits = field->bits};
    }
    return (pb_numbers){.field = pb_field_open(field), .wire_type = wire_type};
}

bool pb_numbers_next(pb_numbers *numbers) {
    if (numbers->holds_single) {
        numbers->holds_single = false;
        return true;
    }
    if (numbers->field.rest.size == 0) {
        return false;
    }
    numbers->bits = take_number(&numbers->field, numbers->wire_type);
    return true;
}
