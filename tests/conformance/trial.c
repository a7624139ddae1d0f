/* Every tensor lies in the device's own memory between two sentinels, so that a stray write shows,
 * and a stray read brings in a NaN. Without variables, each run is repeated and must give the same
 * bits. */
#include "conformance/trial.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/integer.h"
#include "graph/primitives.h"
#include "support/random_graph.h"

enum {
    SENTINEL_SIZE = 256, /* keeps the tensor aligned, so that it is not staged */
    INPUT_SENTINEL = 0xff,
    OUTPUT_SENTINEL = 0xa5,
    ROUNDS = 3,
};

typedef struct session {
    pb_arena *arena;
    const trial *test;
    pb_context *context;
    uint64_t seed;
    int64_t *symbols;
    const void **variables; /* as the interpreter has them */
    pb_type narrowest;      /* of the floats on the way to a result */
    const char *stage;      /* for messages */
} session;

/* ---- Guarded memory ---- */

typedef struct guarded {
    pb_context *context;
    char *device;
    char *image; /* what was last copied there */
    size_t size; /* without the sentinels */
} guarded;

static void free_guarded(void *data) {
    guarded *buffer = data;
    pb_device_free(buffer->context, buffer->device);
}

static guarded *place(session *run, const void *data, size_t size) {
    guarded *buffer = PB_NEW(run->arena, guarded, 1);
    size_t total = size + 2 * SENTINEL_SIZE;
    *buffer = (guarded){run->context, NULL, PB_NEW(run->arena, char, total), size};
    memset(buffer->image, data ? INPUT_SENTINEL : OUTPUT_SENTINEL, total);
    if (data) {
        memcpy(buffer->image + SENTINEL_SIZE, data, size);
    }
    void *memory;
    pb_raise_if(run->arena, pb_device_allocate(run->context, total, &memory));
    buffer->device = memory;
    pb_defer(run->arena, free_guarded, buffer);
    pb_raise_if(run->arena, pb_device_copy(run->context, memory, buffer->image, total));
    return buffer;
}

/* The tensor. Only an output's own bytes may have changed. */
static const void *fetch(session *run, const guarded *buffer, bool is_output) {
    size_t total = buffer->size + 2 * SENTINEL_SIZE;
    char *copy = PB_NEW(run->arena, char, total);
    pb_raise_if(run->arena, pb_device_copy(run->context, copy, buffer->device, total));
    for (int64_t at = -SENTINEL_SIZE; at < (int64_t)buffer->size + SENTINEL_SIZE; at++) {
        bool may_change = is_output && at >= 0 && at < (int64_t)buffer->size;
        if (!may_change && copy[SENTINEL_SIZE + at] != buffer->image[SENTINEL_SIZE + at]) {
            pb_fail(run->arena, PB_INTERNAL, "%s: byte %" PRId64 " of an %s of %zu was overwritten",
                    run->stage, at, is_output ? "output" : "input", buffer->size);
        }
    }
    return copy + SENTINEL_SIZE;
}

/* ---- Comparing ---- */

static double precision_of(pb_type type) {
    return type == PB_BF16 ? 0x1p-8 : type == PB_F16 ? 0x1p-11 : type == PB_F32 ? 0x1p-24 : 0x1p-53;
}

static pb_type narrowest_float(const trial *test) {
    pb_type narrowest = strstr(test->target, "precision=bf16")   ? PB_BF16
                        : strstr(test->target, "precision=f16")  ? PB_F16
                        : strstr(test->target, "precision=tf32") ? PB_F16 /* as many bits */
                                                                 : PB_F64;
    for (pb_value value = 1; value < test->graph->nodes.count; value++) {
        pb_type type = pb_node_at(test->graph, value)->type;
        narrowest = precision_of(type) > precision_of(narrowest) ? type : narrowest;
    }
    return narrowest;
}

static double real_at(const pb_array *array, const void *data, int64_t position) {
    return pb_bits_to_real(array->type, pb_bits_load(array->type, data, position));
}

static double typical_size(const pb_array *array) {
    const double mask_size = 1e9; /* larger numbers stand for infinity */
    double squares = 0;
    for (int64_t i = 0; i < array->count; i++) {
        double value = real_at(array, array->data, i);
        squares += fabs(value) < mask_size ? value * value : 0;
    }
    return sqrt(squares / (double)pb_larger(array->count, 1));
}

