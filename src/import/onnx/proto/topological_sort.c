/* Puts a graph's nodes in an order that can be translated from first to last.
 *
 * ONNX demands such an order, but tools that edit models often append their nodes at the end, and
 * other runtimes accept that. A depth-first walk from the outputs finds the nodes that are needed;
 * a second one, from each of those in the file's order, lists them. A file that is in order stays
 * as it is. A node also depends on what the graphs in its attributes capture. */
#include <string.h>

#include "import/onnx/proto/model.h"

/* What a name stands for, where that is not the position of a node. */
enum {
    UNDEFINED = -1,
    NO_PRODUCER = -2
};

typedef enum progress {
    UNSEEN,
    OPEN,
    DONE
} progress;

typedef struct ordering {
    pb_arena *arena;
    pb_onnx_graph *graph;
    pb_map names;
    progress *progress; /* of each node */
    PB_VECTOR(int32_t) stack;
    pb_onnx_node_vector finished;
} ordering;

static void define(ordering *order, const char *name, int64_t producer) {
    if (!name[0]) {
        return;
    }
    if (producer >= 0 && pb_map_get(&order->names, name, strlen(name), UNDEFINED) != UNDEFINED) {
        pb_fail(order->arena, PB_INVALID, "the value '%s' is defined twice", name);
    }
    pb_map_set(order->arena, &order->names, name, strlen(name), producer);
}

/* Stacks the node that makes a value. A value that this graph does not define is a capture. */
static void need(ordering *order, const char *name) {
    int64_t producer = pb_map_get(&order->names, name, strlen(name), UNDEFINED);
    if (producer == UNDEFINED && name[0]) {
        PB_PUSH(order->arena, order->graph->captures, name);
        define(order, name, NO_PRODUCER);
    } else if (producer >= 0 && order->progress[producer] == OPEN) {
        pb_fail(order->arena, PB_INVALID, "%s: the node depends on its own output",
                pb_onnx_node_origin(order->arena, &order->graph->nodes.items[producer]));
    } else if (producer >= 0) {
        PB_PUSH(order->arena, order->stack, (int32_t)producer);
    }
}

static void need_all(ordering *order, pb_name_vector names) {
    for (int32_t i = names.count - 1; i >= 0; i--) { /* so that the first is on top */
        need(order, names.items[i]);
    }
}

/* Finishes each stacked node, after all that it depends on. */
static void walk(ordering *order) {
    while (order->stack.count > 0) {
        int32_t top = order->stack.items[order->stack.count - 1];
        const pb_onnx_node *node = &order->graph->nodes.items[top];
        if (order->progress[top] == UNSEEN) {
            order->progress[top] = OPEN;
            PB_EACH (attribute, node->attributes) {
                need_all(order,
                         attribute->graph ? attribute->graph->captures : (pb_name_vector){0});
            }
            need_all(order, node->inputs);
            continue;
        }
        if (order->progress[top] == OPEN) {
            order->progress[top] = DONE;
            PB_PUSH(order->arena, order->finished, *node);
        }
        order->stack.count--;
    }
}

void pb_onnx_graph_order(pb_arena *arena, pb_onnx_graph *graph) {
    ordering order = {arena, graph, .progress = PB_NEW(arena, progress, graph->nodes.count)};
    PB_EACH (input, graph->inputs) {
        define(&order, input->name, NO_PRODUCER);
    }
    PB_EACH (initializer, graph->initializers) {
        define(&order, initializer->name, NO_PRODUCER);
    }
    for (int32_t position = 0; position < graph->nodes.count; position++) {
        PB_EACH (output, graph->nodes.items[position].outputs) {
            define(&order, *output, position);
        }
    }

    PB_EACH (output, graph->outputs) {
        need(&order, output->name);
    }
    walk(&order);

    for (int32_t position = graph->nodes.count - 1; position >= 0; position--) {
        if (order.progress[position] == DONE) {
            order.progress[position] = UNSEEN;
            PB_PUSH(arena, order.stack, position);
        }
    }
    order.finished.count = 0;
    walk(&order);
    graph->nodes = order.finished;
}
