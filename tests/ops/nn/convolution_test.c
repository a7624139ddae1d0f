/* Convolutions of seeded random geometry, against a direct loop over their definition. Elements are
 * small integers, so every sum is exact. */
#include "base/text.h"
#include "ops/cases.h"
#include "support/random.h"

enum {
    RANK = 3, /* spatial axes; a case of lower rank has size 1 in the rest */
    BATCH = 2
};

/* A convolution joins a fine image to a coarse one; the transposed op runs the other way. */
typedef struct geometry {
    bool transposed;
    int32_t rank, groups, fine_channels, coarse_channels; /* channels in each group */
    int32_t fine[RANK], coarse[RANK], kernel[RANK];
    int32_t strides[RANK], dilations[RANK], before[RANK], after[RANK], extra[RANK];
} geometry;

static geometry random_geometry(uint64_t *seed, bool transposed) {
    geometry g = {transposed};
    g.rank = random_between(seed, 1, RANK);
    g.groups = random_between(seed, 1, 2);
    g.fine_channels = random_between(seed, 1, 2);
    g.coarse_channels = random_between(seed, 1, 3);
    for (int32_t axis = 0; axis < RANK; axis++) {
        int32_t most = axis < g.rank ? 3 : 1;
        g.coarse[axis] = random_between(seed, 1, most);
        g.kernel[axis] = random_between(seed, 1, most);
        g.strides[axis] = random_between(seed, 1, most);
        g.dilations[axis] = random_between(seed, 1, most);
        g.extra[axis] = random_between(seed, 0, g.strides[axis] - 1);
        int32_t padded = (g.coarse[axis] - 1) * g.strides[axis] +
                         (g.kernel[axis] - 1) * g.dilations[axis] + 1 + g.extra[axis];
        g.before[axis] = random_between(seed, 0, (padded - 1) / 2);
        g.after[axis] = random_between(seed, 0, (padded - 1) / 2);
        g.fine[axis] = padded - g.before[axis] - g.after[axis];
    }
    return g;
}

static int32_t volume(const int32_t *sizes) {
    return sizes[0] * sizes[1] * sizes[2];
}

/* The fine pixel under a tap of a coarse pixel, or -1 in the padding. All are flat positions. */
static int32_t fine_pixel(const geometry *g, int32_t coarse, int32_t tap) {
    int32_t pixel = 0;
    for (int32_t axis = RANK - 1, stride = 1; axis >= 0; stride *= g->fine[axis--]) {
        int32_t at = coarse % g->coarse[axis] * g->strides[axis] +
                     tap % g->kernel[axis] * g->dilations[axis] - g->before[axis];
        if (at < 0 || at >= g->fine[axis]) {
            return -1;
        }
        pixel += at * stride;
        coarse /= g->coarse[axis];
        tap /= g->kernel[axis];
    }
    return pixel;
}

typedef struct tensor {
    int32_t leading[2];
    const int32_t *spatial;
    int32_t *elements;
} tensor;

static tensor new_tensor(pb_arena *arena, uint64_t *seed, int32_t first, int32_t second,
                         const int32_t *spatial) {
    int32_t count = first * second * volume(spatial);
    tensor made = {{first, second}, spatial, PB_NEW(arena, int32_t, count)};
    for (int32_t i = 0; seed && i < count; i++) {
        made.elements[i] = random_between(seed, -9, 9);
    }
    return made;
}

static int32_t *element(const tensor *of, int32_t first, int32_t second, int32_t pixel) {
    return &of->elements[(first * of->leading[1] + second) * volume(of->spatial) + pixel];
}

/* Adds one weight's products to whichever image is the result. */
static void apply_weight(const geometry *g, const tensor *fine, const tensor *coarse,
                         int32_t fine_channel, int32_t coarse_channel, int32_t tap,
                         int32_t weight) {
    for (int32_t sample = 0; sample < BATCH; sample++) {
        for (int32_t position = 0; position < volume(g->coarse); position++) {
            int32_t pixel = fine_pixel(g, position, tap);
            if (pixel < 0) {
                continue;
            }
            int32_t *in_fine = element(fine, sample, fine_channel, pixel);
            int32_t *in_coarse = element(coarse, sample, coarse_channel, position);
            *(g->transposed ? in_fine : in_coarse) +=
                weight * *(g->transposed ? in_coarse : in_fine);
        }
    }
}

static const char *list(pb_arena *arena, const int32_t *values, int32_t count,
                        const char *separator) {
    pb_text text = {.arena = arena};
    for (int32_t i = 0; i < count; i++) {
        pb_print(&text, "%s%d", i > 0 ? separator : "", values[i]);
    }
    return pb_text_string(&text);
}

