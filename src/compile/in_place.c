/* Reads the option "in_place", whose values are INPUT=OUTPUT. */
#include <string.h>

#include "compile/compilation.h"

static pb_value find_input(const pb_graph *graph, const pb_graph_entry_point *entry,
                           const char *name) {
    PB_EACH (input, entry->inputs) {
        if (strcmp(pb_node_at(graph, *input)->name, name) == 0) {
            return *input;
        }
    }
    return PB_NONE;
}

/* False if the entry point lacks either of the two. */
static bool pair_up(pb_graph *graph, const pb_graph_entry_point *entry, const char *input_name,
                    const char *output_name) {
    pb_value input = find_input(graph, entry, input_name);
    pb_named_value *output = NULL;
    bool is_taken = false;
    PB_EACH (each, entry->outputs) {
        bool is_named = strcmp(each->name, output_name) == 0;
        output = is_named ? each : output;
        is_taken |= each->updated != PB_NONE && (each->updated == input) != is_named;
    }
    if (!input || !output) {
        return false;
    }
    const pb_node *old = pb_node_at(graph, input);
    const pb_node *next = pb_node_at(graph, output->value);
    if (old->type != next->type || !pb_tuple_equal(&old->shape, &next->shape)) {
        pb_fail(graph->arena, PB_INVALID,
                "option 'in_place': the input '%s' is %s, but the output '%s' is %s", input_name,
                pb_value_format(graph, input), output_name, pb_value_format(graph, output->value));
    }
    if (is_taken) {
        pb_fail(graph->arena, PB_INVALID, "option 'in_place': '%s' or '%s' is named twice",
                input_name, output_name);
    }
    output->updated = input;
    return true;
}

void pb_mark_updates(pb_graph *graph, const pb_options *options) {
    const char *pair;
    for (int32_t i = 0; (pair = pb_options_get_nth(options, "in_place", i)); i++) {
        const char *sign = strrchr(pair, '=');
        bool is_found = false;
        for (int32_t k = 0; sign && k < graph->entries.count; k++) {
            const char *input = pb_format(graph->arena, "%.*s", (int)(sign - pair), pair);
            is_found |= pair_up(graph, &graph->entries.items[k], input, sign + 1);
        }
        if (!is_found) {
            pb_fail(graph->arena, PB_INVALID,
                    "option 'in_place': '%s' must be INPUT=OUTPUT, of one entry point", pair);
        }
    }
}