/* An error of relative * |expected| + absolute is allowed. */
typedef struct tolerance {
    double relative, absolute;
} tolerance;

static tolerance tolerance_for(const session *run, const pb_array *expected) {
    if (run->test->fixed_inputs[0]) {
        /* One operation: a few units in the last place, and a 16-bit float only rounds. Subnormal
         * results may be flushed. */
        double units = pb_type_bits(expected->type) == 16 ? 2 : 16;
        return (tolerance){units * precision_of(expected->type), expected->type == PB_F64 ? DBL_MIN
                                                                 : expected->type == PB_F16
                                                                     ? 0x1p-24
                                                                     : FLT_MIN};
    }
    /* Long sums in any order, for which f32 is allowed 1e-4; or a few roundings to 16 bits. */
    double relative =
        (pb_type_bits(run->narrowest) == 16 ? 16 : 1600) * precision_of(run->narrowest);
    return (tolerance){relative, relative * fmax(typical_size(expected), run->test->least_size)};
}

static const char *spell(pb_arena *arena, pb_type type, const void *data, int64_t position) {
    pb_bits bits = pb_bits_load(type, data, position);
    return pb_type_is(type, PB_FLOAT)
               ? pb_format_real(arena, pb_bits_to_real(type, bits), type == PB_F64 ? 17 : 9)
               : pb_format(arena, "%" PRId64, pb_bits_to_integer(type, bits));
}

static bool agrees(const pb_array *expected, const void *actual, int64_t i, tolerance allowed) {
    if (!pb_type_is(expected->type, PB_FLOAT)) {
        return pb_bits_load(expected->type, actual, i) ==
               pb_bits_load(expected->type, expected->data, i);
    }
    double want = real_at(expected, expected->data, i);
    double got = real_at(expected, actual, i);
    return isfinite(want) ? fabs(got - want) <= allowed.relative * fabs(want) + allowed.absolute
                          : got == want || (isnan(got) && isnan(want));
}

static void describe_element(pb_text *text, const session *run, const pb_array *expected,
                             const void *actual, int64_t position) {
    pb_print(text, "\n  at [");
    for (int64_t axis = 0, stride = expected->count; axis < expected->rank; axis++) {
        stride /= expected->shape[axis];
        pb_print(text, "%s%" PRId64, axis ? ", " : "", position / stride % expected->shape[axis]);
    }
    pb_print(text, "]: %s, not %s", spell(run->arena, expected->type, actual, position),
             spell(run->arena, expected->type, expected->data, position));
    const pb_graph *graph = run->test->graph;
    for (int32_t i = 0; i < MAX_FIXED_INPUTS && run->test->fixed_inputs[i]; i++) {
        const pb_node *input = pb_node_at(graph, graph->entries.items[0].inputs.items[i]);
        pb_print(text, "; %s = %s", input->name,
                 spell(run->arena, input->type, run->test->fixed_inputs[i], position));
    }
}

static void compare(const session *run, const char *name, const pb_array *expected,
                    const void *actual) {
    tolerance allowed = tolerance_for(run, expected);
    pb_text examples = {.arena = run->arena};
    int64_t wrong = 0;
    for (int64_t i = 0; i < expected->count; i++) {
        /* The 1st, 2nd, 4th, 8th... give a fair picture. */
        if (!agrees(expected, actual, i, allowed) && __builtin_popcountll((uint64_t)++wrong) == 1) {
            describe_element(&examples, run, expected, actual, i);
        }
    }
    if (wrong > 0) {
        pb_fail(run->arena, PB_INTERNAL, "%s: %" PRId64 " of %" PRId64 " elements of '%s' differ%s",
                run->stage, wrong, expected->count, name, pb_text_string(&examples));
    }
}

/* ---- Running ---- */

static size_t size_of(const pb_array *array) {
    return (size_t)array->count * pb_type_size(array->type);
}

/* With room for the most that a size which depends on data can be. */
static guarded *place_output(session *run, pb_value output) {
    const pb_node *node = pb_node_at(run->test->graph, output);
    pb_index_pool *pool = run->test->graph->indices;
    size_t size = pb_type_size(node->type);
    for (int32_t axis = 0; axis < node->shape.rank; axis++) {
        size *= (size_t)pb_index_evaluate(pool, pb_index_upper_bound(pool, node->shape.at[axis]),
                                          run->symbols, NULL);
    }
    return place(run, NULL, size);
}

