/* A setting is the name of an output, a pattern for outputs, or the name of a value inside the
 * model. The choice comes before anything is translated, so the ops that it leaves out need not be
 * ones that pb has. */
#include "import/chosen_outputs.h"

#include <string.h>

#include "base/text.h"
#include "import/settings.h"

static void keep(pb_arena *arena, pb_onnx_graph *chosen, pb_onnx_port output) {
    PB_EACH (kept, chosen->outputs) {
        if (strcmp(kept->name, output.name) == 0) {
            return;
        }
    }
    PB_PUSH(arena, chosen->outputs, output);
}

/* Gives whether there was any. A name may look like a pattern, and then stands for itself. */
static bool keep_matches(pb_arena *arena, pb_onnx_graph *chosen, const pb_onnx_graph *model,
                         const char *pattern) {
    bool has_match = false;
    PB_EACH (output, model->outputs) {
        if (strcmp(output->name, pattern) == 0 || pb_matches_pattern(output->name, pattern)) {
            keep(arena, chosen, *output);
            has_match = true;
        }
    }
    return has_match;
}

/* The outputs come first, for the message that lists some. */
static pb_name_vector value_names(pb_arena *arena, const pb_onnx_graph *model) {
    pb_name_vector names = {0};
    PB_EACH (output, model->outputs) {
        PB_PUSH(arena, names, output->name);
    }
    PB_EACH (node, model->nodes) {
        PB_EACH (output, node->outputs) {
            bool is_listed = false;
            PB_EACH (port, model->outputs) {
                is_listed |= strcmp(port->name, *output) == 0;
            }
            if (**output && !is_listed) {
                PB_PUSH(arena, names, *output);
            }
        }
    }
    return names;
}

void pb_choose_outputs(pb_arena *arena, pb_onnx_graph *graph, const pb_options *options) {
    if (!pb_options_get(options, "output", NULL)) {
        return;
    }
    pb_onnx_graph chosen = {graph->inputs, .initializers = graph->initializers, graph->nodes};
    const char *text;
    for (int32_t i = 0; (text = pb_options_get_nth(options, "output", i)); i++) {
        if (!keep_matches(arena, &chosen, graph, text)) {
            pb_setting_require_name(&(pb_setting){arena, "output", text}, text,
                                    value_names(arena, graph), "output or value");
            keep(arena, &chosen, (pb_onnx_port){pb_duplicate_string(arena, text)});
        }
    }
    /* The outputs that feed states are still needed, though runs do not return them. */
    for (int32_t i = 0; (text = pb_options_get_nth(options, "state", i)); i++) {
        const char *equals = strrchr(text, '=');
        keep_matches(arena, &chosen, graph, equals ? equals + 1 : text);
    }
    pb_onnx_graph_order(arena, &chosen);
    *graph = chosen;
}
