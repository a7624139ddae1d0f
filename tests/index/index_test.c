#include "index/shape.h"

#include "base/integer.h"
#include "support/random.h"
#include "support/test.h"

static pb_index_pool the_pool;
static pb_index_pool *const pool = &the_pool;

#define NUMBER(value) pb_index_constant(pool, value)
#define ADD(a, b) pb_index_add(pool, a, b)
#define SUB(a, b) pb_index_sub(pool, a, b)
#define MUL(a, b) pb_index_mul(pool, a, b)
#define DIV(a, b) pb_index_div(pool, a, b)
#define MOD(a, b) pb_index_mod(pool, a, b)
#define assert_same(a, b) assert_string_equal(pb_index_format(pool, a), pb_index_format(pool, b))
#define assert_reads(index, text) assert_string_equal(pb_index_format(pool, index), text)

static pb_index dimension(const char *name, int64_t minimum, int64_t maximum) {
    return pb_index_symbol(
        pool, (pb_symbol){name, PB_SYMBOL_DIMENSION, minimum, (minimum + maximum) / 2, maximum});
}

/* Constants, symbols, products, and the sums and quotients that convolutions make. */
static pb_index_vector start_with_extents(pb_arena *arena) {
    *pool = (pb_index_pool){.arena = arena};
    pb_index n = dimension("n", 1, 9);
    pb_index m = dimension("m", 1, 7);
    pb_index extents[] = {NUMBER(2),
                          NUMBER(3),
                          NUMBER(4),
                          NUMBER(6),
                          NUMBER(1),
                          n,
                          m,
                          MUL(n, m),
                          MUL(NUMBER(4), n),
                          ADD(m, NUMBER(2)),
                          pb_index_ceiling_div(pool, n, 2)};
    return (pb_index_vector){pb_duplicate(arena, extents, 1, sizeof extents), PB_COUNT(extents)};
}

ARENA_TEST(digits_come_apart_and_join) {
    pb_index_vector extents = start_with_extents(arena);
    PB_EACH (a, extents) {
        PB_EACH (b, extents) {
            pb_index i = pb_index_variable(pool, 0, *a);
            pb_index j = pb_index_variable(pool, 1, *b);
            pb_index x = pb_index_variable(pool, 2, NUMBER(100000));
            assert_same(DIV(ADD(MUL(i, *b), j), *b), i);
            assert_same(MOD(ADD(MUL(i, *b), j), *b), j);
            assert_same(ADD(MUL(DIV(x, *a), *a), MOD(x, *a)), x);
            assert_same(ADD(ADD(MUL(DIV(x, *a), MUL(*a, *b)), j), MUL(MOD(x, *a), *b)),
                        ADD(MUL(x, *b), j));
            assert_same(ADD(MUL(MOD(DIV(x, *a), *b), *a), MOD(x, *a)), MOD(x, MUL(*a, *b)));
            assert_same(DIV(DIV(x, *a), *b), DIV(x, MUL(*a, *b)));
            assert_same(MOD(MOD(x, MUL(*a, *b)), *b), MOD(x, *b));
            assert_same(DIV(ADD(MUL(x, *b), j), MUL(*a, *b)), DIV(x, *a));
            assert_same(MOD(ADD(MUL(x, *b), j), MUL(*a, *b)), ADD(MUL(MOD(x, *a), *b), j));
            assert_same(DIV(MUL(NUMBER(768), MUL(*a, *b)), MUL(NUMBER(64), MUL(*a, *b))),
                        NUMBER(12));
        }
    }
}

ARENA_TEST(minima_are_decided_where_they_can_be) {
    *pool = (pb_index_pool){.arena = arena};
    pb_index n = dimension("n", 1, 512);
    pb_index i = pb_index_variable(pool, 0, n);
    assert_same(pb_index_min(pool, n, NUMBER(INT64_MAX)), n);
    assert_same(pb_index_max(pool, SUB(NUMBER(-5), n), NUMBER(INT64_MIN)), SUB(NUMBER(-5), n));
    assert_same(pb_index_max(pool, ADD(n, NUMBER(INT64_MIN)), NUMBER(0)), NUMBER(0));
    assert_same(pb_index_min(pool, i, SUB(n, NUMBER(1))), i);
    assert_same(pb_index_max(pool, DIV(n, NUMBER(2)), n), n);
    assert_reads(pb_index_min(pool, NUMBER(7), n), "min(n, 7)");
    pb_index shorter = pb_index_max(pool, SUB(n, NUMBER(2)), NUMBER(0));
    assert_reads(pb_index_max(pool, SUB(shorter, NUMBER(2)), NUMBER(0)), "max(n - 4, 0)");
    assert_true(pb_index_proves_less(pool, DIV(i, NUMBER(8)), pb_index_ceiling_div(pool, n, 8)));
    assert_false(pb_index_proves_less(pool, DIV(i, NUMBER(8)), DIV(n, NUMBER(8))));
}

