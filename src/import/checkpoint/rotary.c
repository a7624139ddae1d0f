/* A scaling changes the plain frequencies, theta to the power -i / pairs. They and the angles are
 * rounded to f32, as the models were trained with them. */
#include "import/checkpoint/rotary.h"

#include <math.h>
#include <string.h>

#include "ops/tensor.h"

typedef struct reader {
    pb_contents *contents;
    const char *group;
    double theta;
    int64_t context_length;
    pb_rotary made;
} reader;

static const char *key_of(const reader *state, const char *name) {
    return pb_format(state->contents->arena, "%s.%s", state->group, name);
}

static double positive(const reader *state, const char *name, double fallback) {
    double value = pb_model_real(state->contents, key_of(state, name), fallback);
    if (value == 0) {
        pb_refuse_setting(state->contents, PB_CORRUPT, key_of(state, name), "but must be positive");
    }
    return value;
}

/* A divisor for each pair, from a setting or, in GGUF, from a tensor. NULL if there is neither. */
static const double *read_divisors(const reader *state, const char *name, const char *tensor_name) {
    pb_contents *contents = state->contents;
    int64_t pairs = state->made.pairs;
    double *divisors = PB_NEW(contents->arena, double, pairs);
    if (pb_find_tensor(contents, tensor_name)) {
        const pb_model_tensor *tensor = pb_require_tensor(contents, tensor_name, &pairs, 1);
        if (tensor->blocks) {
            pb_fail(contents->arena, PB_UNSUPPORTED, "the tensor '%s' is quantised", tensor_name);
        }
        for (int64_t i = 0; i < pairs; i++) {
            divisors[i] =
                pb_bits_to_real(tensor->type, pb_bits_load(tensor->type, tensor->bytes.data, i));
        }
        return divisors;
    }
    const cJSON *list = name ? pb_model_value(contents, key_of(state, name)) : NULL;
    if (!list) {
        return NULL;
    }
    const cJSON *item = list->child;
    for (int64_t i = 0; i < pairs; i++, item = item->next) {
        divisors[i] = cJSON_GetNumberValue(item);
        if (!item || !(divisors[i] > 0) || (i == pairs - 1 && item->next)) {
            pb_refuse_setting(contents, PB_CORRUPT, key_of(state, name),
                              "but must have a positive number for each rotated pair");
        }
    }
    return divisors;
}

static float *divided(const reader *state, const double *divisors) {
    float *frequencies = PB_NEW(state->contents->arena, float, state->made.pairs);
    for (int64_t i = 0; i < state->made.pairs; i++) {
        frequencies[i] = (float)(state->made.frequencies[i] / divisors[i]);
    }
    return frequencies;
}

/* Divides a pair's frequency by `factor`, to a degree that is clamped to [0, 1]. */
static void slow_down(const reader *state, int64_t pair, double factor, double degree) {
    float *frequency = &state->made.frequencies[pair];
    degree = fmin(fmax(degree, 0), 1);
    *frequency = (float)(*frequency * (1 - degree + degree / factor));
}

/* How many times the context is as long as the one of training. */
static double stretch(const reader *state) {
    return positive(state, "factor",
                    (double)state->context_length / (double)state->made.trained_length);
}

/* ---- The scalings ---- */

static void scale_linearly(reader *state) {
    double factor = positive(state, "factor", PB_REQUIRED);
    for (int64_t i = 0; i < state->made.pairs; i++) {
        slow_down(state, i, factor, 1);
    }
}

static void scale_dynamically(reader *state) {
    state->made.dynamic_factor = positive(state, "factor", PB_REQUIRED);
    state->made.trained_length = state->context_length;
}

/* By how many turns a pair makes over the trained length. */
static void scale_as_llama3(reader *state) {
    double factor = positive(state, "factor", PB_REQUIRED);
    double few = positive(state, "low_freq_factor", PB_REQUIRED);
    double many = positive(state, "high_freq_factor", PB_REQUIRED);
    for (int64_t i = 0; i < state->made.pairs; i++) {
        double turns = (double)state->made.trained_length * state->made.frequencies[i] / (2 * M_PI);
        slow_down(state, i, factor, (many - turns) / (many - few));
    }
}