static const char *tensor_text(pb_arena *arena, const tensor *of, int32_t rank) {
    return pb_format(
        arena, "f32[%d,%d,%s] %s", of->leading[0], of->leading[1],
        list(arena, of->spatial, rank, ","),
        list(arena, of->elements, of->leading[0] * of->leading[1] * volume(of->spatial), " "));
}

static void check_random_case(pb_arena *arena, uint64_t *seed, bool transposed) {
    geometry g = random_geometry(seed, transposed);
    tensor fine =
        new_tensor(arena, transposed ? NULL : seed, BATCH, g.groups * g.fine_channels, g.fine);
    tensor coarse =
        new_tensor(arena, transposed ? seed : NULL, BATCH, g.groups * g.coarse_channels, g.coarse);
    tensor w = new_tensor(arena, seed, g.groups * g.coarse_channels, g.fine_channels, g.kernel);
    for (int32_t filter = 0; filter < w.leading[0]; filter++) {
        for (int32_t member = 0; member < g.fine_channels; member++) {
            for (int32_t tap = 0; tap < volume(g.kernel); tap++) {
                int32_t channel = filter / g.coarse_channels * g.fine_channels + member;
                apply_weight(&g, &fine, &coarse, channel, filter, tap,
                             *element(&w, filter, member, tap));
            }
        }
    }
    pb_text attributes = {.arena = arena};
    pb_print(&attributes, "group=%d strides=%s dilations=%s pads=%s,%s", g.groups,
             list(arena, g.strides, g.rank, ","), list(arena, g.dilations, g.rank, ","),
             list(arena, g.before, g.rank, ","), list(arena, g.after, g.rank, ","));
    if (transposed) {
        pb_print(&attributes, " output_padding=%s", list(arena, g.extra, g.rank, ","));
    }
    const char *inputs =
        pb_format(arena, "%s; const %s", tensor_text(arena, transposed ? &coarse : &fine, g.rank),
                  tensor_text(arena, &w, g.rank));
    assert_op(transposed ? "conv_transpose" : "conv", pb_text_string(&attributes), inputs,
              tensor_text(arena, transposed ? &fine : &coarse, g.rank));
}

ARENA_TEST(random_geometries_match_the_definition) {
    uint64_t seed = 1;
    for (int32_t i = 0; i < sample_size(100, 3000); i++) {
        check_random_case(arena, &seed, i % 2 == 1);
    }
}

TEST(automatic_padding_puts_the_odd_element_where_told) {
    const char *inputs = "f32[1,1,3]; f32[1,1,2] 10 1";
    assert_op("conv", "auto_pad=SAME_UPPER", inputs, "f32[1,1,3] 12 23 30");
    assert_op("conv", "auto_pad=SAME_LOWER", inputs, "f32[1,1,3] 1 12 23");
    assert_op("conv", "auto_pad=SAME_UPPER strides=2", inputs, "f32[1,1,2] 12 30");
    assert_op("conv", "auto_pad=VALID", inputs, "f32[1,1,2] 12 23");
    assert_op("conv_transpose", "auto_pad=SAME_UPPER", inputs, "f32[1,1,3] 10 21 32");
    assert_op("conv_transpose", "auto_pad=SAME_LOWER", inputs, "f32[1,1,3] 21 32 3");
    assert_op("conv_transpose", "strides=2 output_shape=7", inputs, "f32[1,1,7] 10 1 20 2 30 3 0");
    assert_op("conv_transpose", "strides=2", "f32[1,1,3] 1 nan 2; f32[1,1,3!]",
              "f32[1,1,7] 1 2 nan nan nan 4 6");
    assert_op("conv_transpose", "dilations=2", "f32[1,1,3] 1 nan 2; f32[1,1,2!]",
              "f32[1,1,5] 1 nan 4 nan 4");
}

TEST(the_bias_is_added_before_rounding) {
    assert_op("conv", "", "f16[1,1,1] 300; f16[2,1,1] 300 1; f16[2] -60000 1",
              "f16[1,2,1] 30000 301");
    assert_op("conv_transpose", "", "f32[1,1,1]; f32[1,2,2]; f32[2] 10 20",
              "f32[1,2,2] 11 12 23 24");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_geometries_match_the_definition),
        cmocka_unit_test(automatic_padding_puts_the_odd_element_where_told),
        cmocka_unit_test(the_bias_is_added_before_rounding),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
