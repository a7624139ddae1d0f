/* Applies a definition: matches the inputs to its head, which gives the sizes their values, and
 * then reads its statements or its kernels. */
#include <math.h>
#include <string.h>

#include "custom/definitions.h"
#include "custom/expressions.h"
#include "graph/custom.h"
#include "ops/call.h"

typedef struct declared_result {
    const char *name;
    pb_tuple whole_shape; /* with the leading axes apart */
    pb_value value;
} declared_result;

typedef struct application {
    pb_expression_reader reader;
    const pb_value *given;
    int32_t given_count;
    pb_attribute_vector attributes;

    pb_value_vector inputs; /* so far, with the leading axes flattened */
    pb_tuple leading;
    pb_custom_call *call;
    PB_VECTOR(declared_result) results;
} application;

static void name_size(application *work, const char *name, pb_index size) {
    pb_graph *graph = work->reader.graph;
    pb_index known = symbol_named(&work->reader, name);
    if (known) {
        pb_same_size(graph, known, size, pb_format(graph->arena, "the sizes called '%s'", name));
        return;
    }
    PB_REQUIRE(graph, !pb_is_reserved(name), "the name '%s' is taken", name);
    name_symbol(&work->reader, name, size);
    append(graph, &work->call->sizes, size);
}

static void name_tensor(application *work, const char *name, pb_value value) {
    pb_graph *graph = work->reader.graph;
    PB_REQUIRE(graph, !pb_map_get(&work->reader.tensors, name, strlen(name), PB_NONE),
               "'%s' is defined twice", name);
    pb_map_set(graph->arena, &work->reader.tensors, name, strlen(name), value);
}

static pb_type read_optional_type(pb_scanner *in) {
    return pb_scan_accept(in, ":") ? pb_scan_type(in) : 0;
}

/* ---- The head ---- */

static pb_value flatten_leading(application *work, pb_value x, int32_t count) {
    pb_graph *graph = work->reader.graph;
    pb_tuple shape = shape_of(graph, x);
    pb_tuple own = part(shape, 0, count);
    work->leading = symbol_named(&work->reader, PB_LEADING_AXES) ? work->leading : own;
    bool fits = own.rank == work->leading.rank;
    for (int32_t axis = 0; fits && axis < count; axis++) {
        fits = pb_assume_equal(graph, own.at[axis], work->leading.at[axis]);
    }
    PB_REQUIRE(graph, fits, "the axes '...' are both %s and %s",
               pb_tuple_format(graph->indices, &work->leading),
               pb_tuple_format(graph->indices, &own));
    return reshape(graph, x, spliced(graph, shape, 0, count, TUPLE(volume(graph, work->leading))));
}

static void read_input(application *work, const char *name) {
    pb_graph *graph = work->reader.graph;
    pb_scanner *in = &work->reader.in;
    int32_t position = work->inputs.count;
    PB_REQUIRE(graph, position < work->given_count && work->given[position],
               "input '%s' is missing", name);
    pb_value x = work->given[position];
    pb_type type = read_optional_type(in);
    PB_REQUIRE(graph, !type || type == type_of(graph, x), "input '%s' must be %s, but is %s", name,
               pb_type_name(type), pb_value_format(graph, x));

    PB_VECTOR(const char *) axes = {0};
    pb_scan_expect(in, "[");
    for (bool more = pb_scan_peek(in) != ']'; more; more = pb_scan_accept(in, ",")) {
        PB_PUSH(graph->arena, axes,
                axes.count ? pb_scan_word(in, "a size's name") : pb_scan_axis_name(in));
    }
    pb_scan_expect(in, "]");
    bool leads = axes.count > 0 && strcmp(axes.items[0], PB_LEADING_AXES) == 0;
    int32_t spare = rank_of(graph, x) - (axes.count - leads);
    PB_REQUIRE(graph, leads ? spare >= 0 : spare == 0, "input '%s' needs %s%d axes, but is %s",
               name, leads ? "at least " : "", axes.count - leads, pb_value_format(graph, x));
    x = leads ? flatten_leading(work, x, spare) : x;
    for (int32_t axis = 0; axis < axes.count; axis++) {
        name_size(work, axes.items[axis], extent_of(graph, x, axis));
    }
    name_tensor(work, name, x);
    PB_PUSH(graph->arena, work->inputs, x);
}