/* Gives the run's error, and writes its outputs to `results`. */
static pb_error *run_compiled(session *run, int32_t entry, const pb_array *inputs,
                              const void **results) {
    const pb_graph *graph = run->test->graph;
    const pb_graph_entry_point *point = &graph->entries.items[entry];
    int32_t input_count = point->inputs.count;
    int32_t output_count = point->outputs.count;
    guarded **buffers = PB_NEW(run->arena, guarded *, input_count + output_count);
    pb_bytes *sources = PB_NEW(run->arena, pb_bytes, input_count);
    pb_buffer *targets = PB_NEW(run->arena, pb_buffer, output_count);
    for (int32_t i = 0; i < input_count; i++) {
        pb_raise_if(run->arena,
                    pb_set_shape(run->context, entry, i, inputs[i].shape, (size_t)inputs[i].rank));
        buffers[i] = place(run, inputs[i].data, size_of(&inputs[i]));
        sources[i] = (pb_bytes){buffers[i]->device + SENTINEL_SIZE, buffers[i]->size};
    }
    for (int32_t i = 0; i < output_count; i++) {
        guarded *buffer = place_output(run, point->outputs.items[i].value);
        buffers[input_count + i] = buffer;
        targets[i] = (pb_buffer){buffer->device + SENTINEL_SIZE, buffer->size};
    }
    pb_error *error =
        pb_run(run->context, entry, sources, (size_t)input_count, targets, (size_t)output_count);
    if (pb_error_code(error) != PB_INVALID || !run->test->must_fault) {
        pb_raise_if(run->arena, pb_error_wrap(error, "%s", run->stage));
    }
    for (int32_t i = 0; i < input_count; i++) {
        fetch(run, buffers[i], false);
    }
    for (int32_t i = 0; i < output_count; i++) {
        results[i] = fetch(run, buffers[input_count + i], true);
    }
    return error;
}

static void check_outputs(session *run, int32_t entry, const pb_interpretation *reference,
                          const void *const *results) {
    for (int32_t i = 0; i < reference->entry->outputs.count; i++) {
        const pb_array *expected = &reference->outputs[i];
        const char *name = reference->entry->outputs.items[i].name;
        int64_t shape[PB_MAX_RANK];
        pb_raise_if(run->arena,
                    pb_get_shape(run->context, entry, PB_OUTPUT, i, shape, (size_t)expected->rank));
        if (memcmp(shape, expected->shape, (size_t)expected->rank * sizeof *shape) != 0) {
            pb_fail(run->arena, PB_INTERNAL, "%s: '%s' has the wrong shape", run->stage, name);
        }
        compare(run, name, expected, results[i]);
    }
}

static void check_variables(session *run, const pb_interpretation *reference) {
    const pb_graph *graph = run->test->graph;
    for (int32_t number = 0; number < graph->variables.count; number++) {
        const pb_node *node = pb_node_at(graph, graph->variables.items[number]);
        pb_array expected = pb_array_for(run->arena, graph->indices, node, NULL);
        expected.data = run->variables[number] ? run->variables[number] : node->data;
        for (int32_t i = 0; i < reference->entry->assignments.count; i++) {
            if (reference->entry->assignments.items[i].variable == graph->variables.items[number]) {
                expected.data = run->variables[number] = reference->assigned[i].data;
            }
        }
        expected.data =
            expected.data ? expected.data : pb_allocate(run->arena, size_of(&expected), 1);
        void *actual = pb_allocate(run->arena, size_of(&expected), 1);
        pb_raise_if(run->arena, pb_variable_read(run->context, number, actual, size_of(&expected)));
        compare(run, node->name, &expected, actual);
    }
}

static void interpret(void *reference) {
    pb_interpret(reference);
}

static void check_faults(session *run, int32_t entry, const pb_array *inputs,
                         pb_interpretation *reference) {
    pb_error *errors[] = {
        run_compiled(run, entry, inputs,
                     PB_NEW(run->arena, const void *, reference->entry->outputs.count)),
        pb_try(run->arena, interpret, reference)};
    const char *spared = !errors[0] ? "run" : !errors[1] ? "interpreter" : NULL;
    pb_error_free(errors[0]);
    pb_error_free(errors[1]);
    if (spared) {
        pb_fail(run->arena, PB_INTERNAL, "%s: the %s did not fail", run->stage, spared);
    }
}

