/* Rows are rounded a tile at a time, which is held transposed: every inner loop goes across the
 * tile's rows, and so is one that a compiler vectorises. First each group gets its scale, and then
 * each weight its code. */
#include "quantize/rounding.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/integer.h"
#include "passes/quantized.h"
#include "platform/threads.h"
#include "quantize/moments.h"

enum {
    TILE_ROWS = 16,
    TASK_ROWS = 4 * TILE_ROWS,
    RUN = 64, /* neighbours in a row that are read at once */
    FRACTION_BITS = FLT_MANT_DIG - 1,
    EXPONENT_MASK = 0x7f800000,
};

/* Adding it to a small float, and taking it off again, rounds that to an integer. */
#define ROUNDER 0x1.8p23f

#define EACH_ROW for (int32_t row = 0; row < TILE_ROWS; row++)

typedef struct column {
    float at[TILE_ROWS];
} column;

static float from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static uint32_t bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static float clamped(float x, float least, float greatest) {
    x = x > least ? x : least;
    return x < greatest ? x : greatest;
}

/* ---- Reading ---- */

/* Moved to their places in an f32, an f16's bits are its value over a power of two. */
static float from_f16(uint32_t bits) {
    const float beyond_largest = 0x1p16f;
    float size = from_bits((bits & 0x7fff) << 13) * 0x1p112f;
    return from_bits(bits_of(size) | (size < beyond_largest ? 0 : EXPONENT_MASK) |
                     (bits & 0x8000) << 16);
}

/* Reads a run of a row, or what is left of that, and gives its length. */
static int64_t read_run(const pb_weight_matrix *matrix, pb_elements elements, int64_t row,
                        int64_t first, float *run) {
    int64_t count = pb_smaller(RUN, matrix->length - first);
    size_t size = pb_type_size(elements.type);
    const char *from = (const char *)elements.data + (size_t)(row * matrix->length + first) * size;
    if (elements.type == PB_F32) {
        memcpy(run, from, (size_t)count * size);
    } else {
        for (int64_t k = 0; k < count; k++) {
            uint16_t bits;
            memcpy(&bits, from + k * (int64_t)sizeof bits, sizeof bits);
            run[k] = elements.type == PB_BF16 ? from_bits((uint32_t)bits << 16) : from_f16(bits);
        }
    }
    for (int64_t k = 0; matrix->factors && k < count; k++) {
        run[k] *= matrix->factors[(first + k) % matrix->factor_count];
    }
    return count;
}

/* ---- The survey ---- */

typedef struct survey {
    const pb_weight_matrix *matrix;
    pb_elements elements;
    double *squares; /* of each column */
    float *peaks;
} survey;

static pb_error *survey_run(void *data, int64_t number, bool on_caller) {
    (void)on_caller;
    const survey *state = data;
    double squares[RUN] = {0};
    float peaks[RUN] = {0};
    int64_t count = 0;
    for (int64_t row = 0; row < state->matrix->rows; row++) {
        float run[RUN];
        count = read_run(state->matrix, state->elements, row, number * RUN, run);
        for (int64_t k = 0; k < count; k++) {
            squares[k] += (double)run[k] * run[k];
            peaks[k] = fabsf(run[k]) > peaks[k] ? fabsf(run[k]) : peaks[k];
        }
    }
    memcpy(state->squares + number * RUN, squares, (size_t)count * sizeof *squares);
    memcpy(state->peaks + number * RUN, peaks, (size_t)count * sizeof *peaks);
    return NULL;
}

static double mean_square(const pb_weight_matrix *matrix) {
    return matrix->squares > 0 ? matrix->squares / (double)(matrix->rows * matrix->length) : 1;
}

void pb_survey_matrix(pb_arena *arena, pb_weight_matrix *matrix, pb_elements elements,
                      int32_t threads) {
    int64_t length = matrix->length;
    survey state = {matrix, elements, PB_NEW(arena, double, length), PB_NEW(arena, float, length)};
    pb_raise_if(arena,
                pb_parallel_for(pb_ceiling_divide(length, RUN), threads, survey_run, &state));
    for (int64_t k = 0; k < length; k++) {
        matrix->squares += state.squares[k];
    }
    if (!isfinite(matrix->squares)) {
        pb_fail(arena, PB_INVALID, "%s: its weights are not finite; keep that layer",
                matrix->origin);
    }
    double mean = mean_square(matrix);
    matrix->column_sizes = PB_NEW(arena, float, length);
    for (int64_t k = 0; k < length; k++) {
        matrix->column_sizes[k] = (float)(state.squares[k] / (double)matrix->rows / mean);
        matrix->peak = fmaxf(matrix->peak, (float)(state.peaks[k] / sqrt(mean)));
    }
}

