/* The order of the passes. */
#include "compile/compilation.h"

#include "compile/dump.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

/* A float weight of one element is better as a literal, unless it is to be replaced. */
static pb_value fold_scalar(pb_rewrite *rewrite, pb_value original, const pb_node *node) {
    (void)original;
    pb_index_pool *pool = rewrite->to->indices;
    bool is_scalar = node->kind == PB_NODE_WEIGHT && pb_type_is(node->type, PB_FLOAT) &&
                     pb_index_equals(pool, pb_shape_size(pool, &node->shape), 1);
    return is_scalar ? pb_node_literal(rewrite->to, node->type, &node->shape, node->data) : PB_NONE;
}

/* What was a carried integer is then a size, and what it indexes a slice. */
static pb_graph *count_loops(const pb_graph *graph) {
    pb_graph *counted = pb_count_loops(graph);
    bool has_blocks = counted->block_parents.count > 1;
    return has_blocks ? pb_simplify(pb_fold_constants(counted)) : counted;
}

const pb_graph *pb_run_passes(pb_compilation *compilation, const pb_graph *input) {
    static const struct {
        const char *name;
        pb_graph *(*run)(const pb_graph *graph);
    } passes[] = {
        {"expand-factors", pb_expand_factors},
        {"sort-keys", pb_take_sorted_keys},
        {"fold-constants", pb_fold_constants},
        {"split-contractions", pb_split_contractions},
        {"simplify", pb_simplify},
        {"drop-results", pb_drop_results},
        {"gather-codes", pb_gather_codes},
        {"count-loops", count_loops},
        {"compose-scatters", pb_compose_scatters},
        {"reciprocals", pb_use_reciprocals},
        {"hoist", pb_hoist},
        {"trim", pb_trim},
        {"unroll-filters", pb_unroll_filters},
        {"unroll-pairs", pb_unroll_pairs},
        {"unroll-taps", pb_unroll_taps},
        {"simplify-contractions", pb_simplify_contractions},
        {"simplify", pb_simplify},
        {"find-formats", pb_find_formats},
        {"integer-contractions", pb_make_contractions_integer},
        {"merge-contractions", pb_merge_contractions},
    };
    pb_graph *graph =
        pb_rewrite_graph(compilation->arena, compilation->indices, input,
                         pb_weights_go_by_name(compilation) ? NULL : fold_scalar, NULL);
    graph->kept = input->kept ? input->kept : pb_kept_layers(graph, compilation->options);
    pb_mark_updates(graph, compilation->options);
    pb_dump_graph(compilation, "input", graph);
    for (int32_t i = 0; i < PB_COUNT(passes); i++) {
        pb_raise_if(compilation->arena,
                    pb_options_report(compilation->options, "simplifying", i, PB_COUNT(passes)));
        graph = passes[i].run(graph);
        pb_dump_graph(compilation, passes[i].name, graph);
    }
    pb_graph_verify(graph);
    return graph;
}
