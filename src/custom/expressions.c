/* Reads scalar expressions by recursive descent, and builds each part as a tensor over just the
 * indices that it uses. A subscripted name is a view, and a sum of a product is a contraction, so
 * the result is what a built-in op would have been. */
#include "custom/expressions.h"

#include "ops/linalg/product.h"

enum {
    DEEPEST_EXPRESSION = 200
};

typedef struct operand {
    pb_value value;
    uint32_t axes;                 /* the indices that it varies with, in order */
    bool is_untyped;               /* a number, held as f64 until it meets a tensor */
    const struct operand *factors; /* two, if it is a product */
} operand;

static operand read_comparison(pb_expression_reader *reader);

/* ---- Indices ---- */

const char *pb_scan_axis_name(pb_scanner *in) {
    return pb_scan_accept(in, PB_LEADING_AXES) ? PB_LEADING_AXES : pb_scan_word(in, "a name");
}

void pb_read_index_declaration(pb_expression_reader *reader, pb_index extent) {
    pb_graph *graph = reader->graph;
    pb_scanner *in = &reader->in;
    const char *name = pb_scan_axis_name(in);
    if (strcmp(name, PB_LEADING_AXES) == 0) {
        extent = symbol_named(reader, PB_LEADING_AXES);
        PB_REQUIRE(graph, extent, "no input has the axes '...'");
        name = "... index";
    } else if (!extent) {
        pb_scan_expect(in, "<");
        extent = pb_scan_index(in, NULL);
    }
    PB_REQUIRE(graph, !symbol_named(reader, name) && !pb_is_reserved(name),
               "the name '%s' is taken", name);
    PB_REQUIRE(graph, !pb_index_at(graph->indices, extent)->has_variables,
               "the range of '%s' depends on another index; use select", name);
    int32_t number = reader->extents.rank;
    append(graph, &reader->extents,
           pb_nonnegative_size(graph, extent, "an index's range is negative"));
    reader->names[number] = name;
    name_symbol(reader, name,
                pb_index_variable(graph->indices, number, reader->extents.at[number]));
}

static void end_scope(pb_expression_reader *reader, int32_t rank) {
    for (int32_t axis = rank; axis < reader->extents.rank; axis++) {
        name_symbol(reader, reader->names[axis], PB_NO_INDEX);
    }
    reader->extents = part(reader->extents, 0, rank);
}

/* Rewrites expressions of the indices in the coordinates of just those that they use. */
static uint32_t compact(pb_expression_reader *reader, pb_tuple *expressions, pb_tuple *shape) {
    pb_graph *graph = reader->graph;
    uint32_t axes =
        pb_axes_used(graph->indices, &reader->extents, expressions->at, expressions->rank);
    *shape = pb_entries_at(graph, reader->extents, axes);
    pb_tuple from = pb_entries_at(graph, coordinates(graph, reader->extents), axes);
    pb_tuple to = coordinates(graph, *shape);
    *expressions = pb_tuple_substitute(graph->indices, expressions, &from, &to);
    return axes;
}

static operand of_index(pb_expression_reader *reader, pb_index index) {
    pb_tuple expression = TUPLE(index);
    pb_tuple shape;
    uint32_t axes = compact(reader, &expression, &shape);
    return (operand){indexed(reader->graph, shape, expression.at[0]), axes};
}

/* A character for each of a set of indices. */
static const char *labels_of(pb_graph *graph, uint32_t axes) {
    pb_text labels = {.arena = graph->arena};
    for (int32_t axis = 0; axis < PB_MAX_RANK; axis++) {
        pb_append(&labels, &pb_trailing_labels(PB_MAX_RANK)[axis], has_axis(axes, axis));
    }
    return pb_text_string(&labels);
}

/* The operand with an axis for each of a set of indices, which must include its own. */
static pb_value arranged(pb_expression_reader *reader, operand x, uint32_t axes) {
    uint32_t places = 0;
    for (int32_t axis = reader->extents.rank - 1; axis >= 0; axis--) {
        places = has_axis(axes, axis) ? 2 * places + has_axis(x.axes, axis) : places;
    }
    return pb_place(reader->graph, x.value, pb_entries_at(reader->graph, reader->extents, axes),
                    places);
}

/* ---- Operations ---- */

static operand typed(pb_expression_reader *reader, operand x, pb_type type) {
    return x.is_untyped ? (operand){cast(reader->graph, x.value, type), x.axes} : x;
}

static operand apply(pb_expression_reader *reader, pb_scalar_op op, const operand *operands) {
    int32_t count = pb_scalar_infos[op].operand_count;
    operand result = {.is_untyped = true};
    pb_type type = PB_F64;
    for (int32_t i = 0; i < count; i++) {
        result.axes |= operands[i].axes;
        if (!operands[i].is_untyped && !(op == PB_SELECT && i == 0)) {
            type = type_of(reader->graph, operands[i].value);
            result.is_untyped = false;
        }
    }
    pb_value values[PB_MAX_OPERANDS] = {0};
    for (int32_t i = 0; i < count; i++) {
        values[i] = arranged(reader, typed(reader, operands[i], type), result.axes);
    }
    result.value = pb_node_map(reader->graph, op, values[0], values[1], values[2]);
    result.is_untyped &= !pb_scalar_compares(op);
    result.factors =
        op == PB_MUL ? pb_duplicate(reader->graph->arena, operands, 2, sizeof *operands) : NULL;
    return result;
}

