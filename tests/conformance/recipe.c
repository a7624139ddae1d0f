/* Reads recipes by recursive descent, with the text form's scanner, and builds them through the
 * public API. */
#include <math.h>

#include "conformance/cases.h"
#include "graph/text/syntax.h"
#include "ops/ops.h"
#include "support/random.h"

enum {
    MAX_RESULTS = 4
};

typedef struct reader {
    pb_scanner in;
    pb_graph *graph;
    pb_map values;
    uint64_t seed;
    int32_t name_count;
} reader;

static pb_dim read_dimension(reader *text) {
    /* The odd sizes of those with no limit, and 0, take the general variants of kernels. */
    static const pb_symbol symbols[] = {
        {"n", PB_SYMBOL_DIMENSION, 1, 32, 160, .usual_minimum = 1, .usual_maximum = 160},
        {"m", PB_SYMBOL_DIMENSION, 1, 4, PB_UNBOUNDED, .usual_minimum = 1, .usual_maximum = 8},
        {"z", PB_SYMBOL_DIMENSION, 0, 8, PB_UNBOUNDED, .usual_minimum = 1, .usual_maximum = 16}};
    for (const pb_symbol *symbol = symbols; symbol < symbols + PB_COUNT(symbols); symbol++) {
        if (pb_scan_accept(&text->in, symbol->name)) {
            return PB_SYMBOLIC - pb_dimension_declare(text->graph, *symbol);
        }
    }
    return pb_scan_integer(&text->in, INT32_MIN, INT32_MAX);
}

static size_t read_dimensions(reader *text, pb_dim *dims) {
    size_t count = 0;
    pb_scan_expect(&text->in, "[");
    for (; !pb_scan_accept(&text->in, "]"); pb_scan_accept(&text->in, ",")) {
        dims[count++] = read_dimension(text);
    }
    return count;
}

static const char *new_name(reader *text, const char *stem) {
    return pb_format(text->graph->arena, "%s%d", stem, text->name_count++);
}

static pb_value read_input(reader *text, pb_type type) {
    pb_dim shape[PB_MAX_RANK];
    size_t rank = read_dimensions(text, shape);
    const char *name = new_name(text, "x");
    char mark = pb_scan_peek(&text->in);
    if (pb_scan_accept(&text->in, "<") || pb_scan_accept(&text->in, "~")) {
        name = pb_format(text->graph->arena, "%s%c%d", name, mark,
                         (int)pb_scan_integer(&text->in, 1, INT32_MAX));
    }
    return pb_input(text->graph, name, type, shape, rank);
}

/* Scaled so that a square matrix keeps the size of what it multiplies. */
static pb_value read_weight(reader *text) {
    pb_type type = pb_scan_type(&text->in);
    pb_dim shape[PB_MAX_RANK];
    size_t rank = read_dimensions(text, shape);
    int64_t count = 1;
    for (size_t axis = 0; axis < rank; axis++) {
        count *= shape[axis];
    }
    double scale = rank < 2 ? 1 : sqrt(3 / sqrt((double)count));
    void *data = pb_allocate(text->graph->arena, (size_t)count, pb_type_size(type));
    for (int64_t i = 0; i < count; i++) {
        pb_bits_store(type, data, i,
                      pb_type_is(type, PB_FLOAT)
                          ? pb_bits_from_real(type, scale * random_real(&text->seed))
                          : pb_bits_from_integer(type, (int64_t)random_bits(&text->seed)));
    }
    return pb_weight(text->graph, new_name(text, "w"), type, shape, rank, data,
                     (size_t)count * pb_type_size(type));
}

static pb_value read_expression(reader *text);

static pb_value read_call(reader *text, const char *op) {
    pb_value_vector inputs = {0};
    do {
        PB_PUSH(text->graph->arena, inputs, read_expression(text));
    } while (pb_scan_accept(&text->in, ","));
    pb_text attributes = {.arena = text->graph->arena};
    if (pb_scan_accept(&text->in, "| ")) {
        pb_append(&attributes, text->in.cursor, strcspn(text->in.cursor, ")"));
        text->in.cursor += attributes.size;
    }
    pb_scan_expect(&text->in, ")");
    int64_t chosen =
        pb_scan_accept(&text->in, ".") ? pb_scan_integer(&text->in, 0, MAX_RESULTS - 1) : 0;
    pb_value results[MAX_RESULTS] = {0};
    if (strcmp(op, "gradient") == 0) {
        pb_gradients(text->graph, inputs.items[0], &inputs.items[1], results, 1);
        return results[0];
    }
    pb_op(text->graph, op, inputs.items, (size_t)inputs.count, attributes.data, results,
          (size_t)chosen + 1);
    return results[chosen];
}

static pb_value read_expression(reader *text) {
    pb_scanner *in = &text->in;
    if (pb_scan_accept(in, "$")) {
        return read_weight(text);
    }
    if (pb_scan_peek(in) == '[') {
        pb_dim dims[PB_MAX_RANK];
        size_t count = read_dimensions(text, dims);
        return pb_dims(text->graph, dims, count);
    }
    if (pb_word_length(in->cursor) == 0) {
        double value = pb_bits_to_real(PB_F64, pb_scan_element(in, PB_F64));
        return pb_scalar(text->graph, pb_scan_accept(in, ":") ? pb_scan_type(in) : PB_F32, value);
    }
    const char *word = pb_scan_word(in, "a name");
    if (pb_type_find(word)) {
        return read_input(text, pb_type_find(word));
    }
    if (pb_scan_accept(in, "(")) {
        return read_call(text, word);
    }
    pb_value value = (pb_value)pb_map_get(&text->values, word, strlen(word), PB_NONE);
    if (!value && strcmp(word, "_") != 0) {
        pb_raise_if(text->graph->arena, pb_error_copy(pb_graph_error(text->graph)));
        pb_fail(text->graph->arena, PB_INVALID, "the recipe does not define '%s'", word);
    }
    return value;
}

void build_recipe(pb_graph *graph, const char *source) {
    reader text = {{graph->indices, source}, graph};
    do {
        pb_scan_peek(&text.in);
        const char *name = text.in.cursor;
        size_t length = pb_word_length(name);
        if (strncmp(name + length, " = ", strlen(" = ")) == 0) {
            text.in.cursor += length + strlen(" = ");
            pb_map_set(graph->arena, &text.values, name, length, read_expression(&text));
        } else {
            pb_value value = read_expression(&text);
            pb_output(graph, new_name(&text, "y"), value);
        }
    } while (pb_scan_accept(&text.in, ";"));
    pb_scan_end_line(&text.in);
}
