/* The rules that no op's case reaches, against finite differences. tests/ops has each op's own. */
#include "graph/text/text_form.h"
#include "ops/slopes.h"
#include "ops/tensor.h"
#include "support/random.h"

#define LOOP "counter t = 0:2:4\n trips = literal i64[] {5}\n yes = literal bool[] {true}\n"
#define REPEATED_PLACES                                                                            \
    "x = input f64[4, 2]\n u = input f64[5, 2]\n i = literal i64[5] {1, 3, 1, -1, 1}\n"

/* clang-format off */
static const char *const graphs[] = {
    REPEATED_PLACES "y = scatter copy x, u, i\n output y\n",
    REPEATED_PLACES "y = scatter mul x, u, i\n output y\n",
    REPEATED_PLACES "y = scatter max x, u, i\n output y\n",
    "x = input f64[3, 7]\n y = sort x along 1 descending keys window [2, 3]\n output y\n",
    "x = input f64[3, 7]\n y = scan max x along 1\n z = scan min x along 0\n output y\n output z\n",

    "c = literal i8[4] {3, -7, 100, 0}\n z = input f64[4]\n s = input f64[4]\n"
    "y = dequantize c, z, s from i4\n output y\n",

    "zeros = input f64[3, 4]\n y = reduce mul zeros along 1\n z = scan mul zeros along 1\n"
    "output y\n output z\n",

    "x = input f64[5]\n w = input f64[5]\n s = reduce add x along 0\n o = literal f64[] {0}\n"
    "c = lt s, o\n d = le o, s\n"
    "y = if c {\n e = exp x\n yield e\n } else {\n p = mul x, w\n yield p\n }\n"
    "z = if d {\n yield w\n } else {\n q = mul y, y\n yield q\n }\n output y\n output z\n",

    LOOP "x = input f64[3, 3]\n w = input f64[3, 3]\n"
    "_, y, z = loop trips counting t with go = yes, h = x, k = w {\n"
    " p = contract h, w\n q = tanh p\n r = mul h, k\n yield go, r, q\n }\n output y\n",

    /* It stops by itself, and reads a row in each trip. */
    LOOP "x = input f64[5, 3]\n s = input f64[3]\n two = literal i64[] {2}\n"
    "_, y = loop trips counting t with go = yes, h = s {\n"
    " row = view x[t, i0] as [3]\n p = mul h, row\n q = sin p\n"
    " now = index t as []\n more = lt now, two\n yield more, q\n }\n output y\n",

    /* Shapes that follow the counter, and a branch within. */
    LOOP "x = input f64[5, 2]\n s = input f64[2]\n two = literal i64[] {2}\n"
    "_, y = loop trips counting t with go = yes, h = s {\n"
    " head = view x[i0, i1] as [t + 1, 2]\n tiled = view h[i1] as [2, 2]\n"
    " both = concat head, tiled along 0\n e = sin both\n m = reduce add e along 0\n"
    " now = index t as []\n early = lt now, two\n"
    " n = if early {\n p = mul m, s\n yield p\n } else {\n yield m\n }\n"
    " yield go, n\n }\n output y\n",

    LOOP "counter u = 0:2:4\n x = input f64[5, 2]\n s = input f64[2]\n"
    "_, y = loop trips counting t with go = yes, h = s {\n"
    " now = index t as []\n"
    " _, inner = loop now counting u with on = yes, k = h {\n"
    "  row = view x[u, i0] as [2]\n p = mul k, row\n q = add p, h\n r = tanh q\n yield on, r\n }\n"
    " yield go, inner\n }\n output y\n",
};
/* clang-format on */

static void free_graph(void *graph) {
    pb_graph_free(graph);
}

static pb_graph *new_graph(pb_arena *arena) {
    pb_graph *graph = pb_graph_create();
    pb_defer(arena, free_graph, graph);
    graph->arena->outer = arena;
    return graph;
}

static bool check_at_random(pb_arena *arena, pb_graph *graph, uint64_t *seed) {
    PB_VECTOR(pb_buffer) inputs = {0};
    PB_EACH (input, pb_current_entry(graph)->inputs) {
        int64_t count = pb_index_typical(graph->indices, size_of(graph, *input));
        bool has_zeros = strcmp(pb_node_at(graph, *input)->name, "zeros") == 0;
        double *elements = PB_NEW(arena, double, count);
        for (int64_t i = 0; i < count; i++) {
            bool is_zero = has_zeros && (i == 5 || i == 8 || i == 10);
            elements[i] = is_zero ? 0 : random_real(seed);
        }
        PB_PUSH(arena, inputs, {elements, (size_t)count * sizeof *elements});
    }
    return check_slopes(arena, graph, inputs.items);
}

ARENA_TEST(scatters_scans_and_control_flow) {
    uint64_t seed = 1;
    for (int32_t i = 0; i < 2 * PB_COUNT(graphs); i++) {
        pb_graph *graph = new_graph(arena);
        const char *text = pb_format(arena, "pb graph 1\n%s", graphs[i / 2]);
        pb_graph_parse(graph, pb_format(arena, "graph %d", i / 2), (pb_bytes){text, strlen(text)});
        assert_true(check_at_random(arena, graph, &seed));
    }
}

static pb_index random_subscript(pb_graph *graph, pb_tuple at, uint64_t *seed) {
    pb_index_pool *pool = graph->indices;
    pb_index sum = fixed(graph, random_between(seed, -2, 2));
    for (int32_t axis = 0; axis < at.rank; axis++) {
        int64_t factor = random_one_in(seed, 2) ? 0 : random_between(seed, -2, 4);
        sum = pb_index_add(pool, sum, pb_index_times(pool, at.at[axis], factor));
    }
    pb_index other = fixed(graph, random_between(seed, 2, 4));
    pb_index (*const bends[])(pb_index_pool *, pb_index, pb_index) = {pb_index_div, pb_index_mod,
                                                                      pb_index_min, pb_index_max};
    return random_one_in(seed, 2) ? sum : bends[random_between(seed, 0, 3)](pool, sum, other);
}

