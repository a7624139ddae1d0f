/* Looks through a whole model, subgraphs and called functions too, for ops that pb does not have,
 * so that one message can list them all. */
#include <inttypes.h>
#include <string.h>

#include "import/onnx/importer.h"

typedef struct missing_op {
    const char *name;
    const pb_onnx_node *first;
    int32_t uses;
} missing_op;

typedef struct survey {
    const pb_graph *graph;
    const pb_onnx_model *model;
    pb_arena *arena;
    PB_VECTOR(const pb_onnx_graph *) pending;
    bool *is_called; /* for each function */
    PB_VECTOR(missing_op) missing;
    pb_map missing_positions;
} survey;

static void note_missing(survey *found, const pb_onnx_node *node) {
    const char *name =
        pb_format(found->arena, "%s%s%s", node->domain, node->domain[0] ? "." : "", node->op_type);
    int64_t position = pb_map_get(&found->missing_positions, name, strlen(name), -1);
    if (position < 0) {
        position = found->missing.count;
        pb_map_set(found->arena, &found->missing_positions, name, strlen(name), position);
        PB_PUSH(found->arena, found->missing, {name, node, 0});
    }
    found->missing.items[position].uses++;
}

static void add_subgraphs(survey *found, pb_onnx_attribute_vector attributes) {
    PB_EACH (attribute, attributes) {
        if (attribute->graph) {
            PB_PUSH(found->arena, found->pending, attribute->graph);
        }
    }
}

static void require_opset(pb_arena *arena, int64_t opset) {
    if (opset < 1 || opset > PB_ONNX_NEWEST_OPSET) {
        pb_fail(arena, PB_UNSUPPORTED,
                "the model has opset %" PRId64 ", and pb knows 7 to %d: export it for one of those",
                opset, PB_ONNX_NEWEST_OPSET);
    }
}

static void survey_node(survey *found, const pb_onnx_node *node) {
    add_subgraphs(found, node->attributes);
    if (pb_onnx_find_rule(found->graph, node, found->model->opset)) {
        return;
    }
    const pb_onnx_function *function = pb_onnx_function_find(found->arena, found->model, node);
    if (!function) {
        note_missing(found, node);
        return;
    }
    bool *is_called = &found->is_called[function - found->model->functions.items];
    if (!*is_called) {
        *is_called = true;
        if (function->opset) {
            require_opset(found->arena, function->opset);
        }
        PB_PUSH(found->arena, found->pending, &function->body);
        add_subgraphs(found, function->defaults);
    }
}

/* What to do about the ops whose names start in a certain way. */
static void append_advice(pb_text *text, const survey *found) {
    static const struct {
        const char *starts[3];
        const char *advice;
    } kinds[] = {
        {{"ai.onnx.ml."}, "pb has only the ops of ONNX-ML that take and give numbers"},
        {{"String", "Regex", "TfIdf"},
         "pb has no strings: turn text into numbers outside the model"},
        {{"com.microsoft.nchwc."},
         "the nchwc ops suit one processor: optimise the model to the extended level at most"},
        {{"com.microsoft."},
         "com.microsoft ops come from ONNX Runtime's tools: use the model as it was before them"},
    };
    for (int32_t k = 0; k < PB_COUNT(kinds); k++) {
        bool applies = false;
        for (int32_t s = 0; s < PB_COUNT(kinds[k].starts) && kinds[k].starts[s]; s++) {
            PB_EACH (op, found->missing) {
                applies |= strncmp(op->name, kinds[k].starts[s], strlen(kinds[k].starts[s])) == 0;
            }
        }
        if (applies) {
            pb_print(text, "; %s", kinds[k].advice);
        }
    }
}

void pb_onnx_require_support(const pb_onnx_importer *importer) {
    const pb_onnx_model *model = importer->model;
    survey found = {.graph = importer->graph,
                    .model = model,
                    .arena = importer->arena,
                    .is_called = PB_NEW(importer->arena, bool, model->functions.count)};
    PB_PUSH(found.arena, found.pending, &model->graph);
    for (int32_t i = 0; i < found.pending.count; i++) {
        const pb_onnx_graph *graph = found.pending.items[i];
        PB_EACH (node, graph->nodes) {
            survey_node(&found, node);
        }
    }
    if (found.missing.count == 0) {
        require_opset(found.arena, model->opset ? model->opset : PB_ONNX_NEWEST_OPSET);
        return;
    }
    pb_text text = {.arena = found.arena};
    PB_EACH (op, found.missing) {
        pb_print(&text, "%s%s (at '%s'", text.size ? ", " : "", op->name,
                 pb_onnx_node_origin(found.arena, op->first));
        if (op->uses > 1) {
            pb_print(&text, " and %d more", op->uses - 1);
        }
        pb_print(&text, ")");
    }
    append_advice(&text, &found);
    pb_fail(found.arena, PB_UNSUPPORTED, "unsupported ops: %s; the option 'ops' can define them",
            pb_text_string(&text));
}
