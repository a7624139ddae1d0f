/* Ops on the bits of a number. */
#include <math.h>

#include "ops/call.h"

static pb_value as_unsigned(pb_graph *graph, pb_value x) {
    int32_t width = pb_type_bits(type_of(graph, x));
    pb_type type = width == 64 ? PB_U64 : width == 32 ? PB_U32 : width == 16 ? PB_U16 : PB_U8;
    return type == type_of(graph, x) ? x : pb_node_bitcast(graph, x, type);
}

/* Neighbouring fields of 1, 2, 4 and more bits are added in pairs, until one is left. */
static pb_value count_ones(pb_graph *graph, pb_value x) {
    pb_type type = type_of(graph, x);
    pb_tuple scalar = {0};
    for (int32_t field = 1; field < pb_type_bits(type); field *= 2) {
        uint64_t pattern = UINT64_MAX / ((UINT64_C(1) << field) + 1); /* 0x55..., 0x33..., ... */
        pb_bits bits = pb_bits_from_integer(type, (int64_t)pattern);
        pb_value mask = pb_node_splat(graph, type, &scalar, bits);
        x = add(graph, both(graph, x, mask), both(graph, shifted(graph, PB_SHR, x, field), mask));
    }
    return x;
}

OP(population_count) {
    pb_value x = pb_call_input(call, 0, PB_INTEGER);
    return cast_like(graph, count_ones(graph, as_unsigned(graph, x)), x);
}

/* The highest set bit is smeared over all below it, which leaves only the zeros to count. */
OP(count_leading_zeros) {
    pb_value x = pb_call_input(call, 0, PB_INTEGER);
    pb_value smeared = as_unsigned(graph, x);
    for (int32_t count = 1; count < pb_type_bits(type_of(graph, x)); count *= 2) {
        smeared = either(graph, smeared, shifted(graph, PB_SHR, smeared, count));
    }
    return cast_like(graph, count_ones(graph, unary(graph, PB_NOT, smeared)), x);
}

/* A float's bits count its steps from the zero of its sign. */
OP(next_after) {
    pb_value x = pb_call_input(call, 0, PB_FLOAT);
    pb_value target = pb_call_input(call, 1, LIKE(0));
    pb_type type = type_of(graph, x);
    pb_value is_falling = less(graph, target, x);
    pb_value zero = choose(graph, is_falling, number(graph, x, -0.0), number(graph, x, 0));
    pb_value bits = as_unsigned(graph, choose(graph, is_zero(graph, x), zero, x));
    pb_value one = number(graph, bits, 1);
    pb_value grows =
        either(graph, is_zero(graph, x), equal(graph, is_falling, is_negative(graph, x)));
    pb_value next = choose(graph, grows, add(graph, bits, one), subtract(graph, bits, one));
    next = pb_node_bitcast(graph, next, type);

    /* As a sum it has a gradient. That is exact, but for infinities and the sign of a zero. */
    pb_value step = pb_without_gradient(graph, subtract(graph, next, x));
    pb_value is_finite = less(graph, unary(graph, PB_ABS, step), number(graph, x, INFINITY));
    pb_value is_sum = both(graph, is_finite, unequal(graph, next, number(graph, x, 0)));
    next = choose(graph, is_sum, add(graph, x, step), next);
    pb_value moves = either(graph, is_falling, less(graph, x, target));
    return choose(graph, moves, next, choose(graph, is_nan(graph, x), x, target));
}
