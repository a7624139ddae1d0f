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

typedef struct visit {
    progress progress;
    PB_VECTOR(int32_t) producers;
    int32_t next_producer;
} visit;

typedef struct ordering {
    pb_arena *arena;
    pb_onnx_graph *graph;
    pb_map names;
    visit *visits; /* for each node */
    PB_VECTOR(int32_t) stack;
    PB_VECTOR(pb_onnx_node) finished;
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

/* Negative if no node of this graph makes the value. */
static int32_t producer_of(ordering *order, const char *name) {
    int64_t producer = pb_map_get(&order->names, name, strlen(name), UNDEFINED);
    if (producer == UNDEFINED && name[0]) {
        PB_PUSH(order->arena, order->graph->captures, name);
        define(order, name, NO_PRODUCER);
    }
    return (int32_t)producer;
}

static void add_producers(ordering *order, visit *user, pb_name_vector names) {
    PB_EACH (name, names) {
        int32_t producer = producer_of(order, *name);
        if (producer >= 0) {
            PB_PUSH(order->arena, user->producers, producer);
        }
    }
}

static void open_node(ordering *order, int32_t position) {
    const pb_onnx_node *node = &order->graph->nodes.items[position];
    visit *opened = &order->visits[position];
    if (opened->progress == DONE) {
        return;
    }
    if (opened->progress == OPEN) {
        pb_fail(order->arena, PB_INVALID, "%s: the node depends on its own output",
                pb_onnx_node_origin(order->arena, node));
    }
    opened->progress = OPEN;
    add_producers(order, opened, node->inputs);
    PB_EACH (attribute, node->attributes) {
        if (attribute->graph) {
            add_producers(order, opened, attribute->graph->captures);
        }
    }
    PB_PUSH(order->arena, order->stack, position);
}

/* Finishes a node after all that it depends on. */
static void walk_from(ordering *order, int32_t root) {
    open_node(order, root);
    while (order->stack.count > 0) {
        int32_t position = order->stack.items[order->stack.count - 1];
        visit *top = &order->visits[position];
        if (top->next_producer < top->producers.count) {
            open_node(order, top->producers.items[top->next_producer++]);
        } else {
            top->progress = DONE;
            order->stack.count--;
            PB_PUSH(order->arena, order->finished, order->graph->nodes.items[position]);
        }
    }
}

void pb_onnx_graph_order(pb_arena *arena, pb_onnx_graph *graph) {
    ordering order = {.arena = arena, .graph = graph};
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

    visit *needed = PB_NEW(arena, visit, graph->nodes.count);
    order.visits = needed;
    PB_EACH (output, graph->outputs) {
        int32_t producer = producer_of(&order, output->name);
        if (producer >= 0) {
            walk_from(&order, producer);
        }
    }

    order.visits = PB_NEW(arena, visit, graph->nodes.count);
    order.finished.count = 0;
    for (int32_t position = 0; position < graph->nodes.count; position++) {
        if (needed[position].progress == DONE) {
            walk_from(&order, position);
        }
    }
    graph->nodes.items = order.finished.items;
    graph->nodes.count = order.finished.count;
    graph->nodes.capacity = order.finished.capacity;
}
