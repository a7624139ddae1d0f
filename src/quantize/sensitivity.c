/* Two kinds of layer are sensitive. The errors of a last layer go straight to the results, and
 * those of a router change its choices, while others' are diluted by the layers beside and after
 * them. And a layer with a weight far larger than its others usually makes or meets activations
 * that are so too, and on which much depends. They are taken in order of gain for each byte.
 *
 * A table that is a small part of the model may hold anything, such as rotations, and is never read
 * whole. Bytes for it cost next to nothing. */
#include "quantize/sensitivity.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

enum {
    EXTRA_BITS = 2,     /* which leave a sixteenth of the squared error */
    OUTLYING_PEAK = 16, /* a billion normal numbers reach about 6 */
};

/* For each weight of the model. */
static const double most_extra_bits = 0.75;

static const double small_table_share = 1.0 / 64;

/* Matrices that multiply the same operand get one format, so that one kernel can take them all. */
typedef struct unit {
    pb_value input;
    int32_t number;
    double extra_bits, gain;
} unit;

static pb_value input_of(const pb_graph *graph, const pb_weight_matrix *matrix) {
    return matrix->product ? pb_node_at(graph, matrix->product)->inputs[0] : matrix->value;
}

static double count_weights(const pb_weight_matrix *matrix) {
    return (double)(matrix->rows * matrix->length);
}

static bool is_small_table(const pb_weight_matrix *matrix, double all_weights) {
    return matrix->holds_vectors && !matrix->product &&
           count_weights(matrix) <= small_table_share * all_weights;
}

/* Its own, if there is none. */
static const pb_format_info *wider_format(const pb_weight_matrix *matrix, double all_weights) {
    const pb_format_info *own = matrix->format;
    if (pb_is_coarse(own) && is_small_table(matrix, all_weights)) {
        return pb_format_info_of(PB_FORMAT_I8);
    }
    for (const pb_format_info *row = pb_format_infos; row < pb_format_infos + PB_FORMAT_COUNT;
         row++) {
        if (row->class == own->class && row->bits == own->bits + EXTRA_BITS) {
            return row;
        }
    }
    return own;
}

static double gain_of(const pb_weight_matrix *matrix, double all_weights) {
    double peak = matrix->peak >= OUTLYING_PEAK ? matrix->peak : 0;
    return matrix->is_decisive                   ? INFINITY
           : is_small_table(matrix, all_weights) ? FLT_MAX
                                                 : peak * peak;
}

static int by_falling_gain(const void *a, const void *b) {
    const unit *first = a;
    const unit *second = b;
    double rates[] = {first->gain / first->extra_bits, second->gain / second->extra_bits};
    int order = (rates[0] < rates[1]) - (rates[0] > rates[1]);
    return order ? order : first->number - second->number;
}

typedef PB_VECTOR(unit) unit_vector;

/* Those that gain, best first. */
static unit_vector rank_units(const pb_graph *graph, pb_weight_matrix_vector matrices,
                              double all_weights) {
    unit_vector units = {0};
    PB_EACH (each, matrices) {
        const pb_weight_matrix *matrix = *each;
        int32_t bits = wider_format(matrix, all_weights)->bits - matrix->format->bits;
        if (bits == 0) {
            continue;
        }
        int32_t number = 0;
        while (number < units.count && units.items[number].input != input_of(graph, matrix)) {
            number++;
        }
        if (number == units.count) {
            PB_PUSH(graph->arena, units, {input_of(graph, matrix), number});
        }
        units.items[number].extra_bits += bits * count_weights(matrix);
        units.items[number].gain += gain_of(matrix, all_weights);
    }
    if (units.count > 0) {
        qsort(units.items, (size_t)units.count, sizeof(unit), by_falling_gain);
    }
    while (units.count > 0 && units.items[units.count - 1].gain == 0) {
        units.count--;
    }
    return units;
}

void pb_widen_sensitive(const pb_graph *graph, pb_weight_matrix_vector matrices) {
    double all_weights = 0;
    PB_EACH (matrix, matrices) {
        all_weights += count_weights(*matrix);
    }
    double spare_bits = most_extra_bits * all_weights;
    unit_vector units = rank_units(graph, matrices, all_weights);
    PB_EACH (own, units) {
        if (own->extra_bits > spare_bits) {
            continue;
        }
        spare_bits -= own->extra_bits;
        PB_EACH (matrix, matrices) {
            if (input_of(graph, *matrix) == own->input) {
                (*matrix)->format = wider_format(*matrix, all_weights);
            }
        }
    }
}
