/* Reads one node of the text form: what stands after a label and its `=`. */
#include <inttypes.h>
#include <string.h>

#include "graph/custom.h"
#include "graph/descent.h"
#include "graph/factor.h"
#include "graph/fourier.h"
#include "graph/primitives.h"
#include "graph/suppression.h"
#include "graph/text/parser.h"

enum {
    /* Points at which a view that cannot be proved to stay in range is tried: a fraction of a
     * second's worth. */
    MOST_TRIED_POINTS = 1 << 20
};

pb_value pb_parse_value(pb_parser *text) {
    const char *label = pb_scan_word(&text->in, "a value");
    pb_value value = (pb_value)pb_map_get(&text->values, label, strlen(label), PB_NONE);
    if (!value) {
        pb_fail(text->graph->arena, PB_CORRUPT, "'%s' is not defined on an earlier line", label);
    }
    return value;
}

pb_value_vector pb_parse_values(pb_parser *text, int32_t least, bool takes_more) {
    pb_value_vector values = {0};
    PB_PUSH(text->graph->arena, values, pb_parse_value(text));
    while (values.count < least || (takes_more && pb_scan_peek(&text->in) == ',')) {
        pb_scan_expect(&text->in, ",");
        PB_PUSH(text->graph->arena, values, pb_parse_value(text));
    }
    return values;
}

static int32_t parse_axis(pb_parser *text) {
    return (int32_t)pb_scan_integer(&text->in, 0, PB_MAX_RANK - 1);
}

static int32_t parse_along(pb_parser *text) {
    pb_scan_expect(&text->in, "along");
    return parse_axis(text);
}

static uint32_t parse_axes(pb_parser *text) {
    uint32_t axes = 1U << parse_along(text);
    while (pb_scan_accept(&text->in, ",")) {
        axes |= 1U << parse_axis(text);
    }
    return axes;
}

static bool accept_op(pb_parser *text, pb_scalar_op *op) {
    for (*op = 0; *op < PB_SCALAR_OP_COUNT; ++*op) {
        if (pb_scan_accept(&text->in, pb_scalar_infos[*op].name)) {
            return true;
        }
    }
    return false;
}

static pb_tuple parse_shape(pb_parser *text) {
    pb_tuple shape = pb_scan_tuple(&text->in, NULL);
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        if (!pb_assume(text->graph, shape.at[axis], "an extent is negative")) {
            pb_fail(text->graph->arena, PB_INVALID, "the shape %s has a negative extent",
                    pb_tuple_format(text->graph->indices, &shape));
        }
    }
    return shape;
}

/* The shape after the next `as`, which the coordinates before it need. */
static pb_tuple look_ahead_to_shape(pb_parser *text) {
    pb_scanner start = text->in;
    pb_scan_skip_past(&text->in, "as");
    pb_tuple shape = parse_shape(text);
    text->in = start;
    return shape;
}

static pb_tuple parse_as_shape(pb_parser *text) {
    pb_scan_expect(&text->in, "as");
    return parse_shape(text);
}

/* ---- Nodes ---- */

static pb_value parse_leaf(pb_parser *text, pb_node_kind kind, const char *label) {
    pb_index_pool *pool = text->graph->indices;
    pb_node node = {.kind = kind};
    if (kind != PB_NODE_LITERAL) {
        node.name = pb_scan_peek(&text->in) == '"' ? pb_scan_name(&text->in) : label;
    }
    node.type = pb_scan_type(&text->in);
    node.shape = parse_shape(text);
    char next = pb_scan_peek(&text->in);
    if (kind != PB_NODE_INPUT && next && next != '\n' && pb_shape_is_static(pool, &node.shape)) {
        node.data =
            pb_scan_data(&text->in, node.type, pb_array_for(pool->arena, pool, &node, NULL).count);
    }
    return pb_node_add(text->graph, &node);
}

/* Generated code trusts subscripts, so those that are not provably in range are tried, at typical
 * sizes. Sizes that earlier checks or enclosing blocks constrain may not be typical ones. */