ARENA_TEST(questions_have_exact_answers) {
    *pool = (pb_index_pool){.arena = arena};
    pb_index n = dimension("n", 1, 9);
    pb_index found = pb_index_symbol(pool, (pb_symbol){"found", PB_SYMBOL_DATA, 0, 5, 9, n});
    pb_index i = pb_index_variable(pool, 0, n);
    pb_index j = pb_index_variable(pool, 1, NUMBER(10));
    pb_index address = ADD(MUL(MUL(n, NUMBER(4)), i), SUB(DIV(j, NUMBER(2)), NUMBER(3)));
    assert_reads(address, "4*n*i0 + i1/2 - 3");
    assert_reads(pb_index_stride(pool, address, i), "4*n");
    assert_int_equal(pb_index_stride(pool, address, j), PB_NO_INDEX);
    assert_true(pb_index_uses(pool, address, j));
    assert_false(pb_index_uses(pool, address, found));
    assert_reads(pb_index_upper_bound(pool, ADD(MUL(found, NUMBER(3)), j)), "3*n + 9");
    assert_int_equal(pb_index_typical(pool, MUL(n, found)), 25);
    assert_int_equal(pb_index_at(pool, MOD(MUL(j, NUMBER(4)), NUMBER(24)))->divisor, 4);

    pb_index_pool clone = pb_index_pool_clone(arena, pool);
    assert_int_equal(pb_index_variable(&clone, 0, n), i);
    int32_t count = pool->nodes.count;
    pb_index_constant(&clone, 12345);
    assert_int_equal(pool->nodes.count, count);
}

static void overflow(pb_arena *arena) {
    *pool = (pb_index_pool){.arena = arena};
    MUL(NUMBER(INT64_MAX), NUMBER(2));
}

static void overflow_is_a_failure(void **state) {
    (void)state;
    assert_fails(run_in_arena(overflow), PB_LIMIT, "64 bits");
}

/* ---- Random expressions, each built beside its values at some random points ---- */

enum {
    POINTS = 24,
    VARIABLES = 4
};

typedef struct sample {
    pb_index index;
    int64_t values[POINTS];
} sample;

typedef struct experiment {
    uint64_t seed;
    pb_index_vector extents;
    pb_index variables[VARIABLES];
    int64_t symbols[POINTS][2];
    int64_t coordinates[POINTS][VARIABLES];
} experiment;

static int64_t value_at(const experiment *run, pb_index index, int32_t point) {
    return pb_index_evaluate(pool, index, run->symbols[point], run->coordinates[point]);
}

static pb_index random_extent(experiment *run) {
    return run->extents.items[random_between(&run->seed, 0, run->extents.count - 1)];
}

static void start_experiment(experiment *run, pb_arena *arena, int32_t seed) {
    *run = (experiment){(uint64_t)seed, start_with_extents(arena)};
    for (int32_t point = 0; point < POINTS; point++) {
        run->symbols[point][0] = random_between(&run->seed, 1, 9);
        run->symbols[point][1] = random_between(&run->seed, 1, 7);
    }
    for (int32_t k = 0; k < VARIABLES; k++) {
        pb_index extent = MUL(random_extent(run), k % 2 ? random_extent(run) : NUMBER(1));
        run->variables[k] = pb_index_variable(pool, k, extent);
        for (int32_t point = 0; point < POINTS; point++) {
            int32_t last = (int32_t)value_at(run, extent, point) - 1;
            run->coordinates[point][k] =
                random_one_in(&run->seed, 3) ? last : random_between(&run->seed, 0, last);
        }
    }
}

