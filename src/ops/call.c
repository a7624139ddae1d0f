/* Reading a call's inputs and attributes. Whatever is wrong with one is reported here, under its
 * name in the op table, so that the builders hold little but their formulas. */
#include "ops/call.h"

#include <inttypes.h>
#include <string.h>

#include "graph/known_values.h"

/* ---- Inputs ---- */

const char *pb_call_input_name(const pb_call *call, int32_t position) {
    pb_op_input input;
    if (pb_op_takes_list(call->op) || !pb_op_input_at(call->op, position, &input)) {
        return pb_format(call->graph->arena, "input %d", position);
    }
    return pb_format(call->graph->arena, "input '%.*s'", input.name_size, input.name);
}

static _Noreturn void fail_input(const pb_call *call, int32_t position, const char *expectation) {
    pb_graph_fail(call->graph, PB_INVALID, "%s of %s must %s, but is %s",
                  pb_call_input_name(call, position), call->op->name, expectation,
                  pb_value_format(call->graph, call->inputs[position]));
}

pb_value pb_call_input(const pb_call *call, int32_t position, pb_allowed_types types) {
    pb_graph *graph = call->graph;
    pb_value input = position < call->input_count ? call->inputs[position] : PB_NONE;
    if (input && types < 0) {
        int32_t model = LIKE(types); /* which is its own inverse */
        pb_type type = type_of(graph, call->inputs[model]);
        if (type_of(graph, input) != type) {
            fail_input(call, position,
                       pb_format(graph->arena, "be %s like %s (cast one of them)",
                                 pb_type_name(type), pb_call_input_name(call, model)));
        }
    } else if (input && !pb_type_is(type_of(graph, input), (pb_type_class)types)) {
        fail_input(call, position,
                   types == PB_FLOAT     ? "hold floats"
                   : types == PB_INTEGER ? "hold integers"
                   : types == PB_BOOLEAN ? "hold bools"
                                         : "hold numbers");
    }
    return input;
}

pb_value pb_call_scalar(const pb_call *call, int32_t position, pb_allowed_types types) {
    pb_graph *graph = call->graph;
    pb_value input = pb_call_input(call, position, types);
    if (!input) {
        return PB_NONE;
    }
    if (!pb_assume_equal(graph, size_of(graph, input), fixed(graph, 1))) {
        fail_input(call, position, "have one element");
    }
    return reshape(graph, input, (pb_tuple){0});
}

pb_value pb_call_ranked(const pb_call *call, int32_t position, pb_allowed_types types,
                        int32_t least, int32_t most) {
    pb_graph *graph = call->graph;
    pb_value input = pb_call_input(call, position, types);
    if (input && (rank_of(graph, input) < least || rank_of(graph, input) > most)) {
        const char *rank = least == most ? pb_format(graph->arena, "have rank %d", least)
                           : most == PB_MAX_RANK
                               ? pb_format(graph->arena, "have rank %d or more", least)
                               : pb_format(graph->arena, "have rank %d to %d", least, most);
        fail_input(call, position, rank);
    }
    return input;
}

pb_value pb_call_shaped(const pb_call *call, int32_t position, pb_allowed_types types,
                        pb_tuple shape) {
    pb_graph *graph = call->graph;
    pb_value input = pb_call_input(call, position, types);
    if (!input) {
        return PB_NONE;
    }
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        if (shape.at[axis] == ANY_SIZE) {
            pb_call_ranked(call, position, types, shape.rank, shape.rank);
            shape.at[axis] = extent_of(graph, input, axis);
        }
    }
    input = pb_node_conform(graph, input, &shape);
    if (!pb_tuple_equal(&pb_node_at(graph, input)->shape, &shape)) {
        const char *wanted = pb_tuple_format(graph->indices, &shape);
        fail_input(call, position, pb_format(graph->arena, "have the shape %s", wanted));
    }
    return input;
}

pb_value pb_call_indices(const pb_call *call, int32_t position, pb_tuple shape) {
    pb_value input = pb_call_shaped(call, position, PB_INTEGER, shape);
    return input ? cast(call->graph, input, PB_I64) : PB_NONE;
}

/* The entry point's inputs that a value is computed from, quoted, or an empty string. */
static const char *inputs_behind(pb_graph *graph, pb_value value) {
    const bool *needed = pb_graph_sources(graph, value);
    pb_text names = {.arena = graph->arena};
    PB_EACH (input, pb_current_entry(graph)->inputs) {
        if (needed[*input]) {
            pb_print(&names, "%s'%s'", names.size ? ", " : "", pb_node_at(graph, *input)->name);
        }
    }
    return pb_text_string(&names);
}

