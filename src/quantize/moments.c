/* The graph gains each input's moments as an output, and runs on each sample. */
#include "quantize/moments.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ops/linalg/product.h"
#include "passes/contractions.h"
#include "platform/threads.h"
#include "quantize/trial.h"

/* Memory and work grow with it, and so does the number of samples that it takes to estimate. */
enum {
    LONGEST_BLOCK = 768
};

/* The left operand of some layers. Until they are factored, `feedback` has the sums of products. */
typedef struct input {
    pb_value value;
    const char *origin;
    int64_t length;
    double rows; /* in all samples */
    pb_moments moments;
} input;

typedef PB_VECTOR(input *) input_vector;

/* ---- Measuring ---- */

static input *add_input(pb_arena *arena, input_vector *inputs, pb_value value,
                        const pb_weight_matrix *matrix) {
    PB_EACH (known, *inputs) {
        if ((*known)->value == value && (*known)->length == matrix->length) {
            return *known;
        }
    }
    int64_t length = matrix->length;
    int64_t block = LONGEST_BLOCK;
    while (length % block != 0) {
        block--;
    }
    input made = {value, matrix->origin, length,
                  .moments = {block, PB_NEW(arena, float, length), PB_NEW(arena, int32_t, length),
                              PB_NEW(arena, float, length *block)}};
    PB_PUSH(arena, *inputs, pb_duplicate(arena, &made, 1, sizeof made));
    return inputs->items[inputs->count - 1];
}

/* Its number of rows, and its sums of products. */
static void add_outputs(pb_graph *graph, pb_value_vector *outputs, const pb_node *product,
                        const input *measured) {
    pb_index rows = sizes_of(graph, product).rows;
    int64_t block = measured->moments.block;
    graph->origin = product->origin;
    pb_value x = reshape(graph, widen(graph, measured->value),
                         TUPLE(rows, fixed(graph, measured->length / block), fixed(graph, block)));
    PB_PUSH(graph->arena, *outputs, pb_size_value(graph, rows, PB_F32));
    PB_PUSH(graph->arena, *outputs, pb_sum_products(graph, x, "rbi", x, "rbj", "bij", PB_F32));
}

static void include(pb_arena *arena, input *measured, const float *rows, const float *sums) {
    bool is_finite = true;
    for (int64_t i = 0; i < measured->length * measured->moments.block; i++) {
        is_finite &= isfinite(measured->moments.feedback[i] += sums[i]) != 0;
    }
    if (!is_finite) {
        pb_refuse_sample(arena, measured->origin);
    }
    measured->rows += *rows;
}

/* ---- Factoring ---- */

typedef struct ranked {
    float size;
    int32_t place;
} ranked;

static int by_size(const void *a, const void *b) {
    const ranked *first = a;
    const ranked *second = b;
    int order = (first->size > second->size) - (first->size < second->size);
    return order ? order : first->place - second->place;
}

/* Row i becomes R[i][i] squared, and after that R[i][j] / R[i][i]. */
static void factor(float *sums, int64_t size) {
    for (int64_t i = 0; i < size; i++) {
        float *restrict own = sums + i * size;
        for (int64_t k = 0; k < i; k++) {
            const float *earlier = sums + k * size;
            float multiple = earlier[i] * earlier[k];
            for (int64_t j = i; j < size; j++) {
                own[j] -= multiple * earlier[j];
            }
        }
        for (int64_t j = i + 1; j < size; j++) {
            own[j] /= own[i];
        }
    }
}

/* The diagonal grows, so that no weight is changed much for the sake of a correlation that is
 * chance. The fewer the rows, the more are. It grows by a share of itself and of the median, since
 * a few inputs may be thousands of times the rest, and swamp the mean. */
static void factor_block(input *measured, int64_t first, float *ordered) {
    const double least_damping = 0.01;
    const double chance_damping = 0.25;         /* with as many rows as inputs */
    const float least_typical_share = 0x1p-30f; /* of the largest, where most inputs are 0 */
    pb_moments *moments = &measured->moments;
    int64_t size = moments->block;
    float *sums = moments->feedback + first * size;
    ranked ranks[LONGEST_BLOCK];
    for (int32_t i = 0; i < size; i++) {
        ranks[i] = (ranked){sums[i * size + i], i};
    }
    qsort(ranks, (size_t)size, sizeof *ranks, by_size);
    float typical = fmaxf(ranks[size / 2].size, ranks[size - 1].size * least_typical_share);
    typical = isnormal(typical) ? typical : 1;
    float damping =
        (float)(least_damping + chance_damping * (double)size / fmax(measured->rows, 1));
    for (int64_t i = 0; i < size; i++) {
        float *row = ordered + i * size;
        for (int64_t j = 0; j < size; j++) {
            row[j] = sums[ranks[i].place * size + ranks[j].place] / typical;
        }
        row[i] += damping * (row[i] + 1) / 2;
        moments->order[first + i] = ranks[i].place;
        moments->input_sizes[first + ranks[i].place] = row[i];
    }
    factor(ordered, size);
    memcpy(sums, ordered, (size_t)(size * size) * sizeof *sums);
}

static pb_error *factor_input(void *data, int64_t number, bool on_caller) {
    (void)on_caller;
    input *measured = ((input **)data)[number];
    int64_t size = measured->moments.block;
    float *ordered = malloc((size_t)(size * size) * sizeof *ordered);
    if (!ordered) {
        return pb_out_of_memory();
    }
    for (int64_t first = 0; first < measured->length; first += size) {
        factor_block(measured, first, ordered);
    }
    free(ordered);
    return NULL;
}

void pb_measure_moments(pb_arena *arena, pb_graph *graph, const pb_options *options,
                        pb_weight_matrix_vector matrices, int32_t threads) {
    int32_t samples = pb_count_samples(graph, options);
    input_vector inputs = {0};
    pb_value_vector outputs = {0};
    PB_EACH (each, matrices) {
        pb_weight_matrix *matrix = *each;
        if (samples > 0 && matrix->has_one_input && pb_is_coarse(matrix->format)) {
            const pb_node *product = pb_node_at(graph, matrix->product);
            int32_t known = inputs.count;
            input *measured = add_input(arena, &inputs, product->inputs[0], matrix);
            if (inputs.count > known) {
                add_outputs(graph, &outputs, product, measured);
            }
            matrix->moments = &measured->moments;
        }
    }
    if (inputs.count == 0) {
        return;
    }

    pb_trial *trial = pb_trial_start(graph, options, outputs);
    pb_arena *round = pb_inner_arena(arena);
    for (int32_t sample = 0; sample < samples; sample++) {
        pb_raise_if(arena, pb_options_report(options, "calibrating", sample, samples));
        const pb_buffer *found = pb_trial_run(trial, round, sample);
        for (int32_t i = 0; i < inputs.count; i++, found += 2) {
            include(arena, inputs.items[i], found[0].data, found[1].data);
        }
        pb_arena_release(round);
    }
    pb_trial_end(trial);
    pb_raise_if(arena, pb_parallel_for(inputs.count, threads, factor_input, inputs.items));
}