/* ---- A format's numbers ---- */

/* Integers are spaced as the subnormal numbers of a float are, so one rule rounds both. */
typedef struct grid {
    float least, greatest;
    float least_normal;
    float rounder; /* times the power of two below a number */
} grid;

static grid grid_of(const pb_format_info *format) {
    float largest = (float)format->largest;
    if (format->class == PB_FLOAT) {
        return (grid){-largest, largest, ldexpf(1, 1 - pb_format_bias(format)),
                      ldexpf(ROUNDER, -format->fraction_bits)};
    }
    /* Instructions that multiply signed bytes cannot all take -128. */
    float half = ldexpf(1, format->bits - 1);
    return (grid){pb_is_coarse(format) ? -half : 1 - half, half - 1, half, ROUNDER / half};
}

static float nearest(grid numbers, float x) {
    x = clamped(x, numbers.least, numbers.greatest);
    float power = from_bits(bits_of(x) & EXPONENT_MASK);
    float rounder = numbers.rounder * (power > numbers.least_normal ? power : numbers.least_normal);
    return x + rounder - rounder;
}

/* Below the least normal number, the code is the count of subnormal steps. */
static int32_t float_code(const pb_format_info *format, grid numbers, float number) {
    float size = fabsf(number);
    int32_t one = 1 << format->fraction_bits;
    int32_t steps = size < numbers.least_normal
                        ? (int32_t)(size / numbers.least_normal * (float)one)
                        : one + (int32_t)((bits_of(size) - bits_of(numbers.least_normal)) >>
                                          (FRACTION_BITS - format->fraction_bits));
    return steps | (number < 0) << (format->bits - 1);
}

/* ---- Tiles ---- */

typedef struct job {
    const pb_weight_matrix *matrix;
    pb_elements elements;
    grid numbers;
    int64_t group, groups; /* of a row */
    uint8_t *codes;
    void *scales;
    double *squared_errors; /* by task */
} job;

/* Rows past the matrix's last are zeros. */
typedef struct tile {
    const job *job;
    int64_t first_row, rows;
    column *weights, *numbers; /* a weight stands for its number times its group's scale */
    column *scales;
    column *errors; /* of a block, in its order */
} tile;

static void read_tile(const tile *own) {
    const pb_weight_matrix *matrix = own->job->matrix;
    if (own->rows < TILE_ROWS) {
        memset(own->weights, 0, (size_t)matrix->length * sizeof(column));
    }
    for (int64_t first = 0; first < matrix->length; first += RUN) {
        for (int64_t row = 0; row < own->rows; row++) {
            float run[RUN];
            int64_t count = read_run(matrix, own->job->elements, own->first_row + row, first, run);
            for (int64_t k = 0; k < count; k++) {
                own->weights[first + k].at[row] = run[k];
            }
        }
    }
}

/* ---- Scales ---- */

/* The weight of the greatest magnitude, with its sign. */
static column find_extremes(const column *weights, int64_t count) {
    column extremes = {0};
    for (int64_t k = 0; k < count; k++) {
        EACH_ROW {
            float weight = weights[k].at[row];
            extremes.at[row] = fabsf(weight) > fabsf(extremes.at[row]) ? weight : extremes.at[row];
        }
    }
    return extremes;
}

/* How much the error of each of a group's weights counts. With samples, that is its input's mean
 * square. Without them, training is the evidence: large weights, and columns of them, matter most.
 * A search that counts all alike clips those, and does worse than none. */
static void weigh(const tile *own, int64_t first, column *importances) {
    const float column_share = 4; /* the best for a language model, from 1 to 10 */
    const pb_weight_matrix *matrix = own->job->matrix;
    float own_share = matrix->moments ? 0 : (float)(1 / sqrt(mean_square(matrix)));
    for (int64_t k = 0; k < own->job->group; k++) {
        float shared = matrix->moments ? matrix->moments->input_sizes[first + k]
                                       : column_share * matrix->column_sizes[first + k];
        EACH_ROW {
            float size = own->weights[first + k].at[row] * own_share;
            importances[k].at[row] = shared + size * size;
        }
    }
}

