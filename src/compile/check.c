/* pb_check: runs a graph both compiled and interpreted, and compares the results.
 *
 * What rounds on purpose needs a wide limit, which would hide a fault. So the graph is compared
 * again with the quantised weights on both sides, and again with no activations rounded to bytes.
 *
 * Only a failure costs more. A NaN is followed upstream to the node that makes it. A difference is
 * bisected: some of the nodes that might be to blame become extra outputs, the graph is compiled
 * and run again, and whatever feeds a node that agrees is cleared. */
#include <math.h>
#include <string.h>

#include "base/options.h"
#include "compile/compilation.h"
#include "compile/error_limit.h"
#include "graph/interpret.h"
#include "passes/rewrite.h"
#include "quantize/quantize.h"
#include "runtime/context.h"

enum {
    /* Extra outputs in a round. More would save rounds, but undo more fusion, and the fault too. */
    PROBES = 12,
    /* Elements of the largest of them: larger values exist only inside fused kernels. */
    LARGEST_PROBE = 1 << 26,
};

typedef struct checker {
    pb_arena *arena;
    const pb_options *options;
    const pb_bytes *inputs;
    size_t input_count;
    pb_file_set files; /* that were imported */

    pb_graph *graph; /* a copy with only the first entry point, whose outputs may grow */
    pb_options compile_options, context_options;
    double limit;
    bool *has_nan, *exceeds_f16; /* for each value, in the interpreter */
    const char *device;

    /* Of the round in progress. */
    pb_arena *round;
    pb_context *context;
} checker;

/* How one output, or one variable's next value, compares. */
typedef struct verdict {
    pb_named_value result;
    double error;       /* the norm of the difference over the norm of the reference */
    int64_t mismatches; /* integers that differ, and infinities and NaNs on one side only */
} verdict;

typedef PB_VECTOR(verdict) verdict_vector;

/* ---- Comparing ---- */

static double element(const pb_array *array, const void *data, int64_t position) {
    return pb_bits_to_real(array->type, pb_bits_load(array->type, data, position));
}

static verdict compare(pb_named_value result, const pb_array *expected, const void *actual) {
    verdict found = {result};
    double differences = 0;
    double squares = 0;
    for (int64_t i = 0; i < expected->count; i++) {
        double want = element(expected, expected->data, i);
        double got = element(expected, actual, i);
        if (!pb_type_is(expected->type, PB_FLOAT)) {
            found.mismatches += pb_bits_load(expected->type, actual, i) !=
                                pb_bits_load(expected->type, expected->data, i);
        } else if (isfinite(want) && isfinite(got)) {
            differences += (got - want) * (got - want);
            squares += want * want;
        } else {
            found.mismatches += got != want && !(isnan(got) && isnan(want));
        }
    }
    found.error = sqrt(squares > 0 ? differences / squares : differences);
    return found;
}

static bool differs(const checker *check, const verdict *found) {
    return found->mismatches > 0 || found->error > check->limit;
}

static const char *explain(const checker *check, const verdict *found) {
    if (found->mismatches > 0) {
        return pb_format(check->arena, "%lld elements differ", (long long)found->mismatches);
    }
    return found->error == 0 ? "exact"
                             : pb_format(check->arena, "relative error %s, limit %s",
                                         pb_format_real(check->arena, found->error, 2),
                                         pb_format_real(check->arena, check->limit, 2));
}

/* ---- One round ---- */

static void note_extremes(void *user, pb_value value, const pb_array *array) {
    const double largest_f16 = pb_format_info_of(PB_FORMAT_F16)->largest;
    checker *check = user;
    check->has_nan[value] = false;
    for (int64_t i = 0; pb_type_is(array->type, PB_FLOAT) && i < array->count; i++) {
        double x = element(array, array->data, i);
        check->has_nan[value] |= isnan(x);
        check->exceeds_f16[value] |= isfinite(x) && fabs(x) > largest_f16;
    }
}