static sample leaf(const experiment *run, pb_index index) {
    sample result = {index};
    for (int32_t point = 0; point < POINTS; point++) {
        result.values[point] = value_at(run, index, point);
    }
    return result;
}

static void check_sample(const experiment *run, const sample *made) {
    const pb_index_node *node = pb_index_at(pool, made->index);
    bool nonnegative = pb_index_proves_nonnegative(pool, made->index);
    pb_index bound = pb_index_upper_bound(pool, made->index);
    for (int32_t point = 0; point < POINTS; point++) {
        int64_t value = made->values[point];
        if (value_at(run, made->index, point) != value || value < node->low || value > node->high ||
            (value != 0 && value % node->divisor != 0) || (nonnegative && value < 0) ||
            value > value_at(run, bound, point)) {
            fail_msg("%s is wrong about %ld", pb_index_format(pool, made->index), (long)value);
        }
    }
}

static int64_t add(int64_t a, int64_t b) {
    return a + b;
}

static int64_t subtract(int64_t a, int64_t b) {
    return a - b;
}

static int64_t multiply(int64_t a, int64_t b) {
    return a * b;
}

static sample random_expression(experiment *run, int32_t depth) {
    static const struct {
        pb_index (*build)(pb_index_pool *, pb_index, pb_index);
        int64_t (*compute)(int64_t, int64_t);
        bool takes_extent;
    } operations[] = {{pb_index_add, add},
                      {pb_index_add, add},
                      {pb_index_sub, subtract},
                      {pb_index_mul, multiply, true},
                      {pb_index_mul, multiply, true},
                      {pb_index_div, pb_floor_divide, true},
                      {pb_index_mod, pb_floor_modulo, true},
                      {pb_index_min, pb_smaller},
                      {pb_index_max, pb_larger}};
    if (depth == 0) {
        int32_t choice = random_between(&run->seed, 0, VARIABLES + 1);
        return leaf(run, choice < VARIABLES    ? run->variables[choice]
                         : choice == VARIABLES ? random_extent(run)
                                               : NUMBER(random_between(&run->seed, -9, 9)));
    }
    int32_t choice = random_between(&run->seed, 0, PB_COUNT(operations) - 1);
    sample a = random_expression(run, depth - 1);
    sample b = operations[choice].takes_extent
                   ? leaf(run, random_extent(run))
                   : random_expression(run, random_between(&run->seed, 0, depth - 1));
    a.index = operations[choice].build(pool, a.index, b.index);
    for (int32_t point = 0; point < POINTS; point++) {
        a.values[point] = operations[choice].compute(a.values[point], b.values[point]);
    }
    check_sample(run, &a);
    return a;
}

ARENA_TEST(random_expressions_keep_their_values) {
    for (int32_t seed = 0; seed < sample_size(300, 10000); seed++) {
        pb_arena scratch = {.outer = arena};
        experiment run;
        start_experiment(&run, &scratch, seed);
        for (int32_t i = 0; i < 20; i++) {
            random_expression(&run, 1 + i % 7);
        }
        pb_arena_release(&scratch);
    }
}

/* ---- Random shapes ---- */

ARENA_TEST(flattening_undoes_unflattening) {
    for (int32_t seed = 0; seed < sample_size(500, 20000); seed++) {
        pb_arena scratch = {.outer = arena};
        experiment run;
        start_experiment(&run, &scratch, seed);
        pb_tuple shape = {0};
        for (int32_t rank = random_between(&run.seed, 1, 5); shape.rank < rank;) {
            pb_tuple_append(pool, &shape, random_extent(&run));
        }
        pb_tuple own = pb_shape_coordinates(pool, &shape);
        pb_tuple back = pb_unflatten(pool, pb_flatten(pool, &own, &shape), &shape);
        assert_string_equal(pb_tuple_format(pool, &back), pb_tuple_format(pool, &own));

        pb_index position = pb_index_variable(pool, 0, pb_shape_size(pool, &shape));
        pb_tuple point = pb_unflatten(pool, position, &shape);
        assert_same(pb_flatten(pool, &point, &shape), position);

        int32_t first = random_between(&run.seed, 0, shape.rank - 1);
        int32_t count = random_between(&run.seed, 1, shape.rank - first);
        pb_tuple run_of_axes = pb_tuple_slice(&shape, first, count);
        pb_tuple inner = pb_tuple_slice(&shape, first + count, shape.rank - first - count);
        point = pb_tuple_slice(&point, first, count);
        assert_same(
            pb_flatten(pool, &point, &run_of_axes),
            MOD(DIV(position, pb_shape_size(pool, &inner)), pb_shape_size(pool, &run_of_axes)));
        pb_arena_release(&scratch);
    }
}