static _Noreturn void fail_unknown(const pb_call *call, int32_t position) {
    pb_graph *graph = call->graph;
    const char *names = inputs_behind(graph, call->inputs[position]);
    const char *cause =
        *names ? pb_format(graph->arena, "depends on the input %s; fix that with --constant", names)
               : "is computed at run time; make it a constant or arithmetic on shapes";
    pb_graph_fail(graph, PB_UNSUPPORTED, "%s of %s must be known at compile time, but %s",
                  pb_call_input_name(call, position), call->op->name, cause);
}

/* Shapes and axes are short. The longest such input is the list of a split's sizes. */
static int32_t known_count(const pb_call *call, int32_t position) {
    int64_t count = 0;
    if (!pb_index_is_constant(call->graph->indices, size_of(call->graph, call->inputs[position]),
                              &count) ||
        count > INT32_MAX) {
        fail_input(call, position, "have a small, fixed number of elements");
    }
    return (int32_t)count;
}

pb_index_vector pb_call_known(const pb_call *call, int32_t position) {
    pb_value input = pb_call_input(call, position, PB_INTEGER);
    int32_t count = input ? known_count(call, position) : 0;
    const pb_index *known = count > 0 ? pb_known_indices(call->graph, input) : NULL;
    if (count > 0 && !known) {
        fail_unknown(call, position);
    }
    return (pb_index_vector){pb_duplicate(call->graph->arena, known, (size_t)count, sizeof *known),
                             count, count};
}

pb_tuple pb_call_known_tuple(const pb_call *call, int32_t position) {
    pb_index_vector elements = pb_call_known(call, position);
    pb_tuple tuple = {0};
    PB_EACH (element, elements) {
        append(call->graph, &tuple, *element);
    }
    return tuple;
}

pb_tuple pb_call_known_shape(const pb_call *call, int32_t position) {
    pb_graph *graph = call->graph;
    pb_tuple shape = pb_call_known_tuple(call, position);
    const char *message = pb_format(graph->arena, "%s of %s must hold no negative size, but is %s",
                                    pb_call_input_name(call, position), call->op->name,
                                    pb_tuple_format(graph->indices, &shape));
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        shape.at[axis] = pb_nonnegative_size(graph, shape.at[axis], message);
    }
    return shape;
}

pb_index pb_call_known_scalar(const pb_call *call, int32_t position) {
    pb_value scalar = pb_call_scalar(call, position, PB_NUMBER);
    const pb_index *known = pb_known_indices(call->graph, cast(call->graph, scalar, PB_I64));
    if (!known) {
        fail_unknown(call, position);
    }
    return known[0];
}

pb_index pb_call_known_size(const pb_call *call, int32_t position, const char *if_negative) {
    return pb_nonnegative_size(call->graph, pb_call_known_scalar(call, position), if_negative);
}

static int64_t fixed_value(const pb_call *call, int32_t position, pb_index element) {
    int64_t value = 0;
    PB_REQUIRE(call->graph, pb_index_is_constant(call->graph->indices, element, &value),
               "%s of %s must be fixed, but holds %s", pb_call_input_name(call, position),
               call->op->name, pb_index_format(call->graph->indices, element));
    return value;
}

int64_t pb_call_known_integer(const pb_call *call, int32_t position) {
    return fixed_value(call, position, pb_call_known_scalar(call, position));
}

const double *pb_call_known_reals(const pb_call *call, int32_t position) {
    pb_value input = pb_call_input(call, position, PB_NUMBER);
    known_count(call, position);
    const double *reals = pb_known_reals(call->graph, input);
    if (!reals) {
        fail_unknown(call, position);
    }
    return reals;
}

/* ---- Attributes ---- */

const pb_attribute *pb_call_attribute(const pb_call *call, const char *name) {
    PB_ASSERT(call->graph->arena, pb_op_has_attribute(call->op, name));
    PB_EACH (attribute, call->attributes) {
        if (strcmp(attribute->name, name) == 0) {
            return attribute;
        }
    }
    return NULL;
}

static _Noreturn void fail_attribute(const pb_call *call, const char *name,
                                     const char *expectation) {
    pb_graph_fail(call->graph, PB_INVALID, "attribute '%s' of %s must be %s", name, call->op->name,
                  expectation);
}

static const int64_t *integers_of(const pb_call *call, const char *name, int32_t *count) {
    const pb_attribute *attribute = pb_call_attribute(call, name);
    *count = attribute ? attribute->count : 0;
    if (*count > 0 && !attribute->integers) {
        fail_attribute(call, name, "made of integers");
    }
    return attribute ? attribute->integers : NULL;
}

int64_t pb_call_integer(const pb_call *call, const char *name) {
    const pb_attribute *attribute = pb_call_attribute(call, name);
    if (!attribute || attribute->count != 1 || !attribute->integers) {
        fail_attribute(call, name, "one integer");
    }
    return attribute->integers[0];
}