/* ---- Reading ---- */

static operand read_reduction(pb_expression_reader *reader, pb_scalar_op op) {
    pb_graph *graph = reader->graph;
    int32_t outer = reader->extents.rank;
    do {
        pb_read_index_declaration(reader, PB_NO_INDEX);
    } while (pb_scan_accept(&reader->in, ","));
    pb_scan_expect(&reader->in, ":");
    uint32_t sums = axes_between(outer, reader->extents.rank);
    operand x = read_comparison(reader);
    uint32_t kept = x.axes & ~sums;
    const operand *pair = x.factors;
    if (op == PB_ADD && pair && !pair[0].is_untyped && !pair[1].is_untyped &&
        (pair[0].axes & pair[1].axes & sums) == sums) {
        x.value = pb_sum_products(graph, pair[0].value, labels_of(graph, pair[0].axes),
                                  pair[1].value, labels_of(graph, pair[1].axes),
                                  labels_of(graph, kept), type_of(graph, x.value));
    } else {
        pb_value terms = arranged(reader, x, kept | sums);
        x.value =
            reduce(graph, op, terms, axes_between(__builtin_popcount(kept), rank_of(graph, terms)));
    }
    end_scope(reader, outer);
    return (operand){x.value, kept, x.is_untyped};
}

/* Whether a colon comes before these brackets close, outside any others. */
static bool declares_indices(const char *text) {
    for (int32_t depth = 0; *text && depth >= 0; text++) {
        depth += (*text == '(' || *text == '[') - (*text == ')' || *text == ']');
        if (*text == ':' && depth == 0) {
            return true;
        }
    }
    return false;
}

static pb_scalar_op function_named(pb_expression_reader *reader, const char *name) {
    const char *names[PB_SCALAR_OP_COUNT];
    for (pb_scalar_op op = PB_NEG; op < PB_SCALAR_OP_COUNT; op++) {
        names[op - PB_NEG] = pb_scalar_infos[op].name;
        if (strcmp(pb_scalar_infos[op].name, name) == 0) {
            return op;
        }
    }
    const char *nearest = pb_nearest_word(name, names, PB_SCALAR_OP_COUNT - PB_NEG);
    pb_graph_fail(reader->graph, PB_INVALID, "there is no function '%s'%s", name,
                  nearest ? pb_format(reader->graph->arena, "; did you mean '%s'?", nearest) : "");
}

static operand read_call(pb_expression_reader *reader, const char *name) {
    static const char *const reductions[PB_SCALAR_OP_COUNT] = {
        [PB_ADD] = "sum", [PB_MUL] = "product", [PB_MIN] = "min", [PB_MAX] = "max"};
    for (pb_scalar_op op = 0; op < PB_SCALAR_OP_COUNT; op++) {
        if (reductions[op] && strcmp(reductions[op], name) == 0 &&
            (op == PB_ADD || op == PB_MUL || declares_indices(reader->in.cursor))) {
            return read_reduction(reader, op);
        }
    }
    if (pb_type_find(name)) {
        operand x = read_comparison(reader);
        return (operand){widen(reader->graph, cast(reader->graph, x.value, pb_type_find(name))),
                         x.axes};
    }
    pb_scalar_op op = function_named(reader, name);
    operand operands[PB_MAX_OPERANDS] = {read_comparison(reader)};
    for (int32_t i = 1; i < pb_scalar_infos[op].operand_count; i++) {
        pb_scan_expect(&reader->in, ",");
        operands[i] = read_comparison(reader);
    }
    return apply(reader, op, operands);
}

/* A subscript that is an index expression, or else PB_NO_INDEX and `data`: one from a tensor. */
static pb_index read_subscript(pb_expression_reader *reader, operand *data) {
    pb_scanner *in = &reader->in;
    if (pb_scan_accept(in, PB_LEADING_AXES)) {
        PB_REQUIRE(reader->graph, symbol_named(reader, "... index"), "the left side has no '...'");
        return symbol_named(reader, "... index");
    }
    const char *text = in->cursor;
    for (int32_t depth = 0; *text && !strchr("[]", *text) && (*text != ',' || depth > 0); text++) {
        depth += (*text == '(') - (*text == ')');
    }
    if (*text != '[') {
        return pb_scan_index(in, NULL);
    }
    *data = typed(reader, read_comparison(reader), PB_I64);
    return PB_NO_INDEX;
}

