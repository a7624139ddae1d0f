/* The kernels' elementary functions against libm in long double, in units of the last place. The
 * arguments are every pair of special values, and then random ones over the whole range. */
#include <float.h>
#include <math.h>

#include "cpu/variants.h"
#include "graph/graph.h"
#include "support/random.h"

typedef struct function {
    pb_scalar_op op;
    double most_error; /* 0 for an exact result */
    long double (*unary)(long double);
    long double (*binary)(long double, long double);
} function;

static const function functions[] = {
    {PB_EXP, 1.5, expl},     {PB_EXPM1, 2.5, expm1l},   {PB_LOG, 1, logl},
    {PB_LOG1P, 1.5, log1pl}, {PB_TANH, 3, tanhl},       {PB_ERF, 3.5, erfl},
    {PB_SIN, 2, sinl},       {PB_COS, 2, cosl},         {PB_ATAN, 2.5, atanl},
    {PB_SQRT, 0.501, sqrtl}, {PB_FLOOR, 0, floorl},     {PB_CEIL, 0, ceill},
    {PB_ROUND, 0, rintl},    {PB_POW, 1.5, NULL, powl}, {PB_REM, 0, NULL, fmodl},
    {PB_EXP2, 1.5, exp2l},   {PB_TAN, 4, tanl},
};

static const double specials[] = {
    0,         -0.0,
    1,         -1,
    2,         -2,
    0.5,       -0.5,
    3,         -3,
    2.5,       INFINITY,
    -INFINITY, NAN,
    1e30,      -1e30,
    1e-40,     FLT_MAX,
    DBL_MAX,   DBL_MIN,
    88.7,      -103.9,
    709.7,     -745,
    M_PI,      M_PI_2,
    0x1p22,    0x1.6ac5b262ca1ffp+849, /* the double that is nearest to a multiple of pi/2 */
};

enum {
    PAIRS = PB_COUNT(specials) * PB_COUNT(specials),
    /* The first arguments come again at the end, in a partial vector. */
    REPEATED = 3,
};

static pb_bits argument(pb_type type, int64_t place, int32_t operand, uint64_t *seed) {
    if (place >= REPEATED && place < REPEATED + PAIRS) {
        int64_t pair = place - REPEATED;
        int64_t count = PB_COUNT(specials);
        return pb_bits_from_real(type, specials[operand == 0 ? pair % count : pair / count]);
    }
    if (place >= REPEATED && place % 2 == 0) {
        return random_bits(seed) >> (64 - 8 * pb_type_size(type));
    }
    return pb_bits_from_real(type, ldexp(random_real(seed), random_between(seed, -3, 10)));
}

static double error_in_last_places(pb_type type, double got, long double wanted) {
    double rounded = type == PB_F32 ? (float)wanted : (double)wanted;
    if (isnan(got) || isnan(rounded)) {
        return isnan(got) && isnan(rounded) ? 0 : INFINITY;
    }
    if (got == rounded && (isinf(got) || wanted == 0)) {
        return !signbit(got) == !signbit(rounded) ? 0 : INFINITY;
    }
    int lowest = type == PB_F32 ? FLT_MIN_EXP : DBL_MIN_EXP;
    int digits = type == PB_F32 ? FLT_MANT_DIG : DBL_MANT_DIG;
    int exponent = wanted == 0 || ilogbl(wanted) < lowest ? lowest : ilogbl(wanted) + 1;
    return (double)(fabsl(got - wanted) / ldexpl(1, exponent - digits));
}

static void check_function(const function *tested, pb_type type, const tensors *run,
                           const void *results, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        double x = pb_bits_to_real(type, pb_bits_load(type, run->inputs.items[0].data, i));
        double y = pb_bits_to_real(type, pb_bits_load(type, run->inputs.items[1].data, i));
        double got = pb_bits_to_real(type, pb_bits_load(type, results, i));
        long double wanted = tested->unary ? tested->unary(x) : tested->binary(x, y);
        double error = error_in_last_places(type, got, wanted);
        if (!(error <= tested->most_error)) {
            fail_msg("%s_%s(%a, %a) is %a, off by %g", pb_scalar_infos[tested->op].name,
                     pb_type_name(type), x, y, got, error);
        }
    }
    size_t size = pb_type_size(type);
    assert_memory_equal(results, (const char *)results + (count - REPEATED) * size,
                        REPEATED * size);
}