static void try_subscripts(pb_graph *graph, const pb_node *view, const pb_tuple *extents) {
    pb_index_pool *pool = graph->indices;
    pb_guard open = {0};
    for (int32_t axis = 0; axis < extents->rank; axis++) {
        open = pb_guard_require_within(pool, open, view->subscripts.at[axis], extents->at[axis]);
    }
    bool has_symbols = pb_node_has_symbols(graph, view) || !pb_shape_is_static(pool, extents);
    if (open.count == 0 ||
        (has_symbols && (graph->block != 0 || pb_current_entry(graph)->effects.count > 0))) {
        return;
    }
    pb_array points = pb_array_for(graph->arena, pool, view, NULL);
    int64_t step = points.count / MOST_TRIED_POINTS + 1;
    for (int64_t position = points.count - 1; position >= 0; position -= step) {
        int64_t point[PB_MAX_RANK];
        for (int64_t axis = points.rank - 1, rest = position; axis >= 0; axis--) {
            point[axis] = rest % points.shape[axis];
            rest /= points.shape[axis];
        }
        if (pb_guard_evaluate(pool, view->guard, NULL, point) &&
            !pb_guard_evaluate(pool, open, NULL, point)) {
            pb_graph_fail(graph, PB_INVALID, "the subscripts %s leave the shape %s; add a `where`",
                          pb_tuple_format(pool, &view->subscripts), pb_tuple_format(pool, extents));
        }
    }
}

static pb_value parse_view(pb_parser *text) {
    pb_graph *graph = text->graph;
    pb_value source = pb_parse_value(text);
    const pb_node *from = pb_node_at(graph, source);
    pb_node view = {.shape = look_ahead_to_shape(text)};
    view.subscripts = pb_scan_tuple(&text->in, &view.shape);
    parse_as_shape(text);
    if (pb_scan_accept(&text->in, "where")) {
        do {
            view.guard = pb_guard_require(graph->indices, view.guard,
                                          pb_scan_condition(&text->in, &view.shape));
        } while (pb_scan_accept(&text->in, ","));
        pb_scan_expect(&text->in, "else");
        view.fill = pb_scan_element(&text->in, from->type);
    }
    if (view.subscripts.rank == from->shape.rank) {
        try_subscripts(graph, &view, &from->shape);
    }
    return pb_node_guarded_view(graph, source, &view.shape, &view.subscripts, view.guard,
                                view.fill);
}

static pb_value parse_index(pb_parser *text) {
    pb_tuple shape = look_ahead_to_shape(text);
    pb_index expression = pb_scan_index(&text->in, &shape);
    parse_as_shape(text);
    return pb_node_index(text->graph, &shape, expression);
}

static pb_value parse_transpose(pb_parser *text) {
    pb_value source = pb_parse_value(text);
    int32_t order[PB_MAX_RANK] = {0};
    for (int32_t axis = 0; axis < pb_node_at(text->graph, source)->shape.rank; axis++) {
        pb_scan_expect(&text->in, axis ? "," : "to");
        order[axis] = parse_axis(text);
    }
    return pb_node_transpose(text->graph, source, order);
}

static pb_value parse_sort(pb_parser *text, pb_value source) {
    pb_graph *graph = text->graph;
    int32_t axis = parse_along(text);
    pb_node sort = {.kind = PB_NODE_SORT,
                    .shape = pb_node_at(graph, source)->shape,
                    .input_count = 1,
                    .inputs = &source,
                    .expression = pb_index_constant(graph->indices, 0),
                    .axis = axis};
    sort.descending = pb_scan_accept(&text->in, "descending");
    sort.gives_keys = pb_scan_accept(&text->in, "keys");
    if (axis < sort.shape.rank && pb_scan_accept(&text->in, "window")) {
        pb_tuple window = parse_shape(text);
        PB_REQUIRE(graph, window.rank == 2, "a sort's window must be [first, count]");
        pb_index end = pb_index_add(graph->indices, window.at[0], window.at[1]);
        const char *message = "a sort's window ends beyond its axis";
        PB_REQUIRE(
            graph,
            pb_assume(graph, pb_index_sub(graph->indices, sort.shape.at[axis], end), message), "%s",
            message);
        sort.expression = window.at[0];
        sort.shape.at[axis] = window.at[1];
    }
    return pb_node_add(graph, &sort);
}

