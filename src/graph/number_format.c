#include "graph/number_format.h"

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
