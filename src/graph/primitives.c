/* The definition of each primitive, as plain loops over row-major arrays. */
#include "graph/primitives.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/integer.h"
#include "graph/descent.h"
#include "graph/factor.h"
#include "graph/fourier.h"
#include "graph/suppression.h"

pb_array pb_array_for(pb_arena *arena, const pb_index_pool *pool, const pb_node *node,
                      const int64_t *symbols) {
    pb_array array = {.type = node->type, .rank = node->shape.rank, .count = 1};
    for (int32_t axis = 0; axis < array.rank; axis++) {
        array.shape[axis] = pb_index_evaluate(pool, node->shape.at[axis], symbols, NULL);
        if (array.shape[axis] < 0 ||
            __builtin_mul_overflow(array.count, array.shape[axis], &array.count) ||
            array.count > INT64_MAX / PB_ALIGNMENT) {
            pb_fail(arena, PB_INVALID, "a tensor cannot have %" PRId64 " elements on axis %d",
                    array.shape[axis], axis);
        }
    }
    return array;
}

void pb_next_point(const pb_array *array, int64_t *point) {
    for (int32_t axis = array->rank - 1; axis >= 0 && ++point[axis] == array->shape[axis]; axis--) {
        point[axis] = 0;
    }
}

/* The number of elements in the axes from `first` up to `end`. */
static int64_t span(const pb_array *array, int32_t first, int32_t end) {
    int64_t count = 1;
    for (int32_t axis = first; axis < end; axis++) {
        count *= array->shape[axis];
    }
    return count;
}

static pb_bits load(const pb_array *array, int64_t position) {
    return pb_bits_load(array->type, array->data, position);
}

static void store(const pb_computation *work, int64_t position, pb_bits bits) {
    pb_bits_store(work->result.type, work->elements, position, bits);
}

static void copy(const pb_computation *work, int64_t to, const pb_array *array, int64_t from,
                 int64_t count) {
    size_t size = pb_type_size(array->type);
    if (count > 0) {
        memcpy((char *)work->elements + (size_t)to * size,
               (const char *)array->data + (size_t)from * size, (size_t)count * size);
    }
}

static void compute_index(const pb_computation *work) {
    int64_t point[PB_MAX_RANK] = {0};
    for (int64_t i = 0; i < work->result.count; i++, pb_next_point(&work->result, point)) {
        store(work, i,
              (pb_bits)pb_index_evaluate(work->pool, work->node->expression, work->symbols, point));
    }
}

static void compute_map(const pb_computation *work) {
    int32_t count = work->node->input_count;
    for (int64_t i = 0; i < work->result.count; i++) {
        pb_bits operands[PB_MAX_OPERANDS] = {0};
        for (int32_t k = 0; k < count; k++) {
            operands[k] = load(&work->inputs[k], i);
        }
        store(work, i,
              work->node->op == PB_DEQUANTIZE
                  ? pb_dequantize_bits(work->node->format, work->result.type, operands)
                  : pb_scalar_evaluate(work->node->op, work->result.type,
                                       work->inputs[count - 1].type, operands));
    }
}

static const char *compute_view(const pb_computation *work) {
    const pb_node *node = work->node;
    const pb_array *source = &work->inputs[0];
    int64_t point[PB_MAX_RANK] = {0};
    for (int64_t i = 0; i < work->result.count; i++, pb_next_point(&work->result, point)) {
        bool holds = pb_guard_evaluate(work->pool, node->guard, work->symbols, point);
        int64_t position = 0;
        for (int32_t axis = 0; holds && axis < source->rank; axis++) {
            int64_t at =
                pb_index_evaluate(work->pool, node->subscripts.at[axis], work->symbols, point);
            if (at < 0 || at >= source->shape[axis]) {
                return pb_format(work->scratch,
                                 "a view reads position %" PRId64 " of an axis of size %" PRId64,
                                 at, source->shape[axis]);
            }
            position = position * source->shape[axis] + at;
        }
        store(work, i, holds ? load(source, position) : node->fill);
    }
    return NULL;
}

static void compute_concat(const pb_computation *work) {
    int32_t axis = work->node->axis;
    int64_t position = 0;
    for (int64_t outer = 0; position < work->result.count; outer++) {
        for (int32_t k = 0; k < work->node->input_count; k++) {
            int64_t length = span(&work->inputs[k], axis, work->result.rank);
            copy(work, position, &work->inputs[k], outer * length, length);
            position += length;
        }
    }
}