/* The factors, in order, multiplied together in random runs. */
static pb_tuple regroup(experiment *run, const pb_tuple *factors) {
    pb_tuple shape = {0};
    for (int32_t i = 0; i < factors->rank; i++) {
        if (i > 0 && random_one_in(&run->seed, 2)) {
            shape.at[shape.rank - 1] = MUL(shape.at[shape.rank - 1], factors->at[i]);
        } else {
            pb_tuple_append(pool, &shape, factors->at[i]);
        }
    }
    return shape;
}

/* Updates `subscripts` and `shape` for a view of that view. */
static void reshape(pb_tuple *subscripts, pb_tuple *shape, pb_tuple next) {
    pb_tuple own = pb_shape_coordinates(pool, shape);
    pb_tuple point = pb_shape_coordinates(pool, &next);
    point = pb_unflatten(pool, pb_flatten(pool, &point, &next), shape);
    *subscripts = pb_tuple_substitute(pool, subscripts, &own, &point);
    *shape = next;
}

static void transpose_and_flip(experiment *run, pb_tuple *subscripts, pb_tuple *shape) {
    int32_t order[PB_MAX_RANK];
    random_order(&run->seed, order, shape->rank);
    pb_tuple own = pb_shape_coordinates(pool, shape);
    pb_tuple point = own;
    pb_tuple next = *shape;
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        next.at[axis] = shape->at[order[axis]];
        pb_index i = pb_index_variable(pool, axis, next.at[axis]);
        point.at[order[axis]] =
            random_one_in(&run->seed, 8) ? SUB(SUB(next.at[axis], NUMBER(1)), i) : i;
    }
    *subscripts = pb_tuple_substitute(pool, subscripts, &own, &point);
    *shape = next;
}

static void check_inverse(experiment *run, const pb_tuple *subscripts, const pb_tuple *shape,
                          const pb_tuple *inverse) {
    for (int32_t point = 0; point < POINTS; point++) {
        const int64_t *symbols = run->symbols[point];
        int64_t here[PB_MAX_RANK];
        int64_t there[PB_MAX_RANK];
        for (int32_t axis = 0; axis < shape->rank; axis++) {
            here[axis] =
                random_between(&run->seed, 1, (int32_t)value_at(run, shape->at[axis], point)) - 1;
        }
        for (int32_t axis = 0; axis < subscripts->rank; axis++) {
            there[axis] = pb_index_evaluate(pool, subscripts->at[axis], symbols, here);
        }
        for (int32_t axis = 0; axis < shape->rank; axis++) {
            assert_int_equal(pb_index_evaluate(pool, inverse->at[axis], symbols, there),
                             here[axis]);
        }
    }
}

/* A chain whose reshapes only split and merge the same factors must be inverted. Any other chain
 * may defeat the solver, but never gets a wrong answer. */
ARENA_TEST(chains_of_views_are_inverted) {
    for (int32_t seed = 0; seed < sample_size(500, 20000); seed++) {
        pb_arena scratch = {.outer = arena};
        experiment run;
        start_experiment(&run, &scratch, seed);
        bool is_aligned = seed % 4 != 0;
        pb_tuple factors = {0};
        for (int32_t rank = random_between(&run.seed, 1, 4); factors.rank < rank;) {
            pb_tuple_append(pool, &factors, random_extent(&run));
        }
        pb_tuple source = regroup(&run, &factors);
        pb_tuple shape = source;
        pb_tuple subscripts = pb_shape_coordinates(pool, &source);
        for (int32_t step = 0; step < 2; step++) {
            reshape(&subscripts, &shape, is_aligned ? factors : regroup(&run, &factors));
            transpose_and_flip(&run, &subscripts, &shape);
            factors = is_aligned ? shape : factors;
            reshape(&subscripts, &shape, regroup(&run, &factors));
        }
        pb_tuple inverse;
        if (pb_invert(pool, &subscripts, &shape, &source, &inverse)) {
            check_inverse(&run, &subscripts, &shape, &inverse);
        } else if (is_aligned) {
            fail_msg("seed %d: %s of %s from %s", seed, pb_tuple_format(pool, &subscripts),
                     pb_tuple_format(pool, &shape), pb_tuple_format(pool, &source));
        }
        pb_arena_release(&scratch);
    }
}