static void read_attribute(application *work, const char *name) {
    pb_graph *graph = work->reader.graph;
    double value = pb_bits_to_real(PB_F64, pb_scan_element(&work->reader.in, PB_F64));
    for (int32_t i = work->attributes.count - 1; i >= 0; i--) {
        pb_attribute *given = &work->attributes.items[i];
        if (strcmp(given->name, name) == 0) {
            PB_REQUIRE(graph, given->count == 1 && (given->reals || given->integers),
                       "attribute '%s' must be one number", name);
            value = given->reals ? given->reals[0] : (double)given->integers[0];
            *given = work->attributes.items[--work->attributes.count];
        }
    }
    pb_map_set(graph->arena, &work->reader.reals, name, strlen(name),
               (int64_t)pb_bits_from_real(PB_F64, value));
    if (value == floor(value) && fabs(value) <= INT32_MAX) {
        name_symbol(&work->reader, name, fixed(graph, (int64_t)value));
    }
    PB_PUSH(graph->arena, work->call->attributes, value);
}

static void read_result(application *work) {
    pb_graph *graph = work->reader.graph;
    pb_scanner *in = &work->reader.in;
    declared_result declared = {pb_scan_word(in, "a result's name")};
    pb_type type = read_optional_type(in);
    pb_custom_result result = {type ? type : type_of(graph, work->inputs.items[0])};
    pb_scan_expect(in, "[");
    for (bool more = pb_scan_peek(in) != ']'; more; more = pb_scan_accept(in, ",")) {
        bool leads = result.shape.rank == 0 && pb_scan_accept(in, PB_LEADING_AXES);
        pb_tuple sizes = leads ? work->leading
                               : TUPLE(pb_nonnegative_size(graph, pb_scan_index(in, NULL),
                                                           "a result's size is negative"));
        declared.whole_shape = joined(graph, declared.whole_shape, sizes);
        append(graph, &result.shape, volume(graph, sizes));
    }
    pb_scan_expect(in, "]");
    PB_PUSH(graph->arena, work->results, declared);
    PB_PUSH(graph->arena, work->call->results, result);
}

static void read_head(application *work) {
    pb_graph *graph = work->reader.graph;
    pb_scanner *in = &work->reader.in;
    pb_scan_expect(in, "(");
    in->brackets++;
    do {
        const char *name = pb_scan_word(in, "an input or an attribute");
        (pb_scan_accept(in, "=") ? read_attribute : read_input)(work, name);
    } while (pb_scan_accept(in, ","));
    pb_scan_expect(in, ")");
    in->brackets--;
    PB_REQUIRE(graph, work->inputs.count > 0, "an op needs an input");
    PB_REQUIRE(graph, work->inputs.count == work->given_count, "it takes %d inputs, not %d",
               work->inputs.count, work->given_count);
    PB_REQUIRE(graph, work->attributes.count == 0, "it has no attribute '%s'",
               work->attributes.items[0].name);
    pb_scan_expect(in, "->");
    do {
        read_result(work);
    } while (pb_scan_accept(in, ","));
    pb_scan_end_line(in);
}

/* ---- The body ---- */

