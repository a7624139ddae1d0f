/* Two kinds of layer are sensitive. The errors of a last layer go straight to the results, while
 * those of others are diluted by the layers beside and after them. And a layer with a weight far
 * larger than its others usually makes or meets activations that are so too, and on which much
 * depends (Yu et al., arXiv 2411.07191). They are taken in order of gain for each byte. */
#include "quantize/sensitivity.h"

#include <math.h>
#include <stdlib.h>

enum {
    EXTRA_BITS = 2,     /* which leave a sixteenth of the squared error */
    OUTLYING_PEAK = 16, /* a billion normal numbers reach about 6 */
};

/* For each weight of the model. */
static const double most_extra_bits = 0.75;

/* Matrices that multiply the same operand get one format, so that one kernel can take them all. */
typedef struct unit {
    pb_value input;
    int32_t number;
    double weights, gain;
} unit;

static pb_value input_of(const pb_graph *graph, const pb_weight_matrix *matrix) {
    return matrix->product ? pb_node_at(graph, matrix->product)->inputs[0] : matrix->value;
}

static const pb_format_info *wider_format(const pb_format_info *format) {
    for (const pb_format_info *row = pb_format_infos; row < pb_format_infos + PB_FORMAT_COUNT;
         row++) {
        if (row->class == format->class && row->bits == format->bits + EXTRA_BITS) {
            return row;
        }
    }
    return NULL;
}

static double gain_of(const pb_weight_matrix *matrix) {
    if (!wider_format(matrix->format)) {
        return 0;
    }
    double peak = matrix->peak >= OUTLYING_PEAK ? matrix->peak : 0;
    return matrix->is_last ? INFINITY : peak * peak;
}

static int by_falling_gain(const void *a, const void *b) {
    const unit *first = a;
    const unit *second = b;
    double rates[] = {first->gain / first->weights, second->gain / second->weights};
    int order = (rates[0] < rates[1]) - (rates[0] > rates[1]);
    return order ? order : first->number - second->number;
}

void pb_widen_sensitive(const pb_graph *graph, pb_weight_matrix_vector matrices) {
    unit *units = PB_NEW(graph->arena, unit, matrices.count);
    int32_t count = 0;
    double spare_bits = 0;
    PB_EACH (matrix, matrices) {
        unit *own = units;
        while (own < units + count && own->input != input_of(graph, *matrix)) {
            own++;
        }
        if (own == units + count) {
            *own = (unit){input_of(graph, *matrix), count++};
        }
        double weights = (double)((*matrix)->rows * (*matrix)->length);
        own->weights += weights;
        own->gain += gain_of(*matrix);
        spare_bits += most_extra_bits * weights;
    }
    qsort(units, (size_t)count, sizeof *units, by_falling_gain);

    for (const unit *own = units; own < units + count && own->gain > 0; own++) {
        if (own->weights * EXTRA_BITS > spare_bits) {
            continue;
        }
        spare_bits -= own->weights * EXTRA_BITS;
        PB_EACH (matrix, matrices) {
            const pb_format_info *wider = wider_format((*matrix)->format);
            if (wider && input_of(graph, *matrix) == own->input) {
                (*matrix)->format = wider;
            }
        }
    }
}