static pb_interpretation interpret(checker *check, bool looks_for_nan) {
    const pb_index_pool *pool = check->graph->indices;
    int64_t *symbols = PB_NEW(check->round, int64_t, pool->symbols.count);
    for (int32_t number = 0; number < pool->symbols.count; number++) {
        symbols[number] = pool->symbols.items[number].typical;
    }
    const void **inputs = PB_NEW(check->round, const void *, check->input_count);
    for (size_t i = 0; i < check->input_count; i++) {
        inputs[i] = check->inputs[i].data;
    }
    pb_interpretation run = {
        check->round, check->graph, pb_current_entry(check->graph),
        symbols,      inputs,       .observe = looks_for_nan ? note_extremes : NULL,
        .user = check};
    pb_interpret(&run);
    return run;
}

/* Also checks the inputs' number and sizes, which the interpreter takes on trust. */
static const pb_buffer *run_compiled(checker *check) {
    pb_arena *arena = check->round;
    pb_program *program;
    pb_raise_if(arena, pb_compile(check->graph, &check->compile_options, &program));
    pb_adopt_program(arena, program);
    pb_raise_if(arena, pb_context_create(program, &check->context_options, &check->context));
    pb_adopt_context(arena, check->context);
    check->device = pb_duplicate_string(check->arena, pb_context_device(check->context));
    return pb_run_in_arena(arena, check->context, 0, check->inputs, check->input_count);
}

static verdict compare_output(checker *check, int32_t number, const pb_array *expected,
                              const void *actual) {
    verdict found =
        compare(pb_current_entry(check->graph)->outputs.items[number], expected, actual);
    int64_t shape[PB_MAX_RANK];
    pb_raise_if(check->arena,
                pb_get_shape(check->context, 0, PB_OUTPUT, number, shape, (size_t)expected->rank));
    found.mismatches += memcmp(shape, expected->shape, (size_t)expected->rank * sizeof *shape) != 0;
    return found;
}

static verdict compare_variable(checker *check, pb_assignment assignment,
                                const pb_array *expected) {
    const char *name = pb_node_at(check->graph, assignment.variable)->name;
    size_t size = (size_t)expected->count * pb_type_size(expected->type);
    void *actual = pb_allocate(check->round, size, 1);
    int32_t number = pb_tensor_find(check->context->program, 0, PB_VARIABLE, name);
    pb_raise_if(check->arena, pb_variable_read(check->context, number, actual, size));
    return compare((pb_named_value){name, assignment.value}, expected, actual);
}

static verdict_vector run_round(checker *check, bool looks_for_nan) {
    const pb_graph_entry_point *entry = pb_current_entry(check->graph);
    const pb_buffer *outputs = run_compiled(check);
    pb_interpretation reference = interpret(check, looks_for_nan);
    verdict_vector verdicts = {0};
    for (int32_t i = 0; i < entry->outputs.count; i++) {
        PB_PUSH(check->arena, verdicts,
                compare_output(check, i, &reference.outputs[i], outputs[i].data));
    }
    for (int32_t i = 0; i < entry->assignments.count; i++) {
        PB_PUSH(check->arena, verdicts,
                compare_variable(check, entry->assignments.items[i], &reference.assigned[i]));
    }
    pb_arena_release(check->round);
    return verdicts;
}

/* ---- Finding the cause ---- */

static const char *identify(const checker *check, pb_value value) {
    const pb_node *node = pb_node_at(check->graph, value);
    const char *name = node->name ? node->name : node->origin;
    const char *what = pb_node_describe(check->graph, value);
    return *name ? pb_format(check->arena, "'%s' (%s)", name, what) : what;
}

_Noreturn static void blame_nan(const checker *check, pb_named_value result) {
    pb_value value = result.value;
    for (int32_t i = 0; i < pb_node_at(check->graph, value)->input_count; i++) {
        if (check->has_nan[pb_node_at(check->graph, value)->inputs[i]]) {
            value = pb_node_at(check->graph, value)->inputs[i];
            i = -1;
        }
    }
    pb_fail(check->arena, PB_INVALID,
            "'%s' holds NaN, in the reference too; it first appears in %s", result.name,
            identify(check, value));
}

