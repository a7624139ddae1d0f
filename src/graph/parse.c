/* Reads the text form, one statement a line, and builds it through the ordinary constructors, so
 * that their checks and messages apply. A failure gets the path and the line on its way out. */
#include <inttypes.h>
#include <string.h>

#include "graph/custom.h"
#include "graph/primitives.h"
#include "graph/syntax.h"
#include "graph/text_form.h"

enum {
    /* Points at which a view that cannot be proved to stay in range is tried: a fraction of a
     * second's worth. */
    MOST_TRIED_POINTS = 1 << 20
};

typedef PB_VECTOR(const char *) label_vector;

typedef struct parser {
    pb_scanner in;
    pb_graph *graph;
    pb_map values; /* from labels */
    bool has_entry;
} parser;

static void define(parser *text, const char *label, pb_value value) {
    pb_map_set(text->graph->arena, &text->values, label, strlen(label), value);
}

static pb_value parse_value(parser *text) {
    const char *label = pb_scan_word(&text->in, "a value");
    pb_value value = (pb_value)pb_map_get(&text->values, label, strlen(label), PB_NONE);
    if (!value) {
        pb_fail(text->graph->arena, PB_CORRUPT, "'%s' is not defined on an earlier line", label);
    }
    return value;
}

static pb_value_vector parse_values(parser *text) {
    pb_value_vector values = {0};
    do {
        PB_PUSH(text->graph->arena, values, parse_value(text));
    } while (pb_scan_accept(&text->in, ","));
    return values;
}

static int32_t parse_axis(parser *text) {
    return (int32_t)pb_scan_integer(&text->in, 0, PB_MAX_RANK - 1);
}

static int32_t parse_along(parser *text) {
    pb_scan_expect(&text->in, "along");
    return parse_axis(text);
}

static bool accept_op(parser *text, pb_scalar_op *op) {
    for (*op = 0; *op < PB_SCALAR_OP_COUNT; ++*op) {
        if (pb_scan_accept(&text->in, pb_scalar_infos[*op].name)) {
            return true;
        }
    }
    return false;
}

static pb_scalar_op parse_combiner(parser *text) {
    pb_scalar_op op;
    if (!accept_op(text, &op)) {
        pb_scan_fail(&text->in, "a combiner such as add");
    }
    return op;
}

