/* Reads the text form, one statement a line, and builds it through the ordinary constructors, so
 * that their checks and messages apply. A failure gets the path and the line on its way out. */
#include <inttypes.h>
#include <string.h>

#include "graph/text/parser.h"
#include "graph/text/text_form.h"

static void define(pb_parser *text, const char *label, pb_value value) {
    pb_map_set(text->graph->arena, &text->values, label, strlen(label), value);
}

/* ---- Control flow ---- */

static void parse_statement(pb_parser *text);

/* Reads the statements of the block that has been begun, and ends it. Gives what it yields. */
static const pb_value *parse_body(pb_parser *text, int32_t count) {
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
    pb_value_vector results = pb_parse_values(text, 1, true);
    if (results.count != count) {
        pb_fail(text->graph->arena, PB_CORRUPT, "this body must yield %d values, not %d", count,
                results.count);
    }
    pb_scan_end_line(&text->in);
    pb_scan_expect(&text->in, "}");
    pb_block_end(text->graph);
    return results.items;
}

static pb_value parse_if(pb_parser *text, int32_t count) {
    pb_value condition = pb_parse_value(text);
    int32_t blocks[2] = {pb_block_begin(text->graph)};
    const pb_value *then_results = parse_body(text, count);
    pb_scan_expect(&text->in, "else");
    blocks[1] = pb_block_begin(text->graph);
    const pb_value *else_results = parse_body(text, count);
    return pb_node_if(text->graph, condition, blocks, then_results, else_results, count);
}

