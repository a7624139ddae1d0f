#include "base/type.h"

#include <math.h>
#include <string.h>

static const struct {
    const char *name;
    int32_t bits;
    pb_type_class class;
    int fraction_bits; /* of a float */
} types[PB_TYPE_END] = {
    [PB_F32] = {"f32", 32, PB_FLOAT, 23},   [PB_F16] = {"f16", 16, PB_FLOAT, 10},
    [PB_BF16] = {"bf16", 16, PB_FLOAT, 7},  [PB_F64] = {"f64", 64, PB_FLOAT, 52},
    [PB_BOOL] = {"bool", 8, PB_BOOLEAN, 0}, [PB_I8] = {"i8", 8, PB_SIGNED, 0},
    [PB_I16] = {"i16", 16, PB_SIGNED, 0},   [PB_I32] = {"i32", 32, PB_SIGNED, 0},
    [PB_I64] = {"i64", 64, PB_SIGNED, 0},   [PB_U8] = {"u8", 8, PB_UNSIGNED, 0},
    [PB_U16] = {"u16", 16, PB_UNSIGNED, 0}, [PB_U32] = {"u32", 32, PB_UNSIGNED, 0},
    [PB_U64] = {"u64", 64, PB_UNSIGNED, 0},
};

/* Row 0 is all zeros, and stands for every unknown type. */
static pb_type row(pb_type type) {
    return type > 0 && type < PB_TYPE_END ? type : 0;
}

const char *pb_type_name(pb_type type) {
    return types[row(type)].name;
}

int32_t pb_type_bits(pb_type type) {
    return types[row(type)].bits;
}

bool pb_type_is(pb_type type, pb_type_class classes) {
    return (types[row(type)].class & classes) != 0;
}

size_t pb_type_size(pb_type type) {
    return (size_t)pb_type_bits(type) / 8;
}

int64_t pb_tensor_bytes(pb_type type, const int64_t *shape, int32_t rank) {
    int64_t bytes = (int64_t)pb_type_size(type);
    for (int32_t axis = 0; axis < rank; axis++) {
        if (shape[axis] < 0 || __builtin_mul_overflow(bytes, shape[axis], &bytes)) {
            return -1;
        }
    }
    return bytes;
}

pb_type pb_type_find(const char *name) {
    for (pb_type type = 1; type < PB_TYPE_END; type++) {
        if (strcmp(types[type].name, name) == 0) {
            return type;
        }
    }
    return 0;
}

pb_type pb_type_widened(pb_type type) {
    return type == PB_F16 || type == PB_BF16 ? PB_F32 : type;
}

/* Every supported machine is little-endian, so an element is the low bytes of a pb_bits. */
pb_bits pb_bits_load(pb_type type, const void *elements, int64_t position) {
    size_t size = pb_type_size(type);
    pb_bits bits = 0;
    memcpy(&bits, (const char *)elements + (size_t)position * size, size);
    return bits;
}

void pb_bits_store(pb_type type, void *elements, int64_t position, pb_bits bits) {
    size_t size = pb_type_size(type);
    memcpy((char *)elements + (size_t)position * size, &bits, size);
}

static pb_bits all_ones(pb_type type) {
    return UINT64_MAX >> ((64 - pb_type_bits(type)) & 63);
}

/* The 16-bit floats: a sign, an exponent, and `fraction_bits` of fraction. */
enum {
    SHORT_SIGN = 0x8000
};

static int short_bias(int fraction_bits) {
    return (1 << (14 - fraction_bits)) - 1;
}

static pb_bits short_infinity(int fraction_bits) {
    return SHORT_SIGN - ((pb_bits)1 << fraction_bits);
}

