/* Reads a case's tensors, builds its op through the public API, and compares the results. */
#include "ops/cases.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ops/ops.h"
#include "ops/slopes.h"
#include "support/random.h"

enum {
    MOST_TENSORS = 9,
    SYMBOLIC_HEADROOM = 5 /* how far a dimension's maximum lies above the size that is run */
};

typedef struct tensor {
    pb_array array; /* of type 0 if it is left out */
    uint32_t fixed_axes;
    bool constant;
} tensor;

typedef struct op_case {
    const char *op;
    const char *attributes;
    const char *inputs;
    const char *expected; /* or NULL, not to compare */
    bool symbolic;
    bool checks_slopes;
    pb_arena arena;
} op_case;

static bool skip_word(const char **cursor, const char *word) {
    *cursor += strspn(*cursor, " ");
    bool found = strncmp(*cursor, word, strlen(word)) == 0;
    *cursor += found ? strlen(word) : 0;
    return found;
}

static pb_bits read_element(pb_arena *arena, pb_type type, const char **cursor) {
    char *end = NULL;
    pb_bits bits = pb_type_is(type, PB_FLOAT)
                       ? pb_bits_from_real(type, strtod(*cursor, &end))
                       : pb_bits_from_integer(type, strtoll(*cursor, &end, 10));
    if (end == *cursor) {
        pb_fail(arena, PB_INTERNAL, "the case lacks an element at \"%s\"", *cursor);
    }
    *cursor = end;
    return bits;
}

static tensor read_tensor(pb_arena *arena, const char **cursor) {
    tensor read = {.constant = skip_word(cursor, "const ")};
    if (skip_word(cursor, "_")) {
        return read;
    }
    pb_array *array = &read.array;
    int name_size = (int)strcspn(*cursor, "[");
    array->type = pb_type_find(pb_format(arena, "%.*s", name_size, *cursor));
    *cursor += name_size;
    PB_ASSERT(arena, array->type && skip_word(cursor, "["));
    for (array->count = 1; !skip_word(cursor, "]"); array->rank++) {
        PB_ASSERT(arena, pb_parse_integer(cursor, &array->shape[array->rank]));
        array->count *= array->shape[array->rank];
        read.fixed_axes |= (uint32_t)skip_word(cursor, "!") << array->rank;
        skip_word(cursor, ",");
    }
    void *data = pb_allocate(arena, (size_t)array->count, pb_type_size(array->type));
    bool counts = **cursor == ';' || **cursor == '\0';
    for (int64_t i = 0; i < array->count; i++) {
        pb_bits bits = counts ? pb_bits_from_integer(array->type, i + 1)
                              : read_element(arena, array->type, cursor);
        pb_bits_store(array->type, data, i, bits);
    }
    array->data = data;
    return read;
}

static int32_t read_tensors(pb_arena *arena, const char *text, tensor *tensors) {
    int32_t count = 0;
    do {
        PB_ASSERT(arena, count < MOST_TENSORS);
        tensors[count++] = read_tensor(arena, &text);
    } while (skip_word(&text, ";"));
    if (*text) {
        pb_fail(arena, PB_INTERNAL, "the case has too much at \"%s\"", text);
    }
    return count;
}

static const char *format_array(pb_arena *arena, const pb_array *array) {
    pb_text text = {.arena = arena};
    pb_print(&text, "%s[", pb_type_name(array->type));
    for (int32_t axis = 0; axis < array->rank; axis++) {
        pb_print(&text, "%s%" PRId64, axis > 0 ? "," : "", array->shape[axis]);
    }
    pb_print(&text, "]");
    for (int64_t i = 0; i < array->count; i++) {
        double element = pb_bits_to_real(array->type, pb_bits_load(array->type, array->data, i));
        pb_print(&text, " %s", pb_format_real(arena, element, 9));
    }
    return pb_text_string(&text);
}

