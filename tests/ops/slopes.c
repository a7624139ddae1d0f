#include "ops/slopes.h"

#include <math.h>
#include <stdlib.h>

#include "ops/tensor.h"
#include "support/random.h"

enum {
    MOST_PROBES = 24, /* of each input */
    SAMPLING = 40,
};

static const double step = 1e-6;
static const double tolerance = 2e-6;

/* Each element has a weight of its own, and one that is not finite counts as 0. */
static pb_value weighted_sum(pb_graph *graph, pb_value y, int32_t number_of_output) {
    pb_tuple shape = shape_of(graph, y);
    pb_tuple at = coordinates(graph, shape);
    pb_value place =
        cast(graph, indexed(graph, shape, pb_flatten(graph->indices, &at, &shape)), PB_F64);
    pb_value weights =
        unary(graph, PB_SIN, plus(graph, times(graph, place, 1.7), 1 + number_of_output));
    pb_value is_finite = less(graph, unary(graph, PB_ABS, y), number(graph, y, INFINITY));
    return reduce(graph, PB_ADD, multiply(graph, masked(graph, is_finite, y), weights),
                  axes_between(0, shape.rank));
}

typedef struct study {
    pb_arena *arena;
    pb_graph *graph;
    const void **contents;
    int32_t first; /* the place of the sum among the outputs; the gradients follow */
} study;

static void add_sum(study *work) {
    pb_graph *graph = work->graph;
    PB_CATCH_IN_GRAPH(graph) {
        return;
    }
    pb_graph_entry_point entry = *pb_current_entry(graph);
    pb_value sum = pb_real_literal(graph, PB_F64, 0);
    for (int32_t i = 0; i < entry.outputs.count; i++) {
        pb_value y = entry.outputs.items[i].value;
        sum = type_of(graph, y) == PB_F64 ? add(graph, sum, weighted_sum(graph, y, i)) : sum;
    }
    work->first = entry.outputs.count;
    pb_add_output(graph, "sum", sum);
}

static double sum_at(const study *work, double *element, double value) {
    double before = *element;
    *element = value;
    double sum = *(const double *)interpret_graph(work->arena, work->graph, work->contents)
                      .outputs[work->first]
                      .data;
    *element = before;
    return sum;
}

static bool outputs_are_finite(const pb_interpretation *run, int32_t count) {
    bool is_finite = true;
    for (const pb_array *y = run->outputs; y < run->outputs + count; y++) {
        for (int64_t i = 0; y->type == PB_F64 && i < y->count; i++) {
            is_finite &= isfinite(((const double *)y->data)[i]) != 0;
        }
    }
    return is_finite;
}

/* Keeps one context for good, so that a GPU is not started again for each case. */
static void hold_device(const pb_graph *graph, const pb_options *options) {
    static pb_context *held;
    pb_program *program = NULL;
    if (!held) {
        assert_ok(pb_compile(graph, options, &program));
        assert_ok(pb_context_create(program, NULL, &held));
        pb_program_free(program);
    }
}

static void check_compiled(pb_arena *arena, const pb_graph *graph, const pb_buffer *inputs) {
    static int32_t calls;
    const char *target = getenv("PB_GRADIENT_TARGET");
    if (!target && calls++ % sample_size(SAMPLING, 1) != 0) {
        return;
    }
    pb_options *options = pb_options_create();
    pb_options_set(options, "target", target ? target : "cpu");
    if (target) {
        hold_device(graph, options);
    }
    char *report = NULL;
    pb_error *error = pb_check(graph, options, (const pb_bytes *)inputs,
                               (size_t)pb_current_entry(graph)->inputs.count, &report);
    pb_options_free(options);
    pb_string_free(report);
    pb_raise_if(arena, pb_error_wrap(error, "compiled"));
}

bool check_slopes(pb_arena *arena, pb_graph *graph, const pb_buffer *inputs) {
    pb_value_vector declared = pb_current_entry(graph)->inputs;
    study work = {arena, graph, PB_NEW(arena, const void *, declared.count)};
    pb_value_vector sources = {0};
    PB_VECTOR(pb_buffer) elements = {0};
    for (int32_t i = 0; i < declared.count; i++) {
        work.contents[i] = inputs[i].data;
        if (type_of(graph, declared.items[i]) == PB_F64) {
            PB_PUSH(arena, sources, declared.items[i]);
            PB_PUSH(arena, elements, inputs[i]);
        }
    }
    add_sum(&work);
    pb_raise_if(arena, pb_error_copy(pb_graph_error(graph)));

    double *differences = PB_NEW(arena, double, (size_t)sources.count *MOST_PROBES);
    for (int32_t i = 0; i < sources.count; i++) {
        size_t count = elements.items[i].size / sizeof(double);
        for (size_t probe = 0; count > 0 && probe < MOST_PROBES; probe++) {
            double *x = (double *)elements.items[i].data + probe * count / MOST_PROBES;
            bool is_new =
                probe == 0 || probe * count / MOST_PROBES > (probe - 1) * count / MOST_PROBES;
            double *found = &differences[(size_t)i * MOST_PROBES + probe];
            *found = is_new
                         ? (sum_at(&work, x, *x + step) - sum_at(&work, x, *x - step)) / (2 * step)
                         : found[-1];
        }
    }

    pb_value *gradients = PB_NEW(arena, pb_value, sources.count);
    pb_gradients(graph, pb_current_entry(graph)->outputs.items[work.first].value, sources.items,
                 gradients, (size_t)sources.count);
    for (int32_t i = 0; i < sources.count; i++) {
        pb_output(graph, pb_format(arena, "gradient %d", i), gradients[i]);
    }
    pb_interpretation run = interpret_graph(arena, graph, work.contents);
    bool is_finite = outputs_are_finite(&run, work.first);
    double size = fabs(*(const double *)run.outputs[work.first].data);
    bool is_sloped = false;
    bool is_only_rounding = false; /* of a gradient that cancels, so no two orders agree on it */
    for (int32_t i = 0; i < sources.count; i++) {
        const pb_array *gradient = &run.outputs[work.first + 1 + i];
        double largest = 0;
        assert_int_equal((size_t)gradient->count * sizeof(double), elements.items[i].size);
        for (int64_t probe = 0; gradient->count > 0 && probe < MOST_PROBES; probe++) {
            int64_t place = probe * gradient->count / MOST_PROBES;
            double found = ((const double *)gradient->data)[place];
            double expected = differences[(int64_t)i * MOST_PROBES + probe];
            double allowed = tolerance * (1 + fabs(expected)) + 1e-14 * size / step;
            if (!(fabs(found - expected) <= allowed) && (is_finite || isfinite(found))) {
                pb_fail(arena, PB_INTERNAL, "element %d of gradient %d is %.9g, not %.9g",
                        (int)place, i, found, expected);
            }
            largest = fmax(largest, fabs(found));
        }
        is_sloped |= largest > 0;
        is_only_rounding |= largest > 0 && largest < tolerance;
    }
    if (is_sloped && is_finite && !is_only_rounding) {
        check_compiled(arena, graph, inputs);
    }
    return is_sloped;
}
