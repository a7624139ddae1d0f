#include "support/graph_text.h"

#include <math.h>
#include <string.h>

#include "graph/primitives.h"
#include "graph/text/text_form.h"
#include "support/random_graph.h"
#include "support/test.h"

pb_graph *empty_graph(pb_arena *arena) {
    pb_index_pool *pool = PB_NEW(arena, pb_index_pool, 1);
    pool->arena = arena;
    return pb_graph_new(arena, pool);
}

pb_graph *graph_from_text(pb_arena *arena, const char *text) {
    char *lines = pb_duplicate_string(arena, pb_format(arena, "pb graph 1\n%s", text));
    for (char *end = lines; (end = strchr(end, ';'));) {
        *end = '\n';
    }
    pb_graph *graph = empty_graph(arena);
    pb_graph_parse(graph, "test", (pb_bytes){lines, strlen(lines)});
    pb_graph_verify(graph);
    return graph;
}

typedef struct parsing {
    pb_arena arena;
    const char *text;
} parsing;

static void parse(void *data) {
    parsing *call = data;
    graph_from_text(&call->arena, call->text);
}

pb_error *text_failure(const char *text) {
    parsing call = {.text = text};
    pb_error *error = pb_try(&call.arena, parse, &call);
    pb_arena_release(&call.arena);
    return error;
}

const char *text_of(const pb_graph *graph) {
    pb_text text = {.arena = graph->arena};
    pb_graph_print(&text, graph, true, NULL);
    return pb_text_string(&text);
}

pb_value output_of(const pb_graph *graph, int32_t number) {
    return graph->entries.items[0].outputs.items[number].value;
}

pb_interpretation interpret_typically(const pb_graph *graph, int32_t entry) {
    pb_arena *arena = graph->arena;
    const pb_graph_entry_point *point = &graph->entries.items[entry];
    int64_t *symbols = PB_NEW(arena, int64_t, graph->indices->symbols.count);
    for (int32_t number = 0; number < graph->indices->symbols.count; number++) {
        symbols[number] = graph->indices->symbols.items[number].typical;
    }
    const void **inputs = PB_NEW(arena, const void *, point->inputs.count);
    for (int32_t i = 0; i < point->inputs.count; i++) {
        const pb_node *node = pb_node_at(graph, point->inputs.items[i]);
        uint64_t seed = pb_hash(node->name, strlen(node->name));
        inputs[i] = random_input(arena, &seed, node->name, node->type,
                                 pb_array_for(arena, graph->indices, node, NULL).count);
    }
    pb_interpretation run = {arena, graph, point, symbols, inputs};
    pb_interpret(&run);
    return run;
}

static void assert_same_array(const pb_array *a, const pb_array *b, double tolerance) {
    assert_int_equal(a->type, b->type);
    assert_int_equal(a->rank, b->rank);
    assert_memory_equal(a->shape, b->shape, sizeof a->shape);
    for (int64_t i = 0; i < a->count; i++) {
        pb_bits bits[] = {pb_bits_load(a->type, a->data, i), pb_bits_load(b->type, b->data, i)};
        double x = pb_bits_to_real(a->type, bits[0]);
        double y = pb_bits_to_real(b->type, bits[1]);
        bool is_close = pb_type_is(a->type, PB_FLOAT) &&
                        ((isnan(x) && isnan(y)) || fabs(x - y) < tolerance * fmax(1, fabs(x)));
        if (bits[0] != bits[1] && !is_close) {
            fail_msg("element %ld is %g in one graph and %g in the other", (long)i, x, y);
        }
    }
}

void assert_same_results(const pb_graph *a, const pb_graph *b, double tolerance) {
    assert_int_equal(a->entries.count, b->entries.count);
    for (int32_t entry = 0; entry < a->entries.count; entry++) {
        pb_interpretation x = interpret_typically(a, entry);
        pb_interpretation y = interpret_typically(b, entry);
        assert_int_equal(x.entry->outputs.count, y.entry->outputs.count);
        assert_int_equal(x.entry->assignments.count, y.entry->assignments.count);
        for (int32_t i = 0; i < x.entry->outputs.count; i++) {
            assert_same_array(&x.outputs[i], &y.outputs[i], tolerance);
        }
        for (int32_t i = 0; i < x.entry->assignments.count; i++) {
            assert_same_array(&x.assigned[i], &y.assigned[i], tolerance);
        }
    }
}
