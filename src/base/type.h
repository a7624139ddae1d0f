/* Element types, and single elements of them. */
#ifndef PB_BASE_TYPE_H
#define PB_BASE_TYPE_H

#include <stdbool.h>

#include "pb.h"

enum {
    PB_TYPE_END = PB_U64 + 1,
    PB_MAX_RANK = 16,
};

/* One bit each, so that a set of classes is a mask. */
typedef enum pb_type_class {
    PB_FLOAT = 1,
    PB_SIGNED = 2,
    PB_UNSIGNED = 4,
    PB_BOOLEAN = 8,
    PB_INTEGER = PB_SIGNED | PB_UNSIGNED,
    PB_NUMBER = PB_FLOAT | PB_INTEGER,
    PB_ANY_CLASS = PB_NUMBER | PB_BOOLEAN,
} pb_type_class;

bool pb_type_is(pb_type type, pb_type_class classes); /* false for an unknown type */
size_t pb_type_size(pb_type type);                    /* in bytes */
pb_type pb_type_find(const char *name);               /* 0 for an unknown name */

/* The bytes of a tensor; -1 if an extent is negative, or they overflow. */
int64_t pb_tensor_bytes(pb_type type, const int64_t *shape, int32_t rank);

/* The type that arithmetic on `type` is done in: f32 for the 16-bit floats, else itself. */
pb_type pb_type_widened(pb_type type);

/* One element as it is stored, zero-extended. */
typedef uint64_t pb_bits;

pb_bits pb_bits_load(pb_type type, const void *elements, int64_t position);
void pb_bits_store(pb_type type, void *elements, int64_t position, pb_bits bits);

/* Conversions with the rules of a cast: floats round to nearest even, a float saturates to an
 * integer (NaN gives 0), integers wrap, and anything but zero is true. */
pb_bits pb_bits_from_real(pb_type type, double value);
pb_bits pb_bits_from_integer(pb_type type, int64_t value);
double pb_bits_to_real(pb_type type, pb_bits bits);
int64_t pb_bits_to_integer(pb_type type, pb_bits bits);
pb_bits pb_bits_cast(pb_type to, pb_type from, pb_bits bits);

#endif
