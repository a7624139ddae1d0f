/* Packing small codes into words, least significant first. */
#include "ops/math/packing.h"

#include "ops/call.h"

/* ---- The codes of a number format ---- */

pb_value pb_unpack_codes(pb_graph *graph, const pb_format_info *format, pb_value bytes,
                         pb_index count) {
    if (format->stored_bits == CHAR_BIT) {
        return bytes;
    }
    pb_index_pool *pool = graph->indices;
    int32_t last = rank_of(graph, bytes) - 1;
    pb_tuple shape = replaced(shape_of(graph, bytes), last, count);
    pb_tuple at = coordinates(graph, shape);
    pb_index fields = fixed(graph, CHAR_BIT / format->stored_bits);
    pb_value own =
        view(graph, bytes, shape, replaced(at, last, pb_index_div(pool, at.at[last], fields)));
    pb_value shift =
        indexed(graph, shape,
                pb_index_times(pool, pb_index_mod(pool, at.at[last], fields), format->stored_bits));
    return pb_elementwise(graph, PB_SHR, own, cast_like(graph, shift, own), PB_NONE);
}

/* ---- The ops pack and unpack ---- */

/* Codes are the digits of groups, and the groups' bits follow each other through the words. Both
 * directions work on the last axis, in u64. */
typedef struct packing {
    int64_t radix;
    int64_t group_size;
    int64_t group_bits;
    pb_value place_values; /* of each digit in a group */
} packing;

static packing read_packing(const pb_call *call) {
    enum {
        CODE_BITS = 8,
        MOST_DIGITS = 63
    };
    pb_graph *graph = call->graph;
    bool by_bits = pb_call_attribute(call, "bits") != NULL;
    PB_REQUIRE(graph,
               by_bits == !pb_call_attribute(call, "radix") &&
                   by_bits == !pb_call_attribute(call, "group_size"),
               "give either the attribute 'bits', or both 'radix' and 'group_size'");
    int64_t bits = by_bits ? pb_call_size(call, "bits", 1) : 0;
    int64_t radix = by_bits ? 0 : pb_call_size(call, "radix", 2);
    PB_REQUIRE(graph, bits <= CODE_BITS && radix <= UINT8_MAX + 1, "a code must fit a byte");
    packing form = {by_bits ? INT64_C(1) << bits : radix,
                    by_bits ? 1 : pb_call_size(call, "group_size", 1)};

    int64_t place_values[MOST_DIGITS];
    int64_t limit = 1;
    for (int64_t digit = 0; digit < form.group_size; digit++) {
        place_values[digit] = limit;
        PB_REQUIRE(graph, !__builtin_mul_overflow(limit, form.radix, &limit),
                   "a group must fit 63 bits");
    }
    form.group_bits = 64 - __builtin_clzll((uint64_t)limit - 1);
    form.place_values =
        cast(graph, pb_integers_literal(graph, place_values, (int32_t)form.group_size), PB_U64);
    return form;
}

/* For x[..., n], the shape [..., count, width] and each element's place in a flat [count * width].
 */
static pb_tuple grouped_shape(pb_graph *graph, pb_value x, pb_index count, int64_t width,
                              pb_index *place) {
    int32_t last = rank_of(graph, x) - 1;
    pb_tuple shape =
        joined(graph, replaced(shape_of(graph, x), last, count), TUPLE(fixed(graph, width)));
    pb_tuple at = coordinates(graph, shape);
    *place = pb_index_add(graph->indices, pb_index_times(graph->indices, at.at[last], width),
                          at.at[last + 1]);
    return shape;
}

/* x at `position` of its last axis, or 0 beyond it, throughout a grouped shape. */
static pb_value read_at(pb_graph *graph, pb_value x, pb_tuple shape, pb_index position) {
    pb_tuple leading = part(coordinates(graph, shape), 0, shape.rank - 2);
    return pb_padded_view(graph, x, shape, joined(graph, leading, TUPLE(position)), 0);
}