/* Each candidate puts the extreme weight near the least number, which has the greatest magnitude.
 * It rounds the group so, and then takes the scale of least squares for those numbers. Gives the
 * best as a multiple of the extreme. */
static column search_scales(const tile *own, int64_t first, const column *extremes) {
    static const float overshoots[] = {0, -0.5f, 0.5f, -1, 1};
    grid numbers = own->job->numbers;
    int64_t count = own->job->group;
    column importances[PB_LONGEST_GROUP];
    column shares[PB_LONGEST_GROUP];
    weigh(own, first, importances);
    for (int64_t k = 0; k < count; k++) {
        EACH_ROW {
            shares[k].at[row] = own->weights[first + k].at[row] / extremes->at[row];
        }
    }
    column best, best_gains = {0};
    EACH_ROW {
        best.at[row] = 1 / numbers.least;
    }
    for (int32_t i = 0; i < PB_COUNT(overshoots); i++) {
        float steps = numbers.least - overshoots[i];
        column products = {0};
        column squares = {0};
        for (int64_t k = 0; k < count; k++) {
            EACH_ROW {
                float number = nearest(numbers, shares[k].at[row] * steps);
                float weighted = importances[k].at[row] * number;
                products.at[row] += weighted * shares[k].at[row];
                squares.at[row] += weighted * number;
            }
        }
        EACH_ROW { /* a group of zeros has NaNs, and so never gains */
            float scale = products.at[row] / squares.at[row];
            float gain = scale * products.at[row];
            best.at[row] = gain > best_gains.at[row] ? scale : best.at[row];
            best_gains.at[row] = gain > best_gains.at[row] ? gain : best_gains.at[row];
        }
    }
    return best;
}

/* As it will be stored. One too small for a normal float is 0, and so are its weights then. */
static float stored_scale(pb_type type, float scale) {
    const uint32_t dropped = type == PB_BF16 ? UINT16_MAX : 0;
    return fabsf(scale) < FLT_MIN ? 0 : from_bits((bits_of(scale) + dropped / 2) & ~dropped);
}

static void choose_scales(const tile *own) {
    const job *work = own->job;
    bool searches = pb_is_coarse(work->matrix->format) && work->matrix->group;
    for (int64_t group = 0; group < work->groups; group++) {
        column extremes = find_extremes(own->weights + group * work->group, work->group);
        column found = searches ? search_scales(own, group * work->group, &extremes) : (column){0};
        EACH_ROW {
            float scale = searches ? extremes.at[row] * found.at[row]
                                   : fabsf(extremes.at[row]) / work->numbers.greatest;
            own->scales[group].at[row] = stored_scale(pb_scale_type(work->matrix), scale);
        }
    }
}

/* ---- Codes ---- */

/* Rounds column k to what is nearest `wanted`, and gives the weights' errors. */
static column round_column(const tile *own, int64_t k, column scales, column wanted) {
    grid format = own->job->numbers;
    column weights = own->weights[k];
    column numbers, errors;
    EACH_ROW { /* the quotient by a scale of 0 is clamped */
        numbers.at[row] = nearest(format, wanted.at[row] / scales.at[row]);
        errors.at[row] = weights.at[row] - numbers.at[row] * scales.at[row];
    }
    own->numbers[k] = numbers;
    return errors;
}

static void round_to_nearest(const tile *own) {
    const job *work = own->job;
    for (int64_t group = 0, k = 0; group < work->groups; group++) {
        for (int64_t end = k + work->group; k < end; k++) {
            round_column(own, k, own->scales[group], own->weights[k]);
        }
    }
}

/* Each weight also makes up for the errors of those before it, as moments.h says. */
static void round_with_compensation(const tile *own) {
    const pb_moments *moments = own->job->matrix->moments;
    int64_t size = moments->block;
    for (int64_t first = 0; first < own->job->matrix->length; first += size) {
        for (int64_t i = size - 1; i >= 0; i--) {
            int64_t k = first + moments->order[first + i];
            const float *feedback = moments->feedback + (first + i) * size;
            column wanted = own->weights[k];
            for (int64_t j = i + 1; j < size; j++) {
                EACH_ROW {
                    wanted.at[row] += feedback[j] * own->errors[j].at[row];
                }
            }
            own->errors[i] = round_column(own, k, own->scales[k / own->job->group], wanted);
        }
    }
}