static const char *compute_gather_or_scatter(const pb_computation *work) {
    bool scatters = work->node->kind == PB_NODE_SCATTER;
    const pb_array *data = &work->inputs[0];
    const pb_array *indices = &work->inputs[1 + scatters];
    int32_t count = work->node->input_count - 1 - scatters;
    int64_t length = span(data, count, data->rank);
    copy(work, 0, data, 0, scatters ? data->count : 0);
    for (int64_t i = 0; length > 0 && i < indices->count; i++) {
        int64_t row = 0;
        for (int32_t axis = 0; axis < count; axis++) {
            int64_t extent = data->shape[axis];
            int64_t at = pb_bits_to_integer(indices[axis].type, load(&indices[axis], i));
            if (at < -extent || at >= extent) {
                return pb_format(work->scratch,
                                 "index %" PRId64 " is out of range for an axis of size %" PRId64,
                                 at, extent);
            }
            row = row * extent + (at < 0 ? at + extent : at);
        }
        copy(work, i * length, data, row * length, scatters ? 0 : length);
        for (int64_t j = 0; scatters && j < length; j++) {
            pb_bits pair[] = {pb_bits_load(data->type, work->elements, row * length + j),
                              load(&work->inputs[1], i * length + j)};
            store(work, row * length + j,
                  work->node->op == PB_COPY
                      ? pair[1]
                      : pb_scalar_evaluate(work->node->op, data->type, data->type, pair));
        }
    }
    return NULL;
}

/* Floats are carried in double. */
static pb_type running_type(pb_type type) {
    return pb_type_is(type, PB_FLOAT) ? PB_F64 : type;
}

static pb_bits accumulate(const pb_computation *work, pb_bits total, int64_t position) {
    pb_type type = running_type(work->result.type);
    pb_bits pair[] = {total,
                      pb_bits_cast(type, work->result.type, load(&work->inputs[0], position))};
    return pb_scalar_evaluate(work->node->op, type, type, pair);
}

static void compute_reduce(const pb_computation *work) {
    const pb_array *source = &work->inputs[0];
    pb_type type = running_type(source->type);
    pb_bits *totals = PB_NEW(work->scratch, pb_bits, work->result.count);
    for (int64_t i = 0; i < work->result.count; i++) {
        totals[i] = pb_scalar_identity(work->node->op, type);
    }
    int64_t point[PB_MAX_RANK] = {0};
    for (int64_t i = 0; i < source->count; i++, pb_next_point(source, point)) {
        int64_t kept = 0;
        for (int32_t axis = 0; axis < source->rank; axis++) {
            kept = work->node->axes >> axis & 1 ? kept : kept * source->shape[axis] + point[axis];
        }
        totals[kept] = accumulate(work, totals[kept], i);
    }
    for (int64_t i = 0; i < work->result.count; i++) {
        store(work, i, pb_bits_cast(source->type, type, totals[i]));
    }
}

/* The elements along one axis at one point of the others. */
typedef struct line {
    int64_t start, step, length;
} line;

static void scan_line(const pb_computation *work, line along) {
    pb_type type = running_type(work->result.type);
    pb_bits total = pb_scalar_identity(work->node->op, type);
    for (int64_t i = 0; i < along.length; i++) {
        total = accumulate(work, total, along.start + i * along.step);
        store(work, along.start + i * along.step, pb_bits_cast(work->result.type, type, total));
    }
}

typedef struct sort_key {
    const pb_computation *work;
    pb_bits bits;
    int64_t position;
} sort_key;

/* Keys stay in the order of their positions unless their values demand the other. */
static int compare_keys(const void *left, const void *right) {
    const sort_key *a = left;
    const sort_key *b = right;
    int order = pb_compare(a->position, b->position);
    bool a_should_be_less = (order < 0) != a->work->node->descending;
    pb_bits pair[] = {a_should_be_less ? b->bits : a->bits, a_should_be_less ? a->bits : b->bits};
    pb_type type = a->work->inputs[0].type;
    bool swaps = pb_scalar_evaluate(PB_LT, PB_BOOL, type, pair) ||
                 (isnan(pb_bits_to_real(type, pair[1])) && !isnan(pb_bits_to_real(type, pair[0])));
    return swaps ? -order : order;
}