/* Expected values have six digits, or three for 16-bit floats. The floor absorbs what is left of a
 * sum that should cancel. */
static bool elements_agree(pb_type type, pb_bits found, pb_bits expected) {
    if (!pb_type_is(type, PB_FLOAT)) {
        return found == expected;
    }
    double a = pb_bits_to_real(type, found);
    double b = pb_bits_to_real(type, expected);
    if (!isfinite(a) || !isfinite(b)) {
        return a == b || (isnan(a) && isnan(b));
    }
    return fabs(a - b) <= (pb_type_bits(type) == 16 ? 2e-3 : 1e-5) * fabs(b) + (b == 0 ? 1e-6 : 0);
}

static bool arrays_agree(const pb_array *found, const pb_array *expected) {
    pb_type type = expected->type;
    bool agree = found->type == type && found->rank == expected->rank &&
                 memcmp(found->shape, expected->shape, (size_t)found->rank * sizeof(int64_t)) == 0;
    for (int64_t i = 0; agree && i < expected->count; i++) {
        agree = elements_agree(type, pb_bits_load(type, found->data, i),
                               pb_bits_load(type, expected->data, i));
    }
    return agree;
}

pb_interpretation interpret_graph(pb_arena *arena, const pb_graph *graph,
                                  const void *const *inputs) {
    pb_raise_if(arena, pb_error_copy(pb_graph_error(graph)));
    graph->arena->outer = arena;
    pb_graph_verify(graph);
    pb_interpretation run = {
        .arena = arena,
        .graph = graph,
        .entry = &graph->entries.items[graph->entries.count - 1],
        .symbols = PB_NEW(arena, int64_t, graph->indices->symbols.count),
        .inputs = inputs,
    };
    for (int32_t i = 0; i < graph->indices->symbols.count; i++) {
        run.symbols[i] = graph->indices->symbols.items[i].typical;
    }
    pb_interpret(&run);
    return run;
}

/* Each axis gets a dimension of its own, so that sizes which must agree are checked at run time. */
static pb_value add_input(op_case *test, pb_graph *graph, const tensor *given, int32_t position) {
    const pb_array *array = &given->array;
    pb_dim shape[PB_MAX_RANK];
    for (int32_t axis = 0; axis < array->rank; axis++) {
        int64_t size = array->shape[axis];
        bool varies = test->symbolic && size > 1 && !(given->fixed_axes >> axis & 1);
        const char *name = pb_format(&test->arena, "size%d_%d", position, axis);
        shape[axis] = varies ? pb_graph_dim(graph, name, 1, size, size + SYMBOLIC_HEADROOM) : size;
    }
    return pb_input(graph, pb_format(&test->arena, "x%d", position), array->type, shape,
                    (size_t)array->rank);
}

/* Inputs move off the ties and kinks that round numbers have. */
static void make_smooth(pb_arena *arena, tensor *given, bool is_constant, uint64_t *seed) {
    pb_array *array = &given->array;
    double *elements = PB_NEW(arena, double, array->count);
    for (int64_t i = 0; i < array->count; i++) {
        double x = pb_bits_to_real(array->type, pb_bits_load(array->type, array->data, i));
        double near = (fabs(x) <= 100 ? x : 0.7) * (0.97 + 0.003 * random_real(seed));
        elements[i] = is_constant ? x : near + 0.01 + 0.003 * random_real(seed);
    }
    array->type = PB_F64;
    array->data = elements;
}

static void free_graph(void *graph) {
    pb_graph_free(graph);
}

