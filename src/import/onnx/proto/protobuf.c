/* A message is a list of fields, each a key (its number and wire type) and a payload. Every read
 * goes through `take`, the one place that checks bounds. */
#include "import/onnx/proto/protobuf.h"

#include <string.h>

enum {
    WIRE_TYPE_BITS = 3,
    LARGEST_FIELD_NUMBER = (1 << 29) - 1,
};

static _Noreturn void malformed(const pb_message *rest, const char *cause) {
    pb_fail(rest->arena, PB_CORRUPT, "the file is cut, altered or not in ONNX's format (%s)",
            cause);
}

static const uint8_t *take(pb_message *rest, uint64_t size) {
    if (size > rest->bytes.size) {
        malformed(rest, "a field runs past the end of its message");
    }
    const uint8_t *start = rest->bytes.data;
    rest->bytes = (pb_bytes){start + size, rest->bytes.size - size};
    return start;
}

/* Seven bits a byte, lowest first; the top bit says that more follow. */
static uint64_t take_varint(pb_message *rest) {
    uint64_t bits = 0;
    for (int32_t shift = 0; shift < 64; shift += 7) {
        uint8_t byte = *take(rest, 1);
        bits |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) {
            return bits;
        }
    }
    malformed(rest, "a number has more than 64 bits");
}

static uint64_t take_number(pb_message *rest, pb_wire_type wire_type) {
    if (wire_type == PB_WIRE_VARINT) {
        return take_varint(rest);
    }
    size_t size = wire_type == PB_WIRE_FIXED32 ? 4 : 8;
    const uint8_t *bytes = take(rest, size);
    uint64_t bits = 0;
    for (size_t i = 0; i < size; i++) {
        bits |= (uint64_t)bytes[i] << (8 * i);
    }
    return bits;
}

/* Reads the next field, whichever it is, and gives its number. */
static uint32_t take_field(pb_field *field) {
    pb_message *rest = &field->rest;
    uint64_t key = take_varint(rest);
    uint64_t number = key >> WIRE_TYPE_BITS;
    if (number == 0 || number > LARGEST_FIELD_NUMBER) {
        malformed(rest, "a field has no valid number");
    }
    field->wire_type = (pb_wire_type)(key & ((1 << WIRE_TYPE_BITS) - 1));
    switch (field->wire_type) {
    case PB_WIRE_VARINT:
    case PB_WIRE_FIXED32:
    case PB_WIRE_FIXED64:
        field->bits = take_number(rest, field->wire_type);
        return (uint32_t)number;
    case PB_WIRE_BYTES:
        field->bytes.size = take_varint(rest);
        field->bytes.data = take(rest, field->bytes.size);
        return (uint32_t)number;
    }
    malformed(rest, "a field has an unknown encoding");
}

bool pb_field_next(pb_field *field) {
    while (field->rest.bytes.size > 0) {
        if (take_field(field) == field->number) {
            return true;
        }
    }
    return false;
}

static void require_wire_type(const pb_field *field, pb_wire_type wire_type) {
    if (field->wire_type != wire_type) {
        malformed(&field->rest, "a field has the wrong encoding");
    }
}

pb_message pb_field_message(const pb_field *field) {
    require_wire_type(field, PB_WIRE_BYTES);
    return (pb_message){field->rest.arena, field->bytes};
}

const char *pb_field_string(const pb_field *field) {
    pb_bytes bytes = pb_field_message(field).bytes;
    if (memchr(bytes.data, 0, bytes.size)) {
        malformed(&field->rest, "a name holds a zero byte");
    }
    return memcpy(PB_NEW(field->rest.arena, char, bytes.size + 1), bytes.data, bytes.size);
}

bool pb_message_has(pb_message message, uint32_t number) {
    return pb_field_next(&(pb_field){message, number});
}

int64_t pb_message_integer(pb_message message, uint32_t number, int64_t fallback) {
    int64_t value = fallback;
    PB_EACH_FIELD (field, message, number) {
        require_wire_type(&field, PB_WIRE_VARINT);
        value = (int64_t)field.bits;
    }
    return value;
}

pb_message pb_message_child(pb_message message, uint32_t number) {
    pb_message child = {message.arena};
    PB_EACH_FIELD (field, message, number) {
        child = pb_field_message(&field);
    }
    return child;
}

const char *pb_message_string(pb_message message, uint32_t number) {
    const char *string = "";
    PB_EACH_FIELD (field, message, number) {
        string = pb_field_string(&field);
    }
    return string;
}

bool pb_numbers_next(pb_numbers *numbers) {
    while (numbers->packed.bytes.size == 0) {
        if (!pb_field_next(&numbers->field)) {
            return false;
        }
        if (numbers->field.wire_type == numbers->wire_type) {
            numbers->bits = numbers->field.bits;
            return true;
        }
        numbers->packed = pb_field_message(&numbers->field);
    }
    numbers->bits = take_number(&numbers->packed, numbers->wire_type);
    return true;
}