static pb_value parse_contract(pb_parser *text, pb_value a, pb_value b) {
    pb_scanner *in = &text->in;
    pb_contraction axes = {0};
    axes.batch = pb_scan_accept(in, "batch") ? (int32_t)pb_scan_integer(in, 0, PB_MAX_RANK) : 0;
    axes.sums = pb_scan_accept(in, "sums") ? (int32_t)pb_scan_integer(in, 0, PB_MAX_RANK) : 1;
    axes.rows = pb_node_at(text->graph, a)->shape.rank - axes.batch - axes.sums;
    axes.columns = pb_node_at(text->graph, b)->shape.rank - axes.batch - axes.sums;
    pb_type type = pb_scan_accept(in, "to") ? pb_scan_type(in) : pb_node_at(text->graph, a)->type;
    axes.may_round_left = pb_scan_accept(in, "rounding");
    axes.may_split_left = pb_scan_accept(in, "splitting");
    return pb_node_contract(text->graph, a, b, axes, type);
}

static pb_value parse_custom(pb_parser *text, pb_value_vector inputs) {
    pb_scanner *in = &text->in;
    pb_arena *arena = text->graph->arena;
    pb_custom_call *call = PB_NEW(arena, pb_custom_call, 1);
    pb_scan_expect(in, "op");
    call->name = pb_scan_word(in, "the op's name");
    pb_scan_expect(in, "gives");
    do {
        pb_type type = pb_scan_type(in);
        PB_PUSH(arena, call->results, {type, pb_scan_tuple(in, NULL)});
    } while (pb_scan_accept(in, ","));
    pb_scan_expect(in, "result");
    int32_t position = (int32_t)pb_scan_integer(in, 0, call->results.count - 1);
    pb_scan_expect(in, "sizes");
    call->sizes = pb_scan_tuple(in, NULL);
    while (pb_scan_accept(in, "attribute")) {
        PB_PUSH(arena, call->attributes, pb_bits_to_real(PB_F64, pb_scan_element(in, PB_F64)));
    }
    while (pb_scan_accept(in, "kernel")) {
        pb_custom_kernel kernel = pb_scan_kernel_head(in);
        pb_scan_expect(in, "line");
        kernel.line = (int32_t)pb_scan_integer(in, 1, INT32_MAX);
        kernel.source = pb_scan_name(in);
        PB_PUSH(arena, call->kernels, kernel);
    }
    return pb_node_custom(text->graph, call, inputs, position);
}

static pb_fourier_form parse_fourier_form(pb_scanner *in, bool has_two_parts) {
    for (pb_fourier_form form = 0; form < PB_FOURIER_FORM_COUNT; form++) {
        if ((form != PB_FOURIER_FROM_REAL) == has_two_parts &&
            pb_scan_accept(in, pb_fourier_form_names[form])) {
            return form;
        }
    }
    pb_scan_fail(in, has_two_parts ? "forward, inverse or to_real" : "from_real");
}

static pb_value parse_fourier(pb_parser *text, pb_value real) {
    pb_scanner *in = &text->in;
    pb_complex z = {real, pb_scan_accept(in, ",") ? pb_parse_value(text) : PB_NONE};
    pb_fourier_form form = parse_fourier_form(in, z.imaginary != PB_NONE);
    pb_index length = PB_NO_INDEX;
    int64_t part = 0;
    if (form == PB_FOURIER_TO_REAL) {
        length = pb_scan_index(in, NULL);
    } else {
        pb_scan_expect(in, "part");
        part = pb_scan_integer(in, 0, 1);
    }
    pb_index count = pb_scan_accept(in, "first") ? pb_scan_index(in, NULL) : PB_NO_INDEX;
    z = pb_node_fourier_start(text->graph, form, z, length, count);
    return part == 0 ? z.real : z.imaginary;
}

static pb_factorization parse_factorization(pb_scanner *in) {
    pb_scan_expect(in, "by");
    for (pb_factorization each = 0; each < PB_FACTORIZATION_COUNT; each++) {
        if (pb_scan_accept(in, pb_factorization_names[each])) {
            return each;
        }
    }
    pb_scan_fail(in, "cholesky, lu, eigen or singular");
}