static operand read_element(pb_expression_reader *reader, const char *name) {
    pb_graph *graph = reader->graph;
    pb_value tensor = (pb_value)pb_map_get(&reader->tensors, name, strlen(name), PB_NONE);
    PB_REQUIRE(graph, tensor, "'%s' is neither an input nor defined on an earlier line", name);
    pb_tuple subscripts = {0};
    operand places[PB_MAX_RANK + 1] = {0};
    bool gathers = false;
    for (bool more = pb_scan_peek(&reader->in) != ']'; more;
         more = pb_scan_accept(&reader->in, ",")) {
        pb_index subscript = read_subscript(reader, &places[subscripts.rank]);
        gathers |= !subscript;
        append(graph, &subscripts, subscript);
    }
    PB_REQUIRE(graph, subscripts.rank == rank_of(graph, tensor), "'%s' takes %d subscripts, not %d",
               name, rank_of(graph, tensor), subscripts.rank);
    if (!gathers) {
        pb_tuple shape;
        uint32_t axes = compact(reader, &subscripts, &shape);
        return (operand){widen(graph, pb_padded_view(graph, tensor, shape, subscripts, 0)), axes};
    }
    uint32_t axes = 0;
    for (int32_t i = 0; i < subscripts.rank; i++) {
        places[i] = subscripts.at[i] ? of_index(reader, subscripts.at[i]) : places[i];
        axes |= places[i].axes;
    }
    pb_value indices[PB_MAX_RANK];
    for (int32_t i = 0; i < subscripts.rank; i++) {
        indices[i] = arranged(reader, places[i], axes);
    }
    return (operand){widen(graph, pb_node_gather(graph, tensor, indices, subscripts.rank)), axes};
}

static operand read_number_named(pb_expression_reader *reader, const char *name) {
    pb_graph *graph = reader->graph;
    if (symbol_named(reader, name)) {
        operand x = of_index(reader, symbol_named(reader, name));
        return (operand){cast(graph, x.value, PB_F64), x.axes, true};
    }
    int64_t bits = pb_map_get(&reader->reals, name, strlen(name), -1);
    PB_REQUIRE(graph, bits != -1, "'%s' is no size, index or attribute; a tensor needs [ ]", name);
    return (operand){pb_node_splat(graph, PB_F64, &(pb_tuple){0}, (pb_bits)bits), 0, true};
}

static operand read_primary(pb_expression_reader *reader) {
    pb_scanner *in = &reader->in;
    bool is_group = pb_scan_peek(in) == '(';
    if (!is_group && pb_word_length(in->cursor) == 0) {
        return (operand){
            pb_node_splat(reader->graph, PB_F64, &(pb_tuple){0}, pb_scan_element(in, PB_F64)), 0,
            true};
    }
    const char *name = is_group ? NULL : pb_scan_word(in, "a name");
    bool is_element = pb_scan_accept(in, "[");
    if (!is_element && !pb_scan_accept(in, "(")) {
        return read_number_named(reader, name);
    }
    in->brackets++;
    operand x =
        is_group ? read_comparison(reader) : (is_element ? read_element : read_call)(reader, name);
    pb_scan_expect(in, is_element ? "]" : ")");
    in->brackets--;
    return x;
}

static operand read_factor(pb_expression_reader *reader) {
    if (++reader->depth > DEEPEST_EXPRESSION) {
        pb_graph_fail(reader->graph, PB_LIMIT, "an expression is nested more than %d deep",
                      DEEPEST_EXPRESSION);
    }
    operand x = pb_scan_accept(&reader->in, "-")
                    ? apply(reader, PB_NEG, (operand[]){read_factor(reader)})
                    : read_primary(reader);
    reader->depth--;
    return x;
}

static operand read_product(pb_expression_reader *reader) {
    operand x = read_factor(reader);
    for (char sign; (sign = pb_scan_peek(&reader->in)) == '*' || sign == '/';) {
        reader->in.cursor++;
        x = apply(reader, sign == '*' ? PB_MUL : PB_DIV, (operand[]){x, read_factor(reader)});
    }
    return x;
}

static operand read_sum(pb_expression_reader *reader) {
    operand x = read_product(reader);
    for (char sign; (sign = pb_scan_peek(&reader->in)) == '+' || sign == '-';) {
        reader->in.cursor++;
        x = apply(reader, sign == '+' ? PB_ADD : PB_SUB, (operand[]){x, read_product(reader)});
    }
    return x;
}

static operand read_comparison(pb_expression_reader *reader) {
    static const struct {
        const char *sign;
        pb_scalar_op op;
        bool swaps;
    } signs[] = {{"==", PB_EQ},       {"!=", PB_NE}, {"<=", PB_LE},
                 {">=", PB_LE, true}, {"<", PB_LT},  {">", PB_LT, true}};
    operand x = read_sum(reader);
    for (int32_t i = 0; i < PB_COUNT(signs); i++) {
        if (pb_scan_accept(&reader->in, signs[i].sign)) {
            operand y = read_sum(reader);
            return apply(reader, signs[i].op,
                         signs[i].swaps ? (operand[]){y, x} : (operand[]){x, y});
        }
    }
    return x;
}

pb_value pb_read_expression(pb_expression_reader *reader) {
    operand x = typed(reader, read_comparison(reader), reader->usual_type);
    pb_value whole = arranged(reader, x, axes_between(0, reader->extents.rank));
    end_scope(reader, 0);
    return whole;
}
