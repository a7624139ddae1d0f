/* The same cases for every number format whose codes fit a byte. Codes are random bytes, so the
 * bits above a narrow one are set too. */
#include "conformance/cases.h"
#include "ops/tensor.h"
#include "support/random.h"

enum {
    DEPTH = 256,
    COLUMNS = 136,
    GROUP = 32,
};

static pb_value input(pb_graph *graph, const char *name, pb_type type, pb_tuple shape) {
    return pb_node_input(graph, name, type, &shape);
}

static pb_value random_bytes(pb_graph *graph, const char *name, pb_type type, pb_tuple shape) {
    int64_t count = pb_index_typical(graph->indices, volume(graph, shape));
    uint64_t seed = (uint64_t)count + (uint64_t)name[0];
    uint8_t *bytes = PB_NEW(graph->arena, uint8_t, count);
    for (int64_t i = 0; i < count; i++) {
        bytes[i] = (uint8_t)random_between(&seed, 0, UINT8_MAX);
    }
    return pb_node_weight(graph, name, type, &shape, bytes);
}

void build_format_elements(pb_graph *graph, const pb_format_info *format) {
    pb_tuple shape = TUPLE(fixed(graph, 1021));
    pb_value codes = input(graph, "codes", format->type, shape);
    pb_value zeros = input(graph, "zeros", PB_F32, shape);
    pb_value scales = input(graph, "scales", PB_F32, shape);
    pb_add_output(graph, "both", pb_node_dequantize(graph, format->format, codes, zeros, scales));
    pb_add_output(graph, "scaled",
                  pb_node_dequantize(graph, format->format, codes, PB_NONE, scales));
}

void build_format_weights(pb_graph *graph, const pb_format_info *format, int64_t rows) {
    pb_tuple groups = TUPLE(fixed(graph, DEPTH / GROUP), fixed(graph, COLUMNS));
    pb_tuple shape = TUPLE(fixed(graph, DEPTH), fixed(graph, COLUMNS));
    pb_tuple at = coordinates(graph, shape);
    at.at[0] = pb_index_div(graph->indices, at.at[0], fixed(graph, GROUP));
    pb_value zeros = both(graph, random_bytes(graph, "zeros", PB_U8, groups),
                          filled(graph, PB_U8, groups, (1 << (format->bits - 1)) - 1));
    pb_value scales =
        times(graph, cast(graph, random_bytes(graph, "scales", PB_U8, groups), PB_F32),
              0x1p-8 / format->largest);
    pb_value weights = pb_node_dequantize(
        graph, format->format, random_bytes(graph, "codes", format->type, shape),
        view(graph, cast(graph, zeros, PB_F32), shape, at), view(graph, scales, shape, at));
    pb_value x = input(graph, "x", PB_F32, TUPLE(fixed(graph, rows), fixed(graph, DEPTH)));
    pb_add_output(graph, "y",
                  pb_node_contract(graph, x, weights, (pb_contraction){0, 1, 1, 1}, PB_F32));
}

void build_format_product(pb_graph *graph, const pb_format_info *format) {
    pb_tuple shapes[] = {TUPLE(fixed(graph, 70), fixed(graph, 94)),
                         TUPLE(fixed(graph, 94), fixed(graph, COLUMNS))};
    pb_value operands[2];
    for (int32_t side = 0; side < 2; side++) {
        /* Even codes only: an instruction may take a float's largest ones as NaN. */
        pb_value codes = input(graph, side ? "b" : "a", format->type, shapes[side]);
        operands[side] = pb_node_dequantize(graph, format->format, shifted(graph, PB_SHL, codes, 1),
                                            PB_NONE, filled(graph, PB_F16, shapes[side], 0x1p-8));
    }
    pb_add_output(
        graph, "y",
        pb_node_contract(graph, operands[0], operands[1], (pb_contraction){0, 1, 1, 1}, PB_F32));
}