static double pair_with_turns(const reader *state, double turns) {
    double inverse_frequency = (double)state->made.trained_length / (2 * M_PI * turns);
    return (double)state->made.pairs * log(inverse_frequency) / log(state->theta);
}

static double yarn_amplitude(double factor, double weight) {
    const double slope = 0.1;
    return factor > 1 ? 1 + slope * weight * log(factor) : 1;
}

/* Peng and others, "YaRN: efficient context window extension of large language models". */
static void scale_as_yarn(reader *state) {
    const double usual_fast_turns = 32;
    const double least_ramp = 0.001;
    pb_contents *contents = state->contents;
    double factor = stretch(state);
    double first = pair_with_turns(state, positive(state, "beta_fast", usual_fast_turns));
    double last = pair_with_turns(state, positive(state, "beta_slow", 1));
    bool truncates = pb_model_flag(contents, key_of(state, "truncate"), true);
    first = fmax(truncates ? floor(first) : first, 0);
    last = fmin(truncates ? ceil(last) : last, (double)(2 * state->made.pairs - 1));
    for (int64_t i = 0; i < state->made.pairs; i++) {
        slow_down(state, i, factor,
                  ((double)i - first) / (last == first ? least_ramp : last - first));
    }
    double above = pb_model_real(contents, key_of(state, "mscale"), 0);
    double below = pb_model_real(contents, key_of(state, "mscale_all_dim"), 0);
    double amplitude = above > 0 && below > 0
                           ? yarn_amplitude(factor, above) / yarn_amplitude(factor, below)
                           : yarn_amplitude(factor, 1);
    state->made.amplitude = positive(state, "attention_factor", amplitude);
}

/* Ding and others, "LongRoPE". GGUF stores the amplitude as a further factor. */
static void scale_as_longrope(reader *state) {
    const double *short_ones = read_divisors(state, "short_factor", "rope_factors_short.weight");
    const double *long_ones = read_divisors(state, "long_factor", "rope_factors_long.weight");
    if (!short_ones || !long_ones) {
        pb_refuse_setting(state->contents, PB_CORRUPT,
                          key_of(state, short_ones ? "long_factor" : "short_factor"),
                          "but longrope needs it");
    }
    state->made.long_frequencies = divided(state, long_ones);
    state->made.frequencies = divided(state, short_ones);
    double factor = stretch(state);
    double amplitude = factor > 1 && !state->contents->is_gguf
                           ? sqrt(1 + log(factor) / log((double)state->made.trained_length))
                           : 1;
    state->made.amplitude = positive(state, "attention_factor", amplitude);
}

static const struct {
    const char *name;
    void (*apply)(reader *state);
} scalings[] = {
    {"default", NULL},           {"none", NULL},
    {"linear", scale_linearly},  {"dynamic", scale_dynamically},
    {"llama3", scale_as_llama3}, {"yarn", scale_as_yarn},
    {"su", scale_as_longrope},   {"longrope", scale_as_longrope},
};

/* Phi-3's files call longrope by several names, or by none, so its factors decide. */
static void apply_scaling(reader *state) {
    pb_contents *contents = state->contents;
    pb_model_value(contents, key_of(state, "type"));
    const char *key = key_of(state, "rope_type");
    key = pb_model_value(contents, key) ? key : key_of(state, "type");
    const char *name = pb_model_word(contents, key, "default");
    if (pb_find_tensor(contents, "rope_factors_long.weight") ||
        (strcmp(name, "yarn") == 0 && pb_model_value(contents, key_of(state, "long_factor")))) {
        name = "longrope";
    }
    for (int32_t i = 0; i < PB_COUNT(scalings); i++) {
        if (strcmp(scalings[i].name, name) == 0) {
            if (scalings[i].apply) {
                scalings[i].apply(state);
            }
            return;
        }
    }
    pb_refuse_setting(contents, PB_UNSUPPORTED, key, "a rotary scaling that pb lacks");
}