static void run_case(void *data) {
    op_case *test = data;
    pb_arena *arena = &test->arena;
    pb_graph *graph = pb_graph_create();
    pb_defer(arena, free_graph, graph);
    const pb_op_info *op = pb_op_find(test->op);

    tensor given[MOST_TENSORS];
    pb_value inputs[MOST_TENSORS] = {0};
    PB_VECTOR(const void *) contents = {0};
    int32_t input_count = read_tensors(arena, test->inputs, given);
    PB_VECTOR(pb_buffer) buffers = {0};
    uint64_t seed = 1;
    pb_type first_type = given[0].array.type;
    for (int32_t i = 0; i < input_count; i++) {
        const pb_array *array = &given[i].array;
        pb_op_input declared;
        bool is_constant =
            given[i].constant || (op && pb_op_input_at(op, i, &declared) && declared.known);
        bool is_data = array->type == first_type && first_type != PB_BOOL && first_type != PB_I64 &&
                       !is_constant;
        if (test->checks_slopes && array->type && (pb_type_is(array->type, PB_FLOAT) || is_data)) {
            make_smooth(arena, &given[i], is_constant, &seed);
        }
        size_t size = (size_t)array->count * pb_type_size(array->type);
        if (array->type && is_constant) {
            inputs[i] = pb_literal(graph, array->type, array->shape, (size_t)array->rank,
                                   array->data, size);
        } else if (array->type) {
            inputs[i] = add_input(test, graph, &given[i], i);
            PB_PUSH(arena, contents, array->data);
            PB_PUSH(arena, buffers, {(void *)array->data, size});
        }
    }

    tensor expected[MOST_TENSORS];
    pb_value results[MOST_TENSORS];
    int32_t result_count = test->expected ? read_tensors(arena, test->expected, expected) : 1;
    pb_op(graph, test->op, inputs, (size_t)input_count, test->attributes, results,
          (size_t)result_count);
    for (int32_t i = 0; i < result_count; i++) {
        pb_output(graph, pb_format(arena, "y%d", i), results[i]);
    }
    for (pb_value value = 1; results[0] && value < graph->nodes.count; value++) {
        if (pb_value_size(graph, value) > 1 << 24) {
            pb_fail(arena, PB_LIMIT, "a value is too large to interpret");
        }
    }
    if (test->checks_slopes) {
        /* Cases of integers are tried as floats too, which not every op takes. */
        if (pb_type_is(first_type, PB_FLOAT) || !pb_graph_error(graph)) {
            check_slopes(arena, graph, buffers.items);
        }
        return;
    }
    pb_interpretation run = interpret_graph(arena, graph, contents.items);
    for (int32_t i = 0; test->expected && i < result_count; i++) {
        if (expected[i].array.type && !arrays_agree(&run.outputs[i], &expected[i].array)) {
            pb_fail(arena, PB_INTERNAL, "result %d is %s, not %s", i,
                    format_array(arena, &run.outputs[i]), format_array(arena, &expected[i].array));
        }
    }
}

static pb_error *try_case(op_case test) {
    pb_error *error = pb_try(&test.arena, run_case, &test);
    pb_arena_release(&test.arena);
    return error;
}

/* These are defined for given bits or types, or hide their slope on purpose. */
static bool has_slopes(const char *op) {
    static const char *const exceptions[] = {"stop_gradient", "bit_cast", "dropout"};
    bool has_them = !strstr(op, "quantize") && !strstr(op, "qlinear");
    for (int32_t i = 0; i < PB_COUNT(exceptions); i++) {
        has_them &= strcmp(op, exceptions[i]) != 0;
    }
    return has_them;
}

void assert_op_at(const char *op, const char *attributes, const char *inputs, const char *expected,
                  const char *file, int line) {
    for (int32_t way = 0; way < (has_slopes(op) ? 4 : 2); way++) {
        op_case test = {op, attributes, inputs, expected, way % 2 == 1, way >= 2};
        assert_ok_at(pb_error_wrap(try_case(test), "%s %s%s%s", op, attributes,
                                   test.symbolic ? ", with symbolic sizes" : "",
                                   test.checks_slopes ? ", differentiated" : ""),
                     file, line);
    }
}

pb_error *op_failure(const char *op, const char *attributes, const char *inputs) {
    return try_case((op_case){op, attributes, inputs});
}