static double sum_squared_errors(const tile *own) {
    const job *work = own->job;
    double sums[TILE_ROWS] = {0};
    for (int64_t group = 0, k = 0; group < work->groups; group++) {
        for (int64_t end = k + work->group; k < end; k++) {
            EACH_ROW {
                double error =
                    own->weights[k].at[row] - own->numbers[k].at[row] * own->scales[group].at[row];
                sums[row] += error * error;
            }
        }
    }
    double total = 0;
    EACH_ROW {
        total += sums[row];
    }
    return total;
}

static void write_tile(const tile *own) {
    const job *work = own->job;
    const pb_format_info *format = work->matrix->format;
    int32_t bits = format->stored_bits;
    int32_t bias =
        format->class == PB_SIGNED && !pb_is_coarse(format) ? 0 : 1 << (format->bits - 1);
    int64_t row_bytes = work->matrix->length * bits / CHAR_BIT;
    for (int64_t byte = 0, k = 0; byte < row_bytes; byte++) {
        int32_t codes[TILE_ROWS] = {0};
        for (int32_t shift = 0; shift < CHAR_BIT; shift += bits, k++) {
            EACH_ROW {
                float number = own->numbers[k].at[row];
                codes[row] |= (format->class == PB_FLOAT ? float_code(format, work->numbers, number)
                                                         : ((int32_t)number + bias) & UINT8_MAX)
                              << shift;
            }
        }
        uint8_t *to = work->codes + own->first_row * row_bytes + byte;
        for (int64_t row = 0, rows = own->rows; row < rows; row++) {
            to[row * row_bytes] = (uint8_t)codes[row];
        }
    }
    pb_type type = pb_scale_type(work->matrix);
    for (int64_t row = 0; row < own->rows; row++) {
        for (int64_t group = 0; group < work->groups; group++) {
            pb_bits_store(type, work->scales, (own->first_row + row) * work->groups + group,
                          bits_of(own->scales[group].at[row]) >> (type == PB_BF16 ? 16 : 0));
        }
    }
}

static pb_error *round_rows(void *data, int64_t task, bool on_caller) {
    (void)on_caller;
    const job *work = data;
    const pb_weight_matrix *matrix = work->matrix;
    int64_t block = matrix->moments ? matrix->moments->block : 0;
    column *columns = calloc((size_t)(2 * matrix->length + work->groups + block), sizeof(column));
    if (!columns) {
        return pb_out_of_memory();
    }
    tile own = {work, .weights = columns};
    own.numbers = own.weights + matrix->length;
    own.scales = own.numbers + matrix->length;
    own.errors = own.scales + work->groups;
    int64_t end = pb_smaller((task + 1) * TASK_ROWS, matrix->rows);
    for (own.first_row = task * TASK_ROWS; own.first_row < end; own.first_row += TILE_ROWS) {
        own.rows = pb_smaller(TILE_ROWS, end - own.first_row);
        read_tile(&own);
        choose_scales(&own);
        (matrix->moments ? round_with_compensation : round_to_nearest)(&own);
        work->squared_errors[task] += sum_squared_errors(&own);
        write_tile(&own);
    }
    free(columns);
    return NULL;
}

void pb_round_matrix(pb_arena *arena, pb_weight_matrix *matrix, pb_elements elements,
                     int32_t threads) {
    int64_t group = matrix->group ? matrix->group : matrix->length;
    int64_t tasks = pb_ceiling_divide(matrix->rows, TASK_ROWS);
    int64_t count = matrix->rows * matrix->length;
    job work = {
        matrix,
        elements,
        grid_of(matrix->format),
        group,
        matrix->length / group,
        pb_allocate_tensor(arena, (size_t)(count * matrix->format->stored_bits / CHAR_BIT)),
        pb_allocate_tensor(arena, (size_t)(count / group) * pb_type_size(pb_scale_type(matrix))),
        PB_NEW(arena, double, tasks),
    };
    pb_raise_if(arena, pb_parallel_for(tasks, threads, round_rows, &work));
    matrix->codes = work.codes;
    matrix->scales = work.scales;
    for (int64_t task = 0; task < tasks; task++) {
        matrix->squared_errors += work.squared_errors[task];
    }
}