static void check_entry(session *run, int32_t entry) {
    const pb_graph *graph = run->test->graph;
    const pb_graph_entry_point *point = &graph->entries.items[entry];
    pb_array *inputs = PB_NEW(run->arena, pb_array, point->inputs.count);
    const void **data = PB_NEW(run->arena, const void *, point->inputs.count);
    for (int32_t i = 0; i < point->inputs.count; i++) {
        const pb_node *node = pb_node_at(graph, point->inputs.items[i]);
        inputs[i] = pb_array_for(run->arena, graph->indices, node, run->symbols);
        data[i] = i < MAX_FIXED_INPUTS ? run->test->fixed_inputs[i] : NULL;
        inputs[i].data = data[i] =
            data[i] ? data[i]
                    : random_input(run->arena, &run->seed, node->name, node->type, inputs[i].count);
    }
    pb_interpretation reference = {run->arena, graph, point, run->symbols, data, run->variables};
    if (run->test->must_fault) {
        check_faults(run, entry, inputs, &reference);
        return;
    }
    pb_interpret(&reference);
    const void **results = PB_NEW(run->arena, const void *, point->outputs.count);
    run_compiled(run, entry, inputs, results);
    check_outputs(run, entry, &reference, results);
    check_variables(run, &reference);
    if (graph->variables.count == 0) {
        const void **again = PB_NEW(run->arena, const void *, point->outputs.count);
        run_compiled(run, entry, inputs, again);
        for (int32_t i = 0; i < point->outputs.count; i++) {
            if (memcmp(again[i], results[i], size_of(&reference.outputs[i])) != 0) {
                pb_fail(run->arena, PB_INTERNAL, "%s: a second run gave other bits for '%s'",
                        run->stage, point->outputs.items[i].name);
            }
        }
    }
}

/* False if the round would only repeat the first. */
static bool choose_sizes(session *run, int32_t round) {
    const pb_graph *graph = run->test->graph;
    pb_text stage = {.arena = run->arena};
    pb_print(&stage, "round %d", round + 1);
    bool is_new = round == 0 || graph->variables.count > 0;
    for (int32_t number = 0; number < graph->indices->symbols.count; number++) {
        const pb_symbol *symbol = &graph->indices->symbols.items[number];
        int64_t sizes[ROUNDS] = {symbol->typical, symbol->minimum,
                                 pb_smaller(2 * symbol->typical + 3, symbol->maximum)};
        run->symbols[number] = sizes[round];
        if (symbol->kind == PB_SYMBOL_DIMENSION) {
            pb_print(&stage, ", %s = %" PRId64, symbol->name, sizes[round]);
            is_new = true;
        }
    }
    run->stage = pb_text_string(&stage);
    return is_new;
}

static void free_options(void *options) {
    pb_options_free(options);
}

static void free_program(void *program) {
    pb_program_free(program);
}

static void free_context(void *context) {
    pb_context_free(context);
}

pb_options *options_with(pb_arena *arena, const char *key, const char *value) {
    pb_options *options = pb_options_create();
    pb_defer(arena, free_options, options);
    pb_options_set(options, key, value);
    return options;
}

pb_context *open_trial(pb_arena *arena, const trial *test) {
    pb_options *options = options_with(arena, "target", test->target);
    if (getenv("PB_DUMP")) {
        pb_options_set(options, "dump", getenv("PB_DUMP"));
    }
    pb_program *program;
    pb_raise_if(arena, pb_compile(test->graph, options, &program));
    pb_defer(arena, free_program, program);
    if (!test->device) {
        return NULL;
    }
    pb_context *context;
    pb_raise_if(arena,
                pb_context_create(program, options_with(arena, "device", test->device), &context));
    pb_defer(arena, free_context, context);
    return context;
}

void run_trial(pb_arena *arena, const trial *test) {
    const pb_graph *graph = test->graph;
    session run = {arena, test, open_trial(arena, test), .narrowest = narrowest_float(test)};
    if (!run.context) {
        return;
    }
    run.symbols = PB_NEW(arena, int64_t, graph->indices->symbols.count);
    run.variables = PB_NEW(arena, const void *, graph->variables.count);
    for (int32_t round = 0; round < ROUNDS && choose_sizes(&run, round); round++) {
        for (int32_t entry = 0; entry < graph->entries.count; entry++) {
            check_entry(&run, entry);
        }
    }
}