/* Returns if no product that is narrowed has an operand or a result past the range of f16. */
static void blame_overflow(const checker *check, pb_named_value result) {
    pb_graph *graph = check->graph;
    graph->kept = pb_kept_layers(graph, check->options);
    const char *first = NULL;
    const char *last = "";
    pb_text advice = {.arena = check->arena};
    for (pb_value value = 1; value <= result.value; value++) {
        const pb_node *node = pb_node_at(graph, value);
        if (node->kind == PB_NODE_CONTRACT && !pb_is_kept(graph, node) &&
            strcmp(node->origin, last) != 0 &&
            (check->exceeds_f16[value] || check->exceeds_f16[node->inputs[0]] ||
             check->exceeds_f16[node->inputs[1]])) {
            first = first ? first : identify(check, value);
            last = node->origin;
            pb_print(&advice, " --keep '%s'", node->origin);
        }
    }
    if (first) {
        pb_fail(check->arena, PB_INVALID,
                "'%s' is wrong because f16 overflows, first in %s; use bf16, or keep such layers "
                "in f32 with%s",
                result.name, first, pb_text_string(&advice));
    }
}

/* The nodes before `culprit` that may still be the cause, and that can be outputs. */
static pb_value_vector find_suspects(const checker *check, pb_value culprit,
                                     const pb_graph_entry_point *agreeing) {
    pb_graph *graph = check->graph;
    const bool *upstream = pb_graph_sources(graph, culprit);
    const bool *cleared = pb_graph_live(graph, agreeing);
    pb_value_vector suspects = {0};
    for (pb_value value = 1; value < culprit; value++) {
        const pb_node *node = pb_node_at(graph, value);
        if (upstream[value] && !cleared[value] && node->block == 0 && node->type &&
            node->input_count > 0 && node->kind != PB_NODE_VIEW &&
            pb_value_size(graph, value) <= LARGEST_PROBE) {
            PB_PUSH(check->arena, suspects, value);
        }
    }
    return suspects;
}

_Noreturn static void blame_difference(checker *check, verdict first) {
    pb_graph_entry_point *entry = pb_current_entry(check->graph);
    int32_t own_outputs = entry->outputs.count;
    pb_graph_entry_point agreeing = {0}; /* its outputs are the values that were found right */
    verdict culprit = first;
    const char *caveat = "";
    for (pb_value_vector suspects;
         (suspects = find_suspects(check, culprit.result.value, &agreeing)).count;) {
        int32_t count = suspects.count < PROBES ? suspects.count : PROBES;
        entry->outputs.count = own_outputs;
        for (int32_t i = 0; i < count; i++) {
            pb_add_output(
                check->graph, pb_format(check->arena, "pb_check probe %d", i),
                suspects.items[(int64_t)(2 * i + 1) * suspects.count / (2 * (int64_t)count)]);
        }
        verdict_vector verdicts = run_round(check, false);
        bool persists = false;
        PB_EACH (found, verdicts) {
            persists |= differs(check, found);
            if (!differs(check, found)) {
                PB_PUSH(check->arena, agreeing.outputs, found->result);
            } else if (found->result.value < culprit.result.value) {
                culprit = *found;
            }
        }
        if (!persists) {
            caveat = ", or one fused with it: the difference goes when they are kept apart";
            break;
        }
    }
    pb_fail(check->arena, PB_INTERNAL,
            "'%s' differs from the reference on %s (%s); the first node that differs is %s (%s)%s",
            first.result.name, check->device, explain(check, &first),
            identify(check, culprit.result.value), explain(check, &culprit), caveat);
}

/* ---- The call ---- */

/* The settings that one kind of call takes, for reading only. */
static pb_options options_for(const checker *check, pb_option_use use) {
    pb_options chosen = {0};
    if (!check->options) {
        return chosen;
    }
    chosen.progress = check->options->progress;
    chosen.progress_user = check->options->progress_user;
    if (use == PB_FOR_COMPILE) {
        chosen.samples = check->options->samples;
    }
    PB_EACH (setting, check->options->settings) {
        pb_error *refusal = pb_options_verify(&(pb_options){.settings = {setting, 1}}, use);
        if (pb_error_code(refusal) == PB_OUT_OF_MEMORY) {
            pb_raise(check->arena, refusal);
        }
        pb_error_free(refusal);
        if (!refusal) {
            PB_PUSH(check->arena, chosen.settings, *setting);
        }
    }
    return chosen;
}