/* A kind from concat to custom: perhaps a combiner, then the inputs, then its own words. */
static pb_value parse_operation(pb_parser *text, pb_node_kind kind) {
    pb_graph *graph = text->graph;
    pb_scalar_op op = PB_COPY;
    if (kind >= PB_NODE_SCATTER && kind <= PB_NODE_SCAN && !accept_op(text, &op)) {
        pb_scan_fail(&text->in, "a combiner such as add");
    }
    int32_t least =
        kind == PB_NODE_SCATTER || kind == PB_NODE_SOLVE || kind == PB_NODE_CONTRACT ? 2 : 1;
    least = kind == PB_NODE_SUPPRESS || kind == PB_NODE_DESCEND ? 3 : least;
    pb_value_vector inputs =
        pb_parse_values(text, least, kind <= PB_NODE_SCATTER || kind == PB_NODE_CUSTOM);
    const pb_value *at = inputs.items;
    switch (kind) {
    case PB_NODE_CONCAT:
        return pb_node_concat(graph, at, inputs.count, parse_along(text));
    case PB_NODE_GATHER:
        return pb_node_gather(graph, at[0], at + 1, inputs.count - 1);
    case PB_NODE_SCATTER:
        return pb_node_scatter(graph, op, at[0], at[1], at + 2, inputs.count - 2);
    case PB_NODE_REDUCE:
        return pb_node_reduce(graph, op, at[0], parse_axes(text));
    case PB_NODE_SCAN:
        return pb_node_scan(graph, op, at[0], parse_along(text));
    case PB_NODE_SORT:
        return parse_sort(text, at[0]);
    case PB_NODE_SUPPRESS:
        return pb_node_suppress(graph, at[0], at[1], at[2]);
    case PB_NODE_DESCEND:
        pb_scan_expect(&text->in, "trees");
        return pb_node_descend(graph, at[0], at[1], at[2],
                               (int32_t)pb_scan_integer(&text->in, 1, INT32_MAX));
    case PB_NODE_FOURIER:
        return parse_fourier(text, at[0]);
    case PB_NODE_FACTOR:
        return pb_node_factor(graph, parse_factorization(&text->in), at[0]);
    case PB_NODE_SOLVE:
        return pb_node_solve(graph, at[0], at[1]);
    case PB_NODE_CONTRACT:
        return parse_contract(text, at[0], at[1]);
    default:
        return parse_custom(text, inputs);
    }
}

static pb_number_format parse_format(pb_parser *text) {
    pb_scan_expect(&text->in, "from");
    for (int32_t i = 0; i < PB_FORMAT_COUNT; i++) {
        if (pb_scan_accept(&text->in, pb_format_infos[i].name)) {
            return pb_format_infos[i].format;
        }
    }
    pb_scan_fail(&text->in, "a number format such as u4");
}

static pb_value parse_map(pb_parser *text, pb_scalar_op op) {
    pb_value_vector given = pb_parse_values(text, pb_scalar_infos[op].operand_count, false);
    pb_value operands[PB_MAX_OPERANDS] = {0};
    memcpy(operands, given.items, (size_t)given.count * sizeof *operands);
    if (op == PB_DEQUANTIZE) {
        return pb_node_dequantize(text->graph, parse_format(text), operands[0], operands[1],
                                  operands[2]);
    }
    if (!pb_scalar_converts(op)) {
        return pb_node_map(text->graph, op, operands[0], operands[1], operands[2]);
    }
    pb_scan_expect(&text->in, "to");
    pb_type type = pb_scan_type(&text->in);
    return (op == PB_CAST     ? pb_node_cast
            : op == PB_NARROW ? pb_node_narrow
                              : pb_node_bitcast)(text->graph, operands[0], type);
}

pb_value pb_parse_tensor(pb_parser *text, const char *label) {
    pb_scanner *in = &text->in;
    for (pb_node_kind kind = PB_NODE_INPUT; kind <= PB_NODE_CUSTOM; kind++) {
        if (kind != PB_NODE_PARAMETER && kind != PB_NODE_MAP &&
            pb_scan_accept(in, pb_node_kind_name(kind))) {
            return kind <= PB_NODE_VARIABLE ? parse_leaf(text, kind, label)
                   : kind == PB_NODE_INDEX  ? parse_index(text)
                   : kind == PB_NODE_VIEW   ? parse_view(text)
                                            : parse_operation(text, kind);
        }
    }
    if (pb_scan_accept(in, "transpose")) {
        return parse_transpose(text);
    }
    bool reshapes = pb_scan_accept(in, "reshape");
    if (reshapes || pb_scan_accept(in, "broadcast")) {
        pb_value source = pb_parse_value(text);
        pb_tuple shape = parse_as_shape(text);
        return (reshapes ? pb_node_reshape : pb_node_broadcast)(text->graph, source, &shape);
    }
    pb_scalar_op op;
    if (!accept_op(text, &op)) {
        pb_scan_fail(&text->in, "a primitive (docs/text-form.md lists them)");
    }
    return parse_map(text, op);
}