static void sort_line(const pb_computation *work, line along, line window, sort_key *keys) {
    for (int64_t i = 0; i < along.length; i++) {
        keys[i] = (sort_key){work, load(&work->inputs[0], along.start + i * along.step), i};
    }
    qsort(keys, (size_t)along.length, sizeof *keys, compare_keys);
    keys += pb_index_evaluate(work->pool, work->node->expression, work->symbols, NULL);
    for (int64_t i = 0; i < window.length; i++) {
        store(work, window.start + i * window.step,
              work->node->gives_keys ? keys[i].bits : (pb_bits)keys[i].position);
    }
}

static line line_of(const pb_array *array, int32_t axis, int64_t number) {
    int64_t step = span(array, axis + 1, array->rank);
    int64_t length = array->shape[axis];
    return (line){number / step * step * length + number % step, step, length};
}

static void compute_scan_or_sort(const pb_computation *work) {
    int32_t axis = work->node->axis;
    sort_key *keys = PB_NEW(work->scratch, sort_key, work->inputs[0].shape[axis]);
    for (int64_t i = 0; i * work->result.shape[axis] < work->result.count; i++) {
        line along = line_of(&work->inputs[0], axis, i);
        if (work->node->kind == PB_NODE_SCAN) {
            scan_line(work, along);
        } else {
            sort_line(work, along, line_of(&work->result, axis, i), keys);
        }
    }
}

/* An element of a contraction: a float as a double, an integer in 64 bits that wrap. */
typedef union number {
    double real;
    uint64_t integer;
} number;

static number *widen(const pb_computation *work, const pb_array *array) {
    number *numbers = PB_NEW(work->scratch, number, array->count);
    pb_type type = pb_type_is(array->type, PB_FLOAT) ? PB_F64 : PB_I64;
    for (int64_t i = 0; i < array->count; i++) {
        numbers[i].integer = pb_bits_cast(type, array->type, load(array, i));
    }
    return numbers;
}

static void compute_contract(const pb_computation *work) {
    pb_contraction axes = work->node->contraction;
    bool is_real = pb_type_is(work->result.type, PB_FLOAT);
    int64_t rows = span(&work->result, axes.batch, axes.batch + axes.rows);
    int64_t columns = span(&work->result, axes.batch + axes.rows, work->result.rank);
    int64_t sums = span(&work->inputs[1], axes.batch, axes.batch + axes.sums);
    const number *a = widen(work, &work->inputs[0]);
    const number *b = widen(work, &work->inputs[1]);
    number *totals = PB_NEW(work->scratch, number, columns);
    for (int64_t row = 0; row * columns < work->result.count; row++) {
        memset(totals, 0, (size_t)columns * sizeof *totals);
        for (int64_t k = 0; k < sums; k++) {
            number left = a[row * sums + k];
            const number *right = &b[(row / rows * sums + k) * columns];
            for (int64_t j = 0; is_real && j < columns; j++) {
                totals[j].real += left.real * right[j].real;
            }
            for (int64_t j = 0; !is_real && j < columns; j++) {
                totals[j].integer += left.integer * right[j].integer;
            }
        }
        for (int64_t j = 0; j < columns; j++) {
            store(work, row * columns + j,
                  pb_bits_cast(work->result.type, is_real ? PB_F64 : PB_I64, totals[j].integer));
        }
    }
}

const char *pb_compute(const pb_computation *work) {
    switch (work->node->kind) {
    case PB_NODE_VIEW:
        return compute_view(work);
    case PB_NODE_GATHER:
    case PB_NODE_SCATTER:
        return compute_gather_or_scatter(work);
    case PB_NODE_INDEX:
        compute_index(work);
        break;
    case PB_NODE_MAP:
        compute_map(work);
        break;
    case PB_NODE_CONCAT:
        compute_concat(work);
        break;
    case PB_NODE_REDUCE:
        compute_reduce(work);
        break;
    case PB_NODE_DESCEND:
        return pb_compute_descent(work);
    case PB_NODE_SUPPRESS:
        pb_compute_suppression(work);
        break;
    case PB_NODE_FACTOR:
        pb_compute_factor(work);
        break;
    case PB_NODE_SOLVE:
        pb_compute_solve(work);
        break;
    case PB_NODE_FOURIER:
        pb_compute_fourier(work);
        break;
    case PB_NODE_CONTRACT:
        compute_contract(work);
        break;
    default:
        compute_scan_or_sort(work);
    }
    return NULL;
}
