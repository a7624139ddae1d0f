#include "graph/number_format.h"

#include <math.h>

const pb_format_info pb_format_infos[PB_FORMAT_COUNT] = {
#define X(identifier, ...) {PB_FORMAT_##identifier, __VA_ARGS__},
    PB_NUMBER_FORMATS(X)
#undef X
};

const pb_format_info *pb_format_info_of(pb_number_format format) {
    return &pb_format_infos[__builtin_ctz(format)];
}

const char *pb_format_name(pb_number_format format) {
    return pb_format_info_of(format)->name;
}

pb_number_format pb_format_of_type(pb_type type) {
    for (const pb_format_info *row = pb_format_infos; row < pb_format_infos + PB_FORMAT_COUNT;
         row++) {
        if (row->type == type && row->bits == pb_type_bits(type) && pb_type_is(type, row->class)) {
            return row->format;
        }
    }
    return 0;
}

int32_t pb_format_bias(const pb_format_info *format) {
    int32_t exponent_bits = format->bits - 1 - format->fraction_bits;
    return (1 << (exponent_bits - 1)) - 1;
}

static double decode(const pb_format_info *format, pb_bits code) {
    int32_t half = 1 << (format->bits - 1);
    int32_t low = (int32_t)code & (half - 1);
    int32_t top = (int32_t)code & half;
    if (format->class == PB_UNSIGNED) {
        return low + top;
    }
    if (format->class == PB_SIGNED) {
        return format->bits < CHAR_BIT ? low + top - half : low - top;
    }
    /* Subnormal numbers have the steps of the least exponent, and no leading one. */
    int32_t field = low >> format->fraction_bits;
    int32_t doublings = field > 0 ? field - 1 : 0;
    double size = ldexp(low - (doublings << format->fraction_bits),
                        doublings + 1 - pb_format_bias(format) - format->fraction_bits);
    return top ? -size : size;
}

pb_bits pb_dequantize_bits(pb_number_format format, pb_type type, const pb_bits *operands) {
    pb_type wide = pb_type_widened(type);
    double number = decode(pb_format_info_of(format), operands[0]);
    pb_bits pair[] = {pb_type_is(type, PB_FLOAT) ? pb_bits_from_real(wide, number)
                                                 : pb_bits_from_integer(wide, (int64_t)number),
                      pb_bits_cast(wide, type, operands[1])};
    pair[0] = pb_scalar_evaluate(PB_SUB, wide, wide, pair);
    pair[1] = pb_bits_cast(wide, type, operands[2]);
    return pb_bits_cast(type, wide, pb_scalar_evaluate(PB_MUL, wide, wide, pair));
}
