#include "quantize/report.h"

#include <math.h>

#include "graph/shorthand.h"
#include "quantize/trial.h"

/* Either is enough for the two digits of an error. */
enum {
    MOST_SAMPLES = 8,
    ENOUGH_BYTES = 1 << 24,
};

typedef struct tally {
    double squares, squared_errors;
} tally;

static const char *error_text(pb_arena *arena, tally sums) {
    return pb_format_real(arena, sqrt(sums.squared_errors / (sums.squares > 0 ? sums.squares : 1)),
                          2);
}

void pb_report_weights(pb_text *report, const char *mode, pb_weight_matrix_vector matrices) {
    tally sums = {0};
    double weights = 0;
    double bits = 0;
    PB_EACH (each, matrices) {
        const pb_weight_matrix *matrix = *each;
        double count = (double)(matrix->rows * matrix->length);
        double scales = count / (double)(matrix->group ? matrix->group : matrix->length);
        weights += count;
        bits += count * matrix->format->bits + scales * pb_type_bits(pb_scale_type(matrix));
        sums.squares += matrix->squares;
        sums.squared_errors += matrix->squared_errors;
    }
    pb_print(report, "%s: %d matrices of weights, at %s bits each, with a relative error of %s\n",
             mode, matrices.count, pb_format_real(report->arena, bits / weights, 3),
             error_text(report->arena, sums));
}

static pb_trial *try_outputs(const pb_graph *graph, const pb_options *options) {
    pb_value_vector outputs = {0};
    PB_EACH (output, graph->entries.items[0].outputs) {
        PB_PUSH(graph->arena, outputs, output->value);
    }
    return pb_trial_start(graph, options, outputs);
}

static void compare(tally *sums, pb_type type, pb_buffer expected, pb_buffer found) {
    size_t size = expected.size < found.size ? expected.size : found.size;
    for (int64_t k = 0, count = (int64_t)(size / pb_type_size(type)); k < count; k++) {
        double want = pb_bits_to_real(type, pb_bits_load(type, expected.data, k));
        double error = pb_bits_to_real(type, pb_bits_load(type, found.data, k)) - want;
        sums->squares += isfinite(want) ? want * want : 0;
        sums->squared_errors += isfinite(want) ? error * error : 0;
    }
}

/* The two programs are never in memory together. */
void pb_report_outputs(pb_text *report, const pb_options *options, const pb_graph *original,
                       const pb_graph *quantized) {
    int32_t samples = pb_count_samples(original, options);
    if (samples == 0) {
        return;
    }
    const pb_graph_entry_point *entry = original->entries.items;
    pb_arena *results = pb_inner_arena(report->arena);
    const pb_buffer *expected[MOST_SAMPLES];
    int32_t count = 0;
    pb_trial *trial = try_outputs(original, options);
    for (size_t bytes = 0; count < samples && count < MOST_SAMPLES && bytes < ENOUGH_BYTES;
         count++) {
        expected[count] = pb_trial_run(trial, results, count);
        for (int32_t i = 0; i < entry->outputs.count; i++) {
            bytes += expected[count][i].size;
        }
    }
    pb_trial_end(trial);

    tally *sums = PB_NEW(results, tally, entry->outputs.count);
    trial = try_outputs(quantized, options);
    for (int32_t sample = 0; sample < count; sample++) {
        const pb_buffer *found = pb_trial_run(trial, results, sample);
        for (int32_t i = 0; i < entry->outputs.count; i++) {
            compare(&sums[i], type_of(original, entry->outputs.items[i].value), expected[sample][i],
                    found[i]);
        }
    }
    pb_trial_end(trial);
    for (int32_t i = 0; i < entry->outputs.count; i++) {
        pb_named_value output = entry->outputs.items[i];
        if (pb_type_is(type_of(original, output.value), PB_FLOAT)) { /* others are ids or flags */
            pb_print(report, "%s: a relative error of %s on the samples\n", output.name,
                     error_text(report->arena, sums[i]));
        }
    }
    pb_arena_release(results);
}