static int64_t read_pairs(const reader *state, int64_t head_size, bool may_be_partial) {
    pb_contents *contents = state->contents;
    const char *key =
        key_of(state, contents->is_gguf ? "dimension_count" : "partial_rotary_factor");
    double size = contents->is_gguf ? (double)pb_model_size(contents, key, head_size)
                                    : floor((double)head_size * pb_model_real(contents, key, 1));
    if (size < (double)(may_be_partial ? 2 : head_size) || size > (double)head_size ||
        fmod(size, 2) != 0) {
        pb_refuse_setting(contents, PB_UNSUPPORTED,
                          pb_model_value(contents, key) ? key : "head_dim",
                          "which leaves a part of each head that this family cannot rotate");
    }
    return (int64_t)size / 2;
}

pb_rotary pb_read_rotary(pb_contents *contents, const char *group, int64_t head_size,
                         bool may_be_partial) {
    const double usual_theta = 10000;
    const int64_t usual_context = 2048;
    reader state = {contents, group, .made.amplitude = 1};
    pb_rotary *made = &state.made;
    state.theta = positive(&state, "rope_theta", usual_theta);
    state.context_length = pb_model_size(contents, "max_position_embeddings", usual_context);
    made->trained_length = pb_model_size(
        contents, key_of(&state, "original_max_position_embeddings"), state.context_length);
    made->pairs = read_pairs(&state, head_size, may_be_partial);
    made->frequencies = PB_NEW(contents->arena, float, made->pairs);
    for (int64_t i = 0; i < made->pairs; i++) {
        made->frequencies[i] = 1 / (float)pow(state.theta, (float)i / (float)made->pairs);
    }
    const double *divisors = read_divisors(&state, NULL, "rope_freqs.weight");
    made->frequencies = divisors ? divided(&state, divisors) : made->frequencies;
    apply_scaling(&state);
    made->amplitude *= positive(&state, "further_factor", 1);
    return *made;
}

/* ---- In the graph ---- */

/* As [T, pairs], or as [pairs] where the length does not matter. `lengths` is f32[T, 1]. */
static pb_value frequencies_for(pb_graph *graph, const pb_rotary *rotary, pb_value lengths) {
    pb_tuple shape = TUPLE(fixed(graph, rotary->pairs));
    pb_value usual = pb_node_literal(graph, PB_F32, &shape, rotary->frequencies);
    pb_value trained = number(graph, lengths, (double)rotary->trained_length);
    if (rotary->long_frequencies) {
        return choose(graph, less(graph, trained, lengths),
                      pb_node_literal(graph, PB_F32, &shape, rotary->long_frequencies), usual);
    }
    if (rotary->dynamic_factor == 0) {
        return usual;
    }
    pb_value excess = plus(graph, divide(graph, maximum(graph, lengths, trained), trained), -1);
    pb_value growth = plus(graph, times(graph, excess, rotary->dynamic_factor), 1);
    pb_value exponents = times(graph, cast(graph, positions(graph, shape, 0), PB_F32),
                               -1 / (double)(rotary->pairs - 1));
    return multiply(graph, usual, power(graph, growth, exponents));
}

static pb_value as_column(pb_graph *graph, pb_value integers) {
    return unsqueezed(graph, cast(graph, integers, PB_F32), 1);
}

pb_rotations pb_rotations_at(pb_graph *graph, const pb_rotary *rotary, pb_value places,
                             pb_value lengths) {
    pb_value angles = multiply(graph, as_column(graph, places),
                               frequencies_for(graph, rotary, as_column(graph, lengths)));
    angles = unsqueezed(graph, angles, 0);
    pb_value cosines = times(graph, unary(graph, PB_COS, angles), rotary->amplitude);
    pb_value sines = times(graph, unary(graph, PB_SIN, angles), rotary->amplitude);

    /* A copy is stored, so that the layers do not each compute them for every head. */
    return (pb_rotations){unary(graph, PB_COPY, cosines), unary(graph, PB_COPY, sines)};
}