static pb_bits encode_short(double value, int fraction_bits) {
    pb_bits sign = signbit(value) ? SHORT_SIGN : 0;
    pb_bits infinity = short_infinity(fraction_bits);
    if (!isfinite(value)) {
        return sign | infinity | (isnan(value) ? (pb_bits)1 << (fraction_bits - 1) : 0);
    }
    int lowest = 1 - short_bias(fraction_bits);
    int exponent = value == 0 || ilogb(value) < lowest ? lowest : ilogb(value);
    /* The significand's leading one, and any carry from rounding, add to the exponent field. */
    pb_bits significand = (pb_bits)nearbyint(ldexp(fabs(value), fraction_bits - exponent));
    pb_bits magnitude = ((pb_bits)(exponent - lowest) << fraction_bits) + significand;
    return sign | (magnitude < infinity ? magnitude : infinity);
}

static double decode_short(pb_bits bits, int fraction_bits) {
    pb_bits magnitude = bits & (SHORT_SIGN - 1);
    double value = magnitude == short_infinity(fraction_bits) ? INFINITY : NAN;
    if (magnitude < short_infinity(fraction_bits)) {
        int field = (int)(magnitude >> fraction_bits);
        int steps = field > 0 ? field - 1 : 0;
        pb_bits significand = magnitude - ((pb_bits)steps << fraction_bits);
        value = ldexp((double)significand, steps + 1 - short_bias(fraction_bits) - fraction_bits);
    }
    return bits & SHORT_SIGN ? -value : value;
}

static pb_bits saturate(pb_type type, double value) {
    bool is_signed = pb_type_is(type, PB_SIGNED);
    pb_bits highest = all_ones(type) >> is_signed;
    double end = ldexp(1, pb_type_bits(type) - is_signed);
    if (value >= end) {
        return highest;
    }
    if (value > 0) {
        return (pb_bits)value;
    }
    if (!is_signed || isnan(value)) {
        return 0;
    }
    return value <= -end ? highest + 1 : (pb_bits)(int64_t)value & all_ones(type);
}

pb_bits pb_bits_from_real(pb_type type, double value) {
    float single = (float)value;
    switch (type) {
    case PB_F64:
        return pb_bits_load(type, &value, 0);
    case PB_F32:
        return pb_bits_load(type, &single, 0);
    case PB_F16:
    case PB_BF16:
        /* Through f32, as generated code does it. */
        return encode_short(single, types[type].fraction_bits);
    case PB_BOOL:
        return value != 0;
    default:
        return saturate(type, value);
    }
}

pb_bits pb_bits_from_integer(pb_type type, int64_t value) {
    if (pb_type_is(type, PB_FLOAT)) {
        return pb_bits_from_real(type, type == PB_F64 ? (double)value : (float)value);
    }
    return type == PB_BOOL ? value != 0 : (pb_bits)value & all_ones(type);
}

double pb_bits_to_real(pb_type type, pb_bits bits) {
    float single;
    double value;
    switch (type) {
    case PB_F64:
        pb_bits_store(type, &value, 0, bits);
        return value;
    case PB_F32:
        pb_bits_store(type, &single, 0, bits);
        return single;
    case PB_F16:
    case PB_BF16:
        return decode_short(bits, types[type].fraction_bits);
    default:
        return type == PB_U64 ? (double)bits : (double)pb_bits_to_integer(type, bits);
    }
}

int64_t pb_bits_to_integer(pb_type type, pb_bits bits) {
    if (pb_type_is(type, PB_FLOAT)) {
        return (int64_t)saturate(PB_I64, pb_bits_to_real(type, bits));
    }
    bool negative = pb_type_is(type, PB_SIGNED) && bits > all_ones(type) >> 1;
    return type == PB_BOOL ? bits != 0 : (int64_t)(negative ? bits | ~all_ones(type) : bits);
}

pb_bits pb_bits_cast(pb_type to, pb_type from, pb_bits bits) {
    if (to == from) {
        return bits;
    }
    if (pb_type_is(from, PB_FLOAT)) {
        return pb_bits_from_real(to, pb_bits_to_real(from, bits));
    }
    if (from == PB_U64 && pb_type_is(to, PB_FLOAT)) {
        return pb_bits_from_real(to, to == PB_F64 ? (double)bits : (float)bits);
    }
    return pb_bits_from_integer(to, pb_bits_to_integer(from, bits));
}