static void check_functions(pb_arena *arena, const variant *kind, pb_type type) {
    int64_t count = sample_size(1 << 13, 1 << 20) + REPEATED;
    size_t size = (size_t)count * pb_type_size(type);
    pb_index_pool indices = {.arena = arena};
    pb_graph *graph = pb_graph_new(arena, &indices);
    pb_tuple shape = pb_tuple_of_constants(&indices, &count, 1);
    pb_value operands[] = {pb_node_input(graph, "x", type, &shape),
                           pb_node_input(graph, "y", type, &shape)};
    tensors run = {0};
    uint64_t seed = 1;
    for (int32_t operand = 0; operand < 2; operand++) {
        void *data = pb_allocate(arena, size, 1);
        for (int64_t i = 0; i < count; i++) {
            pb_bits_store(type, data, i,
                          i < count - REPEATED ? argument(type, i, operand, &seed)
                                               : pb_bits_load(type, data, i - (count - REPEATED)));
        }
        PB_PUSH(arena, run.inputs, {data, size});
    }
    for (const function *tested = functions; tested < functions + PB_COUNT(functions); tested++) {
        pb_value second = tested->binary ? operands[1] : PB_NONE;
        pb_add_output(graph, pb_scalar_infos[tested->op].name,
                      pb_node_map(graph, tested->op, operands[0], second, PB_NONE));
        PB_PUSH(arena, run.outputs, {pb_allocate(arena, size, 1), size});
    }
    run_variant(arena, compile_variant(arena, kind, graph), &run, 2);
    for (int32_t i = 0; i < PB_COUNT(functions); i++) {
        check_function(&functions[i], type, &run, run.outputs.items[i].data, count);
    }
}

static void assert_same_value(pb_type type, pb_bits got, pb_bits wanted) {
    if (!isnan(pb_bits_to_real(type, got)) || !isnan(pb_bits_to_real(type, wanted))) {
        assert_int_equal(got, wanted);
    }
}

/* Widens every 16-bit pattern, and narrows floats at and around every tie between two of them. */
static void check_conversions(pb_arena *arena, const variant *kind, pb_type narrow) {
    const int64_t count = 3 << 16;
    uint16_t *halves = PB_NEW(arena, uint16_t, count);
    float *floats = PB_NEW(arena, float, count);
    for (int64_t i = 0; i < count; i++) {
        halves[i] = (uint16_t)(i / 3);
        double value = pb_bits_to_real(narrow, halves[i]);
        double before = pb_bits_to_real(narrow, halves[i] - (halves[i] % 0x8000 != 0));
        float tie = (float)(value + (value - before) / 2);
        floats[i] = i % 3 == 0 ? tie : nextafterf(tie, i % 3 == 1 ? INFINITY : -INFINITY);
    }
    pb_index_pool indices = {.arena = arena};
    pb_graph *graph = pb_graph_new(arena, &indices);
    pb_tuple shape = pb_tuple_of_constants(&indices, &count, 1);
    pb_add_output(graph, "wide",
                  pb_node_cast(graph, pb_node_input(graph, "x", narrow, &shape), PB_F32));
    pb_add_output(graph, "narrow",
                  pb_node_cast(graph, pb_node_input(graph, "y", PB_F32, &shape), narrow));

    tensors run = {0};
    PB_PUSH(arena, run.inputs, {halves, count * sizeof *halves});
    PB_PUSH(arena, run.inputs, {floats, count * sizeof *floats});
    PB_PUSH(arena, run.outputs, {PB_NEW(arena, float, count), count * sizeof *floats});
    PB_PUSH(arena, run.outputs, {PB_NEW(arena, uint16_t, count), count * sizeof *halves});
    run_variant(arena, compile_variant(arena, kind, graph), &run, 2);
    for (int64_t i = 0; i < count; i++) {
        assert_same_value(PB_F32, pb_bits_load(PB_F32, run.outputs.items[0].data, i),
                          pb_bits_cast(PB_F32, narrow, halves[i]));
        assert_same_value(narrow, pb_bits_load(narrow, run.outputs.items[1].data, i),
                          pb_bits_from_real(narrow, floats[i]));
    }
}

static void check_variant(pb_arena *arena, const variant *kind) {
    if (kind->only_adds_dots) {
        print_message("skipping %s: its functions are another variant's\n", kind->name);
        skip();
    }
    check_functions(arena, kind, PB_F32);
    check_functions(arena, kind, PB_F64);
    check_conversions(arena, kind, PB_F16);
    check_conversions(arena, kind, PB_BF16);
}

int main(void) {
    return test_each_variant(check_variant);
}