static pb_tuple parse_shape(parser *text) {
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
static pb_tuple look_ahead_to_shape(parser *text) {
    pb_scanner start = text->in;
    pb_scan_skip_past(&text->in, "as");
    pb_tuple shape = parse_shape(text);
    text->in = start;
    return shape;
}

static pb_tuple parse_as_shape(parser *text) {
    pb_scan_expect(&text->in, "as");
    return parse_shape(text);
}

/* ---- Nodes ---- */

static pb_value parse_leaf(parser *text, pb_node_kind kind, const char *label) {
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

static pb_value parse_view(parser *text) {
    pb_graph *graph = text->graph;
    pb_value source = parse_value(text);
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

static pb_value parse_index(parser *text) {
    pb_tuple shape = look_ahead_to_shape(text);
    pb_index expression = pb_scan_index(&text->in, &shape);
    parse_as_shape(text);
    return pb_node_index(text->graph, &shape, expression);
}

static pb_value parse_reshape(parser *text) {
    pb_value source = parse_value(text);
    pb_tuple shape = parse_as_shape(text);
    return pb_node_reshape(text->graph, source, &shape);
}

static pb_value parse_broadcast(parser *text) {
    pb_value source = parse_value(text);
    pb_tuple shape = parse_as_shape(text);
    return pb_node_broadcast(text->graph, source, &shape);
}

static pb_value parse_transpose(parser *text) {
    pb_value source = parse_value(text);
    int32_t order[PB_MAX_RANK] = {0};
    for (int32_t axis = 0; axis < pb_node_at(text->graph, source)->shape.rank; axis++) {
        pb_scan_expect(&text->in, axis ? "," : "to");
        order[axis] = parse_axis(text);
    }
    return pb_node_transpose(text->graph, source, order);
}

static pb_value parse_concat(parser *text) {
    pb_value_vector inputs = parse_values(text);
    return pb_node_concat(text->graph, inputs.items, inputs.count, parse_along(text));
}

static pb_value parse_gather(parser *text) {
    pb_value_vector inputs = parse_values(text);
    return pb_node_gather(text->graph, inputs.items[0], inputs.items + 1, inputs.count - 1);
}

static pb_value parse_scatter(parser *text) {
    pb_scalar_op combiner = parse_combiner(text);
    pb_value data = parse_value(text);
    pb_scan_expect(&text->in, ",");
    pb_value_vector rest = parse_values(text);
    return pb_node_scatter(text->graph, combiner, data, rest.items[0], rest.items + 1,
                           rest.count - 1);
}

static pb_value parse_reduce(parser *text) {
    pb_scalar_op combiner = parse_combiner(text);
    pb_value source = parse_value(text);
    uint32_t axes = 1U << parse_along(text);
    while (pb_scan_accept(&text->in, ",")) {
        axes |= 1U << parse_axis(text);
    }
    return pb_node_reduce(text->graph, combiner, source, axes);
}

static pb_value parse_scan(parser *text) {
    pb_scalar_op combiner = parse_combiner(text);
    pb_value source = parse_value(text);
    return pb_node_scan(text->graph, combiner, source, parse_along(text));
}

static pb_value parse_sort(parser *text) {
    pb_value source = parse_value(text);
    int32_t axis = parse_along(text);
    return pb_node_sort(text->graph, source, axis, pb_scan_accept(&text->in, "descending"));
}

static pb_value parse_contract(parser *text) {
    pb_value a = parse_value(text);
    pb_scan_expect(&text->in, ",");
    pb_value b = parse_value(text);
    pb_scanner *in = &text->in;
    pb_contraction axes = {0};
    axes.batch = pb_scan_accept(in, "batch") ? (int32_t)pb_scan_integer(in, 0, PB_MAX_RANK) : 0;
    axes.sums = pb_scan_accept(in, "sums") ? (int32_t)pb_scan_integer(in, 0, PB_MAX_RANK) : 1;
    axes.rows = pb_node_at(text->graph, a)->shape.rank - axes.batch - axes.sums;
    axes.columns = pb_node_at(text->graph, b)->shape.rank - axes.batch - axes.sums;
    pb_type type = pb_scan_accept(in, "to") ? pb_scan_type(in) : pb_node_at(text->graph, a)->type;
    return pb_node_contract(text->graph, a, b, axes, type);
}

static pb_value parse_custom(parser *text) {
    return pb_scan_custom(&text->in, text->graph, parse_values(text));
}

static pb_value parse_map(parser *text, pb_scalar_op op) {
    pb_value operands[PB_MAX_OPERANDS] = {parse_value(text)};
    for (int32_t i = 1; i < pb_scalar_infos[op].operand_count; i++) {
        pb_scan_expect(&text->in, ",");
        operands[i] = parse_value(text);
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

static pb_value parse_tensor(parser *text, const char *label) {
    static const struct {
        const char *word;
        pb_value (*parse)(parser *text);
    } forms[] = {{"index", parse_index},         {"view", parse_view},
                 {"reshape", parse_reshape},     {"broadcast", parse_broadcast},
                 {"transpose", parse_transpose}, {"concat", parse_concat},
                 {"gather", parse_gather},       {"scatter", parse_scatter},
                 {"reduce", parse_reduce},       {"scan", parse_scan},
                 {"sort", parse_sort},           {"contract", parse_contract},
                 {"custom", parse_custom}};
    for (pb_node_kind kind = PB_NODE_INPUT; kind <= PB_NODE_VARIABLE; kind++) {
        if (pb_scan_accept(&text->in, pb_node_kind_name(kind))) {
            return parse_leaf(text, kind, label);
        }
    }
    for (int32_t i = 0; i < PB_COUNT(forms); i++) {
        if (pb_scan_accept(&text->in, forms[i].word)) {
            return forms[i].parse(text);
        }
    }
    pb_scalar_op op;
    if (!accept_op(text, &op)) {
        pb_scan_fail(&text->in, "a primitive (docs/text-form.md lists them)");
    }
    return parse_map(text, op);
}

/* ---- Control flow ---- */

static void parse_statement(parser *text);

/* Reads the statements of the block that has been begun, and ends it. Gives what it yields. */
static const pb_value *parse_body(parser *text, int32_t count) {
    pb_scan_expect(&text->in, "{");
    pb_scan_end_line(&text->in);
    for (;;) {
        pb_scanner start = text->in;
        if (pb_scan_accept(&text->in, "yield") && !strchr("=,", pb_scan_peek(&text->in))) {
            break;
        }
        text->in = start;
        parse_statement(text);
    }
    pb_value_vector results = parse_values(text);
    if (results.count != count) {
        pb_fail(text->graph->arena, PB_CORRUPT, "this body must yield %d values, not %d", count,
                results.count);
    }
    pb_scan_end_line(&text->in);
    pb_scan_expect(&text->in, "}");
    pb_block_end(text->graph);
    return results.items;
}

static pb_value parse_if(parser *text, int32_t count) {
    pb_value condition = parse_value(text);
    int32_t blocks[2] = {pb_block_begin(text->graph)};
    const pb_value *then_results = parse_body(text, count);
    pb_scan_expect(&text->in, "else");
    blocks[1] = pb_block_begin(text->graph);
    const pb_value *else_results = parse_body(text, count);
    return pb_node_if(text->graph, condition, blocks, then_results, else_results, count);
}

static pb_index parse_symbol(parser *text, pb_symbol_kind kind) {
    pb_index_pool *pool = text->graph->indices;
    pb_index index = pb_scan_index(&text->in, NULL);
    const pb_index_node *node = pb_index_at(pool, index);
    if (node->kind == PB_INDEX_SYMBOL
            ? pool->symbols.items[node->number].kind != kind
            : kind != PB_SYMBOL_COUNTER || !pb_index_equals(pool, index, 0)) {
        pb_fail(pool->arena, PB_CORRUPT, "%s is not declared as a %s", pb_index_format(pool, index),
                pb_symbol_keywords[kind]);
    }
    return index;
}

static pb_value parse_loop(parser *text, int32_t count) {
    pb_graph *graph = text->graph;
    pb_value trip_count = parse_value(text);
    pb_scan_expect(&text->in, "counting");
    pb_index counter = parse_symbol(text, PB_SYMBOL_COUNTER);
    pb_value *initial = PB_NEW(graph->arena, pb_value, count);
    pb_value *parameters = PB_NEW(graph->arena, pb_value, count);
    const char **labels = PB_NEW(graph->arena, const char *, count);
    for (int32_t i = 0; i < count; i++) {
        pb_scan_expect(&text->in, i ? "," : "with");
        labels[i] = pb_scan_word(&text->in, "a label");
        pb_scan_expect(&text->in, "=");
        initial[i] = parse_value(text);
    }
    int32_t block = pb_block_begin(graph);
    for (int32_t i = 0; i < count; i++) {
        const pb_node *model = pb_node_at(graph, initial[i]);
        parameters[i] = pb_node_parameter(graph, i, model->type, &model->shape);
        define(text, labels[i], parameters[i]);
    }
    const pb_value *next = parse_body(text, count);
    return pb_node_loop(graph, trip_count, block, counter, initial, parameters, next, count);
}

/* ---- Statements ---- */

static void parse_definition(parser *text, const char *first_label) {
    label_vector labels = {0};
    PB_PUSH(text->graph->arena, labels, first_label);
    while (pb_scan_accept(&text->in, ",")) {
        PB_PUSH(text->graph->arena, labels, pb_scan_word(&text->in, "a label"));
    }
    pb_scan_expect(&text->in, "=");
    bool is_if = pb_scan_accept(&text->in, "if");
    if (is_if || pb_scan_accept(&text->in, "loop")) {
        pb_value control = (is_if ? parse_if : parse_loop)(text, labels.count);
        for (int32_t i = 0; i < labels.count; i++) {
            define(text, labels.items[i], pb_node_result(text->graph, control, i));
        }
    } else if (labels.count > 1) {
        pb_scan_fail(&text->in, "if or loop, since nothing else has several results");
    } else {
        define(text, first_label, parse_tensor(text, first_label));
    }
}

/* A dimension that the graph already has, by name, is the same dimension. */
static void parse_declaration(parser *text, pb_symbol_kind kind) {
    pb_scanner *in = &text->in;
    pb_symbol symbol = {.name = pb_scan_name(in), .kind = kind};
    if (pb_map_get(&in->symbols, symbol.name, strlen(symbol.name), PB_NO_INDEX)) {
        pb_fail(in->pool->arena, PB_CORRUPT, "'%s' is declared twice", symbol.name);
    }
    pb_scan_expect(in, "=");
    symbol.minimum = pb_scan_integer(in, 0, kind == PB_SYMBOL_DIMENSION ? INT64_MAX : 0);
    pb_scan_expect(in, ":");
    symbol.typical = pb_scan_integer(in, symbol.minimum, INT64_MAX);
    pb_scan_expect(in, ":");
    symbol.maximum = pb_scan_integer(in, symbol.typical, INT64_MAX);
    if (kind != PB_SYMBOL_DIMENSION && pb_scan_accept(in, "<=")) {
        symbol.bound = pb_scan_index(in, NULL);
    }
    pb_index index = PB_NO_INDEX;
    for (int32_t number = 0; kind == PB_SYMBOL_DIMENSION && number < in->pool->symbols.count;
         number++) {
        const pb_symbol *other = &in->pool->symbols.items[number];
        if (other->kind == kind && strcmp(other->name, symbol.name) == 0) {
            index = pb_index_of_symbol(in->pool, number);
        }
    }
    pb_map_set(in->pool->arena, &in->symbols, symbol.name, strlen(symbol.name),
               index ? index : pb_index_symbol(in->pool, symbol));
}

static void parse_entry(parser *text) {
    const char *name = pb_scan_name(&text->in);
    if (text->has_entry || strcmp(name, pb_current_entry(text->graph)->name) != 0) {
        pb_add_entry(text->graph, name);
    }
    text->has_entry = true;
}

static void parse_origin(parser *text) {
    text->graph->origin = pb_scan_name(&text->in);
}

static void parse_output(parser *text) {
    pb_scanner start = text->in;
    const char *name = pb_scan_name(&text->in);
    if (!pb_scan_accept(&text->in, "=")) {
        text->in = start;
    }
    pb_add_output(text->graph, name, parse_value(text));
}

static void parse_assignment(parser *text) {
    pb_value variable = parse_value(text);
    pb_scan_expect(&text->in, "=");
    pb_add_assignment(text->graph, variable, parse_value(text));
}

static void parse_read(parser *text) {
    pb_index size = parse_symbol(text, PB_SYMBOL_DATA);
    pb_scan_expect(&text->in, "from");
    pb_value scalar = parse_value(text);
    pb_node_add(
        text->graph,
        &(pb_node){.kind = PB_NODE_SIZE, .input_count = 1, .inputs = &scalar, .expression = size});
}

static void parse_check(parser *text) {
    pb_index condition = pb_scan_condition(&text->in, NULL);
    pb_scan_expect(&text->in, "else");
    const char *message = pb_scan_name(&text->in);
    if (!pb_assume(text->graph, condition, message)) {
        pb_graph_fail(text->graph, PB_INVALID, "%s", message);
    }
}

static void parse_keyword(parser *text, const char *word) {
    static const struct {
        const char *word;
        void (*parse)(parser *text);
    } statements[] = {{"entry", parse_entry},   {"origin", parse_origin},
                      {"output", parse_output}, {"assign", parse_assignment},
                      {"read", parse_read},     {"check", parse_check}};
    for (int32_t i = 0; i < PB_COUNT(statements); i++) {
        if (strcmp(word, statements[i].word) == 0) {
            statements[i].parse(text);
            return;
        }
    }
    for (int32_t kind = 0; kind < PB_COUNT(pb_symbol_keywords); kind++) {
        if (strcmp(word, pb_symbol_keywords[kind]) == 0) {
            parse_declaration(text, (pb_symbol_kind)kind);
            return;
        }
    }
    pb_scan_fail(&text->in, pb_format(text->graph->arena, "'=' after '%s'", word));
}

/* Keywords are not reserved: any word before `=` is a label. */
static void parse_statement(parser *text) {
    const char *word =
        pb_scan_word(&text->in, text->graph->block ? "a statement or yield" : "a statement");
    char next = pb_scan_peek(&text->in);
    if (next == '=' || next == ',') {
        parse_definition(text, word);
    } else {
        parse_keyword(text, word);
    }
    pb_scan_end_line(&text->in);
}

static void parse_text(void *data) {
    parser *text = data;
    pb_scan_expect(&text->in, "pb");
    pb_scan_expect(&text->in, "graph");
    int64_t version = pb_scan_integer(&text->in, 1, INT64_MAX);
    if (version != PB_TEXT_VERSION) {
        pb_fail(text->graph->arena, PB_UNSUPPORTED,
                "the text form is version %" PRId64
                ", and this pb reads version %d; use a newer pb",
                version, PB_TEXT_VERSION);
    }
    pb_scan_end_line(&text->in);
    while (pb_scan_peek(&text->in) != '\0') {
        parse_statement(text);
    }
}

/* Without a byte order mark, and without the comments and empty lines before the first line. */
static pb_bytes without_preamble(pb_bytes contents) {
    const char mark[] = "\xef\xbb\xbf";
    const char *text = contents.data;
    size_t at =
        contents.size >= strlen(mark) && memcmp(text, mark, strlen(mark)) == 0 ? strlen(mark) : 0;
    for (bool in_comment = false; at < contents.size && text[at] != '\0'; at++) {
        in_comment = text[at] == '#' || (in_comment && text[at] != '\n');
        if (!in_comment && !strchr(" \t\r\n", text[at])) {
            break;
        }
    }
    return (pb_bytes){at ? text + at : text, contents.size - at};
}

bool pb_is_text_form(pb_bytes contents) {
    pb_bytes rest = without_preamble(contents);
    return rest.size >= strlen(PB_TEXT_MAGIC) &&
           memcmp(rest.data, PB_TEXT_MAGIC, strlen(PB_TEXT_MAGIC)) == 0;
}

void pb_graph_parse(pb_graph *graph, const char *path, pb_bytes contents) {
    pb_bytes rest = without_preamble(contents);
    pb_text copy = {.arena = graph->arena};
    pb_append(&copy, rest.data, rest.size);
    parser text = {.in = {graph->indices, pb_text_string(&copy), 1}, .graph = graph};
    if (strlen(text.in.cursor) != rest.size) {
        pb_fail(graph->arena, PB_CORRUPT, "%s: there is a zero byte in the text; save it as UTF-8",
                path);
    }
    for (size_t at = 0; at < contents.size - rest.size; at++) {
        text.in.line += ((const char *)contents.data)[at] == '\n';
    }
    const char *origin = graph->origin;
    graph->origin = "";
    pb_error *error = pb_try(graph->arena, parse_text, &text);
    graph->origin = origin;
    pb_raise_if(graph->arena, pb_error_wrap(error, "%s:%d", path, text.in.line));
}