static void read_statement(application *work) {
    pb_expression_reader *reader = &work->reader;
    pb_graph *graph = reader->graph;
    pb_scanner *in = &reader->in;
    const char *name = pb_scan_word(in, "a tensor's name");
    int32_t position = work->results.count - 1;
    while (position >= 0 && strcmp(work->results.items[position].name, name) != 0) {
        position--;
    }
    const pb_custom_result *result = &work->call->results.items[position < 0 ? 0 : position];
    pb_tuple shape = position < 0 ? (pb_tuple){0} : result->shape;
    pb_scan_expect(in, "[");
    for (bool more = pb_scan_peek(in) != ']'; more; more = pb_scan_accept(in, ",")) {
        int32_t axis = reader->extents.rank;
        pb_read_index_declaration(reader, axis < shape.rank ? shape.at[axis] : PB_NO_INDEX);
    }
    pb_scan_expect(in, "]");
    PB_REQUIRE(graph, position < 0 || pb_tuple_equal(&reader->extents, &shape),
               "'%s' needs an index for each of its %d axes", name, shape.rank);
    pb_scan_expect(in, "=");
    reader->usual_type = pb_type_widened(result->type);
    pb_value value = pb_read_expression(reader);
    name_tensor(work, name, value);
    if (position >= 0) {
        work->results.items[position].value = cast(graph, value, result->type);
    }
    pb_scan_end_line(in);
}

static void read_kernel(application *work) {
    pb_graph *graph = work->reader.graph;
    pb_scanner *in = &work->reader.in;
    pb_custom_kernel kernel = pb_scan_kernel_head(in);
    if (pb_scan_peek(in) != '\n') {
        pb_scan_fail(in, "'tasks', 'threads' or the end of the line");
    }
    const char *start = in->cursor + 1;
    const char *end = pb_find_kernel_end(start);
    PB_REQUIRE(graph, end, "a kernel's source must be followed by a line that is just 'end'");
    kernel.tasks = at_least_zero(graph, kernel.tasks);
    kernel.line = in->line + 1;
    kernel.source = pb_format(graph->arena, "%.*s", (int)(end - start), start);
    PB_PUSH(graph->arena, work->call->kernels, kernel);
    pb_scan_move_to(in, end);
    pb_scan_expect(in, "end");
    pb_scan_end_line(in);
}

static void read_kernels(application *work) {
    pb_graph *graph = work->reader.graph;
    pb_scanner *in = &work->reader.in;
    name_symbol(&work->reader, "leading", volume(graph, work->leading));
    do {
        read_kernel(work);
    } while (pb_scan_accept(in, "kernel"));
    if (pb_scan_peek(in)) {
        pb_scan_fail(in, "another kernel or op");
    }
    for (int32_t i = 0; i < work->results.count; i++) {
        work->results.items[i].value = pb_node_custom(graph, work->call, work->inputs, i);
    }
}

static void read_definition(void *data) {
    application *work = data;
    pb_scanner *in = &work->reader.in;
    read_head(work);
    if (pb_scan_accept(in, "kernel")) {
        read_kernels(work);
    }
    while (pb_scan_peek(in)) {
        read_statement(work);
    }
    PB_EACH (result, work->results) {
        PB_REQUIRE(work->reader.graph, result->value, "no line defines the result '%s'",
                   result->name);
    }
}

void pb_definition_apply(pb_graph *graph, const pb_definition *definition, const pb_value *inputs,
                         int32_t input_count, pb_attribute_vector attributes, pb_value *results,
                         int32_t result_count) {
    application work = {{{graph->indices, definition->text, definition->line}, graph},
                        inputs,
                        input_count,
                        attributes,
                        .call = PB_NEW(graph->arena, pb_custom_call, 1)};
    work.call->name = definition->name;
    pb_map_set(graph->arena, &work.reader.reals, "inf", strlen("inf"),
               (int64_t)pb_bits_from_real(PB_F64, INFINITY));
    pb_error *error = pb_try(graph->arena, read_definition, &work);
    pb_raise_if(graph->arena,
                pb_error_wrap(error, "op '%s', line %d", definition->name, work.reader.in.line));
    PB_REQUIRE(graph, result_count <= work.results.count, "%d results are too many for %s",
               result_count, definition->name);
    for (int32_t i = 0; i < result_count; i++) {
        results[i] = reshape(graph, work.results.items[i].value, work.results.items[i].whole_shape);
    }
}