static pb_index parse_symbol(pb_parser *text, pb_symbol_kind kind) {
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

static pb_value parse_loop(pb_parser *text, int32_t count) {
    pb_graph *graph = text->graph;
    pb_value trip_count = pb_parse_value(text);
    pb_scan_expect(&text->in, "counting");
    pb_index counter = parse_symbol(text, PB_SYMBOL_COUNTER);
    pb_value *initial = PB_NEW(graph->arena, pb_value, count);
    pb_value *parameters = PB_NEW(graph->arena, pb_value, count);
    const char **labels = PB_NEW(graph->arena, const char *, count);
    for (int32_t i = 0; i < count; i++) {
        pb_scan_expect(&text->in, i ? "," : "with");
        labels[i] = pb_scan_word(&text->in, "a label");
        pb_scan_expect(&text->in, "=");
        initial[i] = pb_parse_value(text);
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

static void parse_definition(pb_parser *text, const char *first_label) {
    PB_VECTOR(const char *) labels = {0};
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
        define(text, first_label, pb_parse_tensor(text, first_label));
    }
}

static pb_index parse_fixed_size(pb_scanner *in) {
    pb_index size = pb_scan_index(in, NULL);
    if (pb_index_upper_bound(in->pool, size) != size) {
        pb_fail(in->pool->arena, PB_CORRUPT, "a dimension cannot change during a run");
    }
    return size;
}

/* A namesake or a broadcast; or PB_NO_INDEX if a range follows. */
static pb_index parse_derived_dimension(pb_scanner *in) {
    if (pb_scan_accept(in, "broadcast")) {
        pb_index first = parse_fixed_size(in);
        pb_scan_expect(in, ",");
        return pb_index_broadcast(in->pool, first, parse_fixed_size(in));
    }
    if (!pb_scan_accept(in, "like")) {
        return PB_NO_INDEX;
    }
    pb_index model = parse_fixed_size(in);
    if (!pb_index_as_symbol(in->pool, model)) {
        pb_fail(in->pool->arena, PB_CORRUPT, "'like' needs a dimension");
    }
    return pb_index_namesake(in->pool, model);
}

/* A dimension that the graph already has, by name, is the same dimension. */
static void parse_declaration(pb_parser *text, pb_symbol_kind kind) {
    pb_scanner *in = &text->in;
    pb_symbol symbol = {.name = pb_scan_name(in), .kind = kind};
    if (pb_map_get(&in->symbols, symbol.name, strlen(symbol.name), PB_NO_INDEX)) {
        pb_fail(in->pool->arena, PB_CORRUPT, "'%s' is declared twice", symbol.name);
    }
    pb_scan_expect(in, "=");
    pb_index derived = kind == PB_SYMBOL_DIMENSION ? parse_derived_dimension(in) : PB_NO_INDEX;
    if (derived) {
        pb_map_set(in->pool->arena, &in->symbols, symbol.name, strlen(symbol.name), derived);
        return;
    }
    bool has_bound = kind == PB_SYMBOL_DATA || kind == PB_SYMBOL_COUNTER;
    symbol.minimum = pb_scan_integer(in, kind == PB_SYMBOL_CAPACITY, has_bound ? 0 : INT64_MAX);
    pb_scan_expect(in, ":");
    symbol.typical = pb_scan_integer(in, symbol.minimum, INT64_MAX);
    pb_scan_expect(in, ":");
    symbol.maximum = pb_scan_integer(in, symbol.typical, INT64_MAX);
    if (has_bound && pb_scan_accept(in, "<=")) {
        symbol.bound = pb_scan_index(in, NULL);
    } else if (!has_bound && pb_scan_accept(in, "(")) {
        pb_scan_expect(in, "usually");
        symbol.usual_minimum = pb_scan_integer(in, symbol.minimum, symbol.typical);
        pb_scan_expect(in, ":");
        symbol.usual_maximum = pb_scan_integer(
            in,
            symbol.typical + (symbol.typical == symbol.usual_minimum && symbol.typical < INT64_MAX),
            symbol.maximum);
        pb_scan_expect(in, ")");
    }
    pb_index index =
        kind == PB_SYMBOL_DIMENSION ? pb_index_find_dimension(in->pool, symbol.name) : PB_NO_INDEX;
    pb_map_set(in->pool->arena, &in->symbols, symbol.name, strlen(symbol.name),
               index ? index : pb_index_symbol(in->pool, symbol));
}

static void parse_entry(pb_parser *text) {
    const char *name = pb_scan_name(&text->in);
    if (text->has_entry || strcmp(name, pb_current_entry(text->graph)->name) != 0) {
        pb_add_entry(text->graph, name);
    }
    text->has_entry = true;
}

static void parse_origin(pb_parser *text) {
    text->graph->origin = pb_scan_name(&text->in);
}

static void parse_output(pb_parser *text) {
    pb_scanner start = text->in;
    const char *name = pb_scan_name(&text->in);
    if (!pb_scan_accept(&text->in, "=")) {
        text->in = start;
    }
    pb_add_output(text->graph, name, pb_parse_value(text));
}

static void parse_assignment(pb_parser *text) {
    pb_value variable = pb_parse_value(text);
    pb_scan_expect(&text->in, "=");
    pb_add_assignment(text->graph, variable, pb_parse_value(text));
}

static void parse_read(pb_parser *text) {
    pb_index size = parse_symbol(text, PB_SYMBOL_DATA);
    pb_scan_expect(&text->in, "from");
    pb_value scalar = pb_parse_value(text);
    pb_node_add(
        text->graph,
        &(pb_node){.kind = PB_NODE_SIZE, .input_count = 1, .inputs = &scalar, .expression = size});
}

static void parse_check(pb_parser *text) {
    pb_index condition = pb_scan_condition(&text->in, NULL);
    pb_scan_expect(&text->in, "else");
    const char *message = pb_scan_name(&text->in);
    PB_REQUIRE(text->graph, pb_assume(text->graph, condition, message), "%s", message);
}

static void parse_require(pb_parser *text) {
    pb_value condition = pb_parse_value(text);
    pb_scan_expect(&text->in, "else");
    pb_add_check(text->graph, condition, pb_scan_name(&text->in));
}

static void parse_keyword(pb_parser *text, const char *word) {
    static const struct {
        const char *word;
        void (*parse)(pb_parser *text);
    } statements[] = {{"entry", parse_entry},    {"origin", parse_origin},
                      {"output", parse_output},  {"assign", parse_assignment},
                      {"read", parse_read},      {"check", parse_check},
                      {"require", parse_require}};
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
static void parse_statement(pb_parser *text) {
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
    pb_parser *text = data;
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

/* A byte order mark, and the comments and empty lines before the first line. */
static size_t preamble_size(pb_bytes contents) {
    const char *text = contents.data;
    size_t at = pb_byte_order_mark_size(contents);
    for (bool in_comment = false; at < contents.size && text[at] != '\0'; at++) {
        in_comment = text[at] == '#' || (in_comment && text[at] != '\n');
        if (!in_comment && !strchr(" \t\r\n", text[at])) {
            break;
        }
    }
    return at;
}

bool pb_is_text_form(pb_bytes contents) {
    size_t start = preamble_size(contents);
    return contents.size - start >= strlen(PB_TEXT_MAGIC) &&
           memcmp((const char *)contents.data + start, PB_TEXT_MAGIC, strlen(PB_TEXT_MAGIC)) == 0;
}

void pb_graph_parse(pb_graph *graph, const char *path, pb_bytes contents) {
    pb_parser text = {.graph = graph};
    if (!pb_scan_start(&text.in, graph->indices, contents)) {
        pb_fail(graph->arena, PB_CORRUPT, "%s: there is a zero byte in the text; save it as UTF-8",
                path);
    }
    const char *origin = graph->origin;
    graph->origin = "";
    pb_error *error = pb_try(graph->arena, parse_text, &text);
    graph->origin = origin;
    pb_raise_if(graph->arena, pb_error_wrap(error, "%s:%d", path, text.in.line));
}