bool pb_call_flag(const pb_call *call, const char *name) {
    return pb_call_integer(call, name) != 0;
}

static int64_t checked_size(const pb_call *call, const char *name, int64_t value, int64_t least) {
    if (value < least || value > INT32_MAX) {
        fail_attribute(call, name,
                       pb_format(call->graph->arena, "from %" PRId64 " to %d, but holds %" PRId64,
                                 least, INT32_MAX, value));
    }
    return value;
}

int64_t pb_call_size(const pb_call *call, const char *name, int64_t least) {
    return checked_size(call, name, pb_call_integer(call, name), least);
}

const int64_t *pb_call_sizes(const pb_call *call, const char *name, int32_t count, int64_t least,
                             int64_t fallback) {
    int32_t given = 0;
    const int64_t *integers = integers_of(call, name, &given);
    if (given != 0 && given != count) {
        fail_attribute(call, name,
                       pb_format(call->graph->arena, "%d integers for these inputs, but has %d",
                                 count, given));
    }
    int64_t *sizes = PB_NEW(call->graph->arena, int64_t, count);
    for (int32_t i = 0; i < count; i++) {
        sizes[i] = given ? checked_size(call, name, integers[i], least) : fallback;
    }
    return sizes;
}

const double *pb_call_reals(const pb_call *call, const char *name, int32_t *count) {
    const pb_attribute *attribute = pb_call_attribute(call, name);
    *count = attribute ? attribute->count : 0;
    double *reals = PB_NEW(call->graph->arena, double, *count);
    for (int32_t i = 0; i < *count; i++) {
        if (!attribute->reals && !attribute->integers) {
            fail_attribute(call, name, "made of numbers");
        }
        reals[i] = attribute->reals ? attribute->reals[i] : (double)attribute->integers[i];
    }
    return reals;
}

double pb_call_real(const pb_call *call, const char *name) {
    int32_t count = 0;
    const double *reals = pb_call_reals(call, name, &count);
    if (count != 1) {
        fail_attribute(call, name, "one number");
    }
    return reals[0];
}

bool pb_call_chose(const pb_call *call, const char *name, const char *word) {
    const pb_attribute *attribute = pb_call_attribute(call, name);
    return attribute && strcmp(attribute->words[0], word) == 0;
}

pb_type pb_call_type(const pb_call *call, const char *name, pb_type fallback) {
    const pb_attribute *attribute = pb_call_attribute(call, name);
    if (!attribute) {
        return fallback;
    }
    bool is_word = attribute->count == 1 && attribute->words;
    pb_type type = is_word ? pb_type_find(attribute->words[0]) : 0;
    if (!type) {
        fail_attribute(call, name, "a type, such as f32, f16, i64, u8 or bool");
    }
    return type;
}

/* ---- Axes ---- */

int32_t pb_resolve_axis(const pb_graph *graph, int64_t axis, int32_t rank) {
    PB_REQUIRE(graph, axis >= -rank && axis < rank, "axis %" PRId64 " is out of range for rank %d",
               axis, rank);
    return (int32_t)(axis < 0 ? axis + rank : axis);
}

int32_t pb_call_axis(const pb_call *call, int32_t rank) {
    return pb_resolve_axis(call->graph, pb_call_integer(call, "axis"), rank);
}

static void add_axis(pb_graph *graph, pb_axis_list *list, int64_t given, int32_t rank) {
    if (rank > PB_MAX_RANK) {
        pb_graph_fail(graph, PB_LIMIT, "rank %d is beyond the limit of %d", rank, PB_MAX_RANK);
    }
    int32_t axis = pb_resolve_axis(graph, given, rank);
    PB_REQUIRE(graph, !has_axis(list->mask, axis), "axis %d is listed twice", axis);
    list->at[list->count++] = axis;
    list->mask |= axis_bit(axis);
}

pb_axis_list pb_call_known_axes(const pb_call *call, int32_t position, int32_t rank) {
    pb_axis_list list = {0};
    pb_index_vector elements = pb_call_known(call, position);
    PB_EACH (element, elements) {
        add_axis(call->graph, &list, fixed_value(call, position, *element), rank);
    }
    return list;
}

pb_axis_list pb_call_axes(const pb_call *call, const char *name, int32_t rank) {
    pb_axis_list list = {0};
    int32_t count = 0;
    const int64_t *integers = integers_of(call, name, &count);
    for (int32_t i = 0; i < count; i++) {
        add_axis(call->graph, &list, integers[i], rank);
    }
    return list;
}

pb_axis_list pb_leading_axes(int32_t count) {
    pb_axis_list list = {.count = count, .mask = axes_between(0, count)};
    for (int32_t axis = 0; axis < count; axis++) {
        list.at[axis] = axis;
    }
    return list;
}