ARENA_TEST(other_views_are_not_inverted) {
    *pool = (pb_index_pool){.arena = arena};
    pb_tuple shape = pb_tuple_of_constants(pool, (int64_t[]){4, 4}, 2);
    pb_tuple own = pb_shape_coordinates(pool, &shape);
    pb_tuple diagonal = {2, {own.at[0], own.at[0]}};
    pb_tuple shifted = {2, {own.at[0], ADD(own.at[1], NUMBER(1))}};
    pb_tuple repeated = {2, {own.at[0], DIV(own.at[1], NUMBER(2))}};
    pb_tuple inverse;
    assert_false(pb_invert(pool, &diagonal, &shape, &shape, &inverse));
    assert_false(pb_invert(pool, &shifted, &shape, &shape, &inverse));
    assert_false(pb_invert(pool, &repeated, &shape, &shape, &inverse));
}

ARENA_TEST(guards_keep_only_open_conditions) {
    *pool = (pb_index_pool){.arena = arena};
    pb_index n = dimension("n", 1, 99);
    pb_index i = pb_index_variable(pool, 0, n);
    pb_guard guard = pb_guard_require_within(pool, (pb_guard){0}, SUB(i, NUMBER(1)), n);
    assert_int_equal(guard.count, 1);
    assert_int_equal(pb_guard_require(pool, guard, SUB(i, NUMBER(1))).count, 1);
    assert_int_equal(pb_guard_substitute(pool, guard, &i, &n, 1).count, 0);
    assert_false(pb_guard_never_holds(pool, guard));
    assert_true(pb_guard_never_holds(pool, pb_guard_require(pool, guard, SUB(i, n))));
}

ARENA_TEST(the_usual_range_is_assumed_only_while_asked) {
    *pool = (pb_index_pool){.arena = arena};
    pb_index n = pb_index_symbol(pool, (pb_symbol){"n", PB_SYMBOL_DIMENSION, 0, 8, PB_UNBOUNDED,
                                                   .usual_minimum = 4, .usual_maximum = 100});
    pb_index found =
        pb_index_symbol(pool, (pb_symbol){"found", PB_SYMBOL_DATA, 0, 8, PB_UNBOUNDED, n});
    pb_index area = pb_index_mul(pool, n, found);
    pb_index limit = pb_index_constant(pool, 20000);
    assert_true(pb_index_at(pool, area)->high == INT64_MAX);

    pb_index_assume_usual(pool, true);
    pb_index row = pb_index_variable(pool, 0, pb_index_times(pool, n, 3));
    assert_int_equal(pb_index_at(pool, n)->low, 1);
    assert_int_equal(pb_index_at(pool, row)->high, 299);
    assert_int_equal(pb_index_mod(pool, area, limit), area);

    pb_index_assume_usual(pool, false);
    assert_true(pb_index_at(pool, row)->high == 3 * PB_UNBOUNDED - 1);
    assert_int_not_equal(pb_index_mod(pool, area, limit), area);
    pb_index margin = pb_index_usual_margin(pool, (pb_index_vector){&found, 1});
    for (int64_t size = 0; size <= 101; size++) {
        bool is_usual = pb_index_evaluate(pool, margin, (int64_t[]){size, 0}, NULL) >= 0;
        assert_int_equal(is_usual, size >= 1 && size <= 100);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(digits_come_apart_and_join),
        cmocka_unit_test(minima_are_decided_where_they_can_be),
        cmocka_unit_test(questions_have_exact_answers),
        cmocka_unit_test(overflow_is_a_failure),
        cmocka_unit_test(random_expressions_keep_their_values),
        cmocka_unit_test(flattening_undoes_unflattening),
        cmocka_unit_test(chains_of_views_are_inverted),
        cmocka_unit_test(other_views_are_not_inverted),
        cmocka_unit_test(guards_keep_only_open_conditions),
        cmocka_unit_test(the_usual_range_is_assumed_only_while_asked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