static pb_tuple random_shape(pb_graph *graph, int32_t longest, uint64_t *seed) {
    pb_tuple shape = {0};
    for (int32_t rank = random_between(seed, 1, 3); rank > 0; rank--) {
        int32_t size = random_between(seed, 1, longest);
        const char *name = pb_format(graph->arena, "n%d", graph->indices->symbols.count);
        append(graph, &shape,
               random_one_in(seed, 4)
                   ? pb_index_symbol(graph->indices,
                                     (pb_symbol){name, PB_SYMBOL_DIMENSION, 1, size, size + 3})
                   : fixed(graph, size));
    }
    return shape;
}

ARENA_TEST(any_view) {
    int32_t sloped = 0;
    const int32_t count = sample_size(400, 4000);
    for (int32_t i = 0; i < count; i++) {
        uint64_t seed = (uint64_t)i;
        pb_graph *graph = new_graph(arena);
        int32_t longest = i % 10 == 0 ? 24 : 6;
        pb_tuple source = random_shape(graph, longest, &seed);
        pb_tuple shape = random_shape(graph, longest, &seed);
        pb_tuple subscripts = {0};
        while (subscripts.rank < source.rank) {
            append(graph, &subscripts, random_subscript(graph, coordinates(graph, shape), &seed));
        }
        pb_node_input(graph, "sizes", PB_F64, &shape);
        pb_value x = pb_node_input(graph, "x", PB_F64, &source);
        pb_add_output(graph, "y", pb_padded_view(graph, x, shape, subscripts, 0));
        sloped += check_at_random(arena, graph, &seed);
    }
    assert_true(sloped > count / 4);
}

static int32_t count_kind(const pb_graph *graph, pb_node_kind kind) {
    int32_t count = 0;
    PB_EACH (node, graph->nodes) {
        count += (*node)->kind == kind;
    }
    return count;
}

ARENA_TEST(windows_need_no_scatter) {
    uint64_t seed = 1;
    pb_graph *graph = new_graph(arena);
    pb_value x = pb_input(graph, "x", PB_F64, (pb_dim[]){2, 6, 19, 18}, 4);
    pb_value w = pb_input(graph, "w", PB_F64, (pb_dim[]){4, 3, 3, 2}, 4);
    pb_value y = PB_APPLY(graph, "conv", "group=2 strides=2,1 dilations=1,2 pads=1,0,1,2", x, w);
    y = PB_APPLY(graph, "conv_transpose", "group=2 strides=2,3", y, w);
    y = PB_APPLY(graph, "max_pool", "kernel_shape=3,3 strides=2,2 pads=1,1,1,1", y);
    pb_output(graph, "y",
              PB_APPLY(graph, "tile", NULL, y, pb_dims(graph, (pb_dim[]){1, 2, 1, 2}, 4)));
    assert_true(check_at_random(arena, graph, &seed));
    assert_int_equal(count_kind(graph, PB_NODE_SCATTER), 0);
}

ARENA_TEST(gradients_have_gradients) {
    uint64_t seed = 1;
    pb_graph *graph = new_graph(arena);
    pb_value x = pb_input(graph, "x", PB_F64, (pb_dim[]){3, 3}, 2);
    pb_value gradient;
    pb_gradients(
        graph,
        multiply(graph, x, pb_softmax_along(graph, PB_APPLY(graph, "matmul", NULL, x, x), 1)), &x,
        &gradient, 1);
    pb_output(graph, "y", gradient);
    assert_true(check_at_random(arena, graph, &seed));
}

static void double_it(void *user, pb_graph *graph, const pb_value *carried, pb_value *next) {
    (void)user;
    next[0] = carried[0];
    next[1] = add(graph, carried[1], carried[1]);
}

ARENA_TEST(mistakes_are_explained) {
    pb_value gradient;
    pb_graph *graph = new_graph(arena);
    pb_value x = pb_input(graph, "x", PB_F32, NULL, 0);
    pb_value y = unary(graph, PB_EXP, x);
    pb_gradients(graph, y, &y, &gradient, 1);
    assert_int_equal(gradient, PB_NONE);
    assert_fails(pb_error_copy(pb_graph_error(graph)), PB_INVALID, "stop_gradient");

    graph = new_graph(arena);
    pb_value state[] = {pb_scalar(graph, PB_BOOL, 1), x = pb_input(graph, "x", PB_F32, NULL, 0)};
    pb_loop(graph, pb_input(graph, "n", PB_I64, NULL, 0), state, double_it, NULL, state, 2);
    pb_gradients(graph, state[1], &x, &gradient, 1);
    assert_fails(pb_error_copy(pb_graph_error(graph)), PB_UNSUPPORTED, "needs a trip count");

    graph = new_graph(arena);
    x = pb_input(graph, "x", PB_F32, NULL, 0);
    pb_minimize(graph, x, x, NULL, 0, NULL);
    assert_fails(pb_error_copy(pb_graph_error(graph)), PB_INVALID, "depends on no variable");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scatters_scans_and_control_flow),
        cmocka_unit_test(any_view),
        cmocka_unit_test(windows_need_no_scatter),
        cmocka_unit_test(gradients_have_gradients),
        cmocka_unit_test(mistakes_are_explained),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