static void compare_results(checker *check, const pb_format_info *activations, pb_text *report) {
    pb_arena *arena = check->arena;
    check->graph->files = check->files;
    check->limit = pb_error_limit(check->graph, &check->compile_options, activations);
    check->has_nan = PB_NEW(arena, bool, check->graph->nodes.count);
    check->exceeds_f16 = PB_NEW(arena, bool, check->graph->nodes.count);

    verdict_vector verdicts = run_round(check, true);
    PB_EACH (found, verdicts) {
        if (check->has_nan[found->result.value]) {
            blame_nan(check, found->result);
        }
        if (differs(check, found) && pb_narrows_to_f16(&check->compile_options)) {
            blame_overflow(check, found->result);
        }
        if (differs(check, found)) {
            blame_difference(check, *found);
        }
        pb_print(report, "%s %s: %s\n", found->result.name,
                 pb_value_format(check->graph, found->result.value), explain(check, found));
    }
}

/* Makes the graph what compiling would, and takes that work out of the options. */
static void quantize_graph(checker *check) {
    pb_options *options = &check->compile_options;
    pb_compilation compilation = {check->arena, options, .indices = check->graph->indices};
    compilation.weight_mode = pb_weight_mode_from_options(&compilation);
    check->graph = pb_quantize(pb_run_passes(&compilation, check->graph), options, NULL);
    *options = pb_without_quantizing(check->arena, options);
}

static pb_value keep_floats(pb_rewrite *rewrite, pb_value original, const pb_node *node) {
    (void)original;
    pb_node exact = *node;
    exact.contraction.may_round_left = false;
    return pb_node_rebuild(rewrite->to, &exact);
}

/* Gives the report. */
static pb_text run_check(checker *check, const pb_graph *original) {
    pb_arena *arena = check->arena;
    pb_graph first_entry = *original;
    first_entry.entries.count = 1;
    pb_index_pool pool = pb_index_pool_clone(arena, original->indices);
    check->graph = pb_rewrite_graph(arena, &pool, &first_entry, NULL, NULL);
    check->compile_options = options_for(check, PB_FOR_COMPILE);
    check->context_options = options_for(check, PB_FOR_CONTEXT);

    pb_text report = {.arena = arena};
    compare_results(check, NULL, &report);
    const pb_format_info *activations = pb_activation_format(&check->compile_options);
    if (pb_asks_to_quantize(arena, &check->compile_options)) {
        pb_print(&report, "With the same quantised weights in the reference:\n");
        quantize_graph(check);
        compare_results(check, activations, &report);
    }
    if (pb_count_rounded_products(check->graph) > 0) {
        pb_print(&report, "With no activations rounded to bytes:\n");
        check->graph = pb_rewrite_graph(arena, &pool, check->graph, keep_floats, NULL);
        compare_results(check, activations, &report);
    }
    pb_print(&report, "The results on %s match the reference interpreter.\n", check->device);
    return report;
}

pb_error *pb_check(const pb_graph *graph, const pb_options *options, const pb_bytes *inputs,
                   size_t input_count, char **report) {
    if (report) {
        *report = NULL;
    }
    PB_RETURN_IF_ERROR(graph ? pb_error_copy(graph->error) : pb_out_of_memory());
    PB_RETURN_IF_ERROR(pb_options_verify(options, PB_FOR_COMPILE | PB_FOR_CONTEXT));
    PB_LOCAL_ARENA(arena);
    PB_CATCH(&arena, error) {
        return error;
    }
    checker check = {&arena,      options,      inputs,
                     input_count, graph->files, .round = pb_inner_arena(&arena)};
    pb_text text = run_check(&check, graph);
    if (report) {
        *report = pb_text_export(&text);
    }
    return NULL;
}