/* Cuts the bits of x, `from_bits` an element, into `count` elements of `to_bits`. */
static pb_value regroup_bits(pb_graph *graph, pb_value x, int64_t from_bits, int64_t to_bits,
                             pb_index count) {
    pb_index_pool *pool = graph->indices;
    pb_index bit = PB_NO_INDEX;
    pb_tuple shape = grouped_shape(graph, x, count, to_bits, &bit);
    pb_value source = read_at(graph, x, shape, pb_index_div(pool, bit, fixed(graph, from_bits)));
    pb_value from = cast(
        graph, indexed(graph, shape, pb_index_mod(pool, bit, fixed(graph, from_bits))), PB_U64);
    pb_value to = cast(graph, positions(graph, shape, shape.rank - 1), PB_U64);
    pb_value lowest =
        both(graph, pb_elementwise(graph, PB_SHR, source, from, PB_NONE), number(graph, x, 1));
    return reduce(graph, PB_OR, pb_elementwise(graph, PB_SHL, lowest, to, PB_NONE),
                  axis_bit(shape.rank - 1));
}

static pb_index word_count(pb_graph *graph, const packing *form, pb_index groups, pb_type word) {
    PB_REQUIRE(graph, word == PB_U8 || word == PB_U32, "words must be u8 or u32, but are %s",
               pb_type_name(word));
    return pb_index_ceiling_div(graph->indices,
                                pb_index_times(graph->indices, groups, form->group_bits),
                                pb_type_bits(word));
}

OP(pack) {
    packing form = read_packing(call);
    pb_value x = pb_call_input(call, 0, PB_INTEGER);
    int32_t last = rank_of(graph, x) - 1;
    int32_t axis = pb_call_axis(call, last + 1);
    pb_value codes = cast(graph, pb_move_axis(graph, x, axis, last), PB_U64);
    pb_index count =
        pb_index_ceiling_div(graph->indices, extent_of(graph, x, axis), form.group_size);
    pb_index code = PB_NO_INDEX;
    pb_tuple shape = grouped_shape(graph, codes, count, form.group_size, &code);
    pb_value groups = reduce(graph, PB_ADD,
                             multiply(graph, read_at(graph, codes, shape, code), form.place_values),
                             axis_bit(last + 1));

    pb_type word = pb_call_type(call, "output_type", 0);
    pb_value words = regroup_bits(graph, groups, form.group_bits, pb_type_bits(word),
                                  word_count(graph, &form, count, word));
    return pb_move_axis(graph, cast(graph, words, word), last, axis);
}

OP(unpack) {
    packing form = read_packing(call);
    pb_value x = call->inputs[0];
    pb_type word = type_of(graph, x);
    int32_t last = rank_of(graph, x) - 1;
    int32_t axis = pb_call_axis(call, last + 1);
    pb_index length = pb_call_known_size(call, 1, "the count is negative");
    pb_index count = pb_index_ceiling_div(graph->indices, length, form.group_size);
    pb_same_size(graph, extent_of(graph, x, axis), word_count(graph, &form, count, word),
                 "the words given and those that the count needs");
    pb_value words = cast(graph, pb_move_axis(graph, x, axis, last), PB_U64);
    pb_value groups = regroup_bits(graph, words, pb_type_bits(word), form.group_bits, count);

    pb_value shifted = divide(graph, unsqueezed(graph, groups, last + 1), form.place_values);
    pb_value digits =
        pb_floored_remainder(graph, shifted, number(graph, shifted, (double)form.radix));
    pb_tuple shape = replaced(shape_of(graph, groups), last,
                              pb_index_times(graph->indices, count, form.group_size));
    pb_value codes =
        pb_node_slice(graph, reshape(graph, digits, shape), last, fixed(graph, 0), length);
    return pb_move_axis(graph, cast(graph, codes, PB_U8), last, axis);
}
