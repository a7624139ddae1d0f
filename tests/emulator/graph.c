/* Graphs. Each launch of one queues its nodes in a new random order that keeps to its edges, so a
 * missing edge shows as a wrong result. An executable is a copy of its graph. */
#include <stdlib.h>
#include <string.h>

#include "emulator/cluster.h"
#include "emulator/work.h"

typedef struct edge {
    size_t from, to;
} edge;

typedef struct node {
    work item;
    size_t number;
    const struct node *original; /* that it is a copy of, or itself */
} node;

typedef struct graph {
    node **nodes;
    edge *edges;
    size_t node_count, edge_count;
    int argument_slots;
} graph;

static size_t number_of(const void *handle) {
    return ((const node *)handle)->number;
}

static void add_edge(graph *owner, size_t from, size_t to) {
    size_t size = owner->edge_count * sizeof(edge);
    owner->edges = grow(owner->edges, size, size + sizeof(edge));
    owner->edges[owner->edge_count++] = (edge){from, to};
}

static void *add_node(graph *owner, work item, void *const *after, size_t count) {
    for (size_t i = 0; i < count; i++) {
        add_edge(owner, number_of(after[i]), owner->node_count);
    }
    node *added = NEW(node);
    *added = (node){item, owner->node_count, added};
    size_t size = owner->node_count * sizeof(node *);
    owner->nodes = grow(owner->nodes, size, size + sizeof(node *));
    return owner->nodes[owner->node_count++] = added;
}

void capture_work(void *handle, work item, void **last) {
    *last = add_node(handle, item, last, *last != NULL);
}

static graph *clone_graph(const graph *original) {
    graph *copy = NEW(graph);
    for (size_t i = 0; i < original->node_count; i++) {
        node *added = add_node(copy, clone_work(&original->nodes[i]->item), NULL, 0);
        added->original = original->nodes[i]->original;
    }
    for (size_t i = 0; i < original->edge_count; i++) {
        add_edge(copy, original->edges[i].from, original->edges[i].to);
    }
    return copy;
}

static void free_graph(graph *owner) {
    for (size_t i = 0; i < owner->node_count; i++) {
        free_work(&owner->nodes[i]->item);
        free(owner->nodes[i]);
    }
    free(owner->nodes);
    free(owner->edges);
    free(owner);
}

work clone_work(const work *original) {
    work copy = *original;
    if (copy.kind == WORK_LAUNCH) {
        size_t size = copy.launch.kernel->entry->parameter_bytes;
        copy.launch.parameter = memcpy(grow(NULL, 0, size), original->launch.parameter, size);
    }
    for (int i = 0; i < 2 && copy.bodies[i]; i++) {
        copy.bodies[i] = clone_graph(copy.bodies[i]);
    }
    return copy;
}

void free_work(const work *item) {
    free(item->launch.parameter);
    for (int i = 0; i < 2 && item->bodies[i]; i++) {
        free_graph(item->bodies[i]);
    }
}

int cuGraphCreate(void **handle, unsigned flags) {
    LOCKED;
    (void)flags;
    *handle = NEW(graph);
    emulator_counts.live_objects++;
    return 0;
}

int cuGraphDestroy(void *handle) {
    LOCKED;
    free_graph(handle);
    emulator_counts.live_objects--;
    return 0;
}

int cuGraphExecDestroy(void *executable) {
    {
        LOCKED;
        ASSUME(!device_chip().has_rocm_graphs || !is_running(executable), INVALID_VALUE,
               "a graph is destroyed while it runs");
        emulator_counts.argument_slots -= ((graph *)executable)->argument_slots;
    }
    return cuGraphDestroy(executable);
}

/* ---- Nodes and edges ---- */

static int copy_work(const pb_cuda_copy_node *copy, work *item) {
    *item = (work){WORK_COPY, .to = (void *)copy->to.device, .from = copy->from.device,
                   .size = copy->extents[0]};
    REQUIRE(item->size > 0 && copy->extents[1] == 1 && copy->extents[2] == 1, INVALID_VALUE,
            "a copy node must move one row of bytes");
    REQUIRE(is_device_memory(item->to, item->size) && is_device_memory(item->from, item->size),
            INVALID_VALUE, "a copy node is not within device memory");
    return 0;
}

int cuGraphAddKernelNode_v2(void **added, void *handle, void *const *after, size_t count,
                            const pb_cuda_kernel_node *kernel) {
    IN_CONTEXT;
    work item = launch_work(kernel->function, kernel->geometry, kernel->parameters);
    *added = add_node(handle, item, after, count);
    return 0;
}

int cuGraphAddMemcpyNode(void **added, void *handle, void *const *after, size_t count,
                         const pb_cuda_copy_node *copy, void *context) {
    IN_CONTEXT;
    (void)context;
    work item;
    int status = copy_work(copy, &item);
    *added = status ? NULL : add_node(handle, item, after, count);
    return status;
}

int cuGraphAddEventRecordNode(void **added, void *handle, void *const *after, size_t count,
                              void *recorded) {
    LOCKED;
    *added = add_node(handle, (work){WORK_EVENT, .event = recorded}, after, count);
    return 0;
}

int cuGraphKernelNodeSetAttribute(void *handle, int attribute, const pb_cuda_value *value) {
    LOCKED;
    REQUIRE(attribute == PB_CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, INVALID_VALUE,
            "node attribute %d is not emulated", attribute);
    ((node *)handle)->item.launch.cluster = (int)value->numbers[0];
    return 0;
}

int cuGraphAddDependencies_v2(void *handle, void *const *from, void *const *to,
                              const pb_cuda_edge *edges, size_t count) {
    LOCKED;
    for (size_t i = 0; i < count; i++) {
        work *later = &((node *)to[i])->item;
        if (edges && edges[i].type == PB_CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC) {
            REQUIRE(((node *)from[i])->item.kind == WORK_LAUNCH && later->kind == WORK_LAUNCH,
                    INVALID_VALUE, "a programmatic edge must join two kernels");
            later->launch.is_early = true;
            emulator_counts.early_edges++;
        }
        add_edge(handle, number_of(from[i]), number_of(to[i]));
        emulator_counts.edges++;
    }
    return 0;
}

int cuGraphAddDependencies(void *handle, void *const *from, void *const *to, size_t count) {
    return cuGraphAddDependencies_v2(handle, from, to, NULL, count);
}

/* ---- Conditional nodes. A handle is a place in this table, counted from 1. ---- */

static struct condition {
    const graph *owner; /* until it has its node */
    bool is_set, value;
} * conditions;
static size_t condition_count;

int cuGraphConditionalHandleCreate(uint64_t *handle, void *owner, void *context, unsigned start,
                                   unsigned flags) {
    IN_CONTEXT;
    REQUIRE(context && start == 0 && flags == 0, INVALID_VALUE, "only plain handles are emulated");
    size_t size = condition_count * sizeof *conditions;
    conditions = grow(conditions, size, size + sizeof *conditions);
    conditions[condition_count].owner = owner;
    *handle = ++condition_count;
    return 0;
}

int cuGraphAddNode_v2(void **added, void *handle, void *const *after, const pb_cuda_edge *edges,
                      size_t count, pb_cuda_conditional_node *conditional) {
    IN_CONTEXT;
    REQUIRE(!edges && conditional->node_type == PB_CU_GRAPH_NODE_TYPE_CONDITIONAL, INVALID_VALUE,
            "only conditional nodes with plain edges are emulated");
    bool is_loop = conditional->type == PB_CU_GRAPH_COND_TYPE_WHILE;
    int driver;
    cuDriverGetVersion(&driver);
    REQUIRE(conditional->body_count == (is_loop ? 1 : 2) && (is_loop || driver >= 12080),
            INVALID_VALUE, "such a node cannot have %u bodies", conditional->body_count);
    uint64_t place = conditional->handle - 1;
    REQUIRE(place < condition_count && conditions[place].owner == handle, INVALID_VALUE,
            "a conditional node needs an unused handle of its own graph");
    conditions[place].owner = NULL;
    work item = {WORK_CONDITIONAL, .handle = conditional->handle,
                 .bodies = {NEW(graph), is_loop ? NULL : NEW(graph)}};
    node *made = *added = add_node(handle, item, after, count);
    conditional->bodies = made->item.bodies;
    return 0;
}

void emulate_set_condition(unsigned long long handle, int value) {
    if (handle - 1 >= condition_count) {
        fail_launch("it sets a condition that has no handle");
    }
    conditions[handle - 1] = (struct condition){.is_set = true, value};
    active.has_decided = true;
}

int take_condition(uint64_t handle, bool *value) {
    REQUIRE(conditions[handle - 1].is_set, LAUNCH_FAILED, "no kernel has set a node's condition");
    conditions[handle - 1].is_set = false;
    *value = conditions[handle - 1].value;
    return 0;
}

/* ---- Executables ---- */

static int check_graph(const graph *owner) {
    for (size_t i = 0; i < owner->node_count; i++) {
        const work *item = &owner->nodes[i]->item;
        TRY(item->kind == WORK_LAUNCH ? check_launch(&item->launch) : 0);
        for (int body = 0; body < 2 && item->bodies[body]; body++) {
            TRY(check_graph(item->bodies[body]));
        }
    }
    return 0;
}

/* NULL if neither the graph nor any of its bodies has one. */
static node *find_copy(const graph *owner, const node *original) {
    node *found = NULL;
    for (size_t i = 0; !found && i < owner->node_count; i++) {
        found = owner->nodes[i]->original == original ? owner->nodes[i] : NULL;
        for (int body = 0; !found && body < 2 && owner->nodes[i]->item.bodies[body]; body++) {
            found = find_copy(owner->nodes[i]->item.bodies[body], original);
        }
    }
    return found;
}

int cuGraphInstantiateWithFlags(void **executable, void *handle, unsigned long long flags) {
    IN_CONTEXT;
    (void)flags;
    TRY(check_graph(handle));
    *executable = clone_graph(handle);
    emulator_counts.graphs_built++;
    emulator_counts.live_objects++;
    return 0;
}

int cuGraphExecKernelNodeSetParams_v2(void *executable, void *handle,
                                      const pb_cuda_kernel_node *kernel) {
    IN_CONTEXT;
    launch *patched = &find_copy(executable, handle)->item.launch;
    REQUIRE(kernel->function == patched->kernel, INVALID_VALUE, "a node must keep its kernel");
    patched->geometry = kernel->geometry;
    memcpy(patched->parameter, kernel->parameters[0], patched->kernel->entry->parameter_bytes);
    emulator_counts.nodes_patched++;
    if (device_chip().has_rocm_graphs) {
        ((graph *)executable)->argument_slots++;
        emulator_counts.argument_slots++;
    }
    return check_launch(patched);
}

int cuGraphExecMemcpyNodeSetParams(void *executable, void *handle, const pb_cuda_copy_node *copy,
                                   void *context) {
    IN_CONTEXT;
    (void)context;
    emulator_counts.nodes_patched++;
    return copy_work(copy, &find_copy(executable, handle)->item);
}

work *order_nodes(const void *handle, const void *executable, size_t *count) {
    const graph *owner = handle;
    work *items = grow(NULL, 0, (owner->node_count + 1) * sizeof *items);
    *count = 0;
    size_t *waits = grow(NULL, 0, (2 * owner->node_count + 1) * sizeof *waits);
    size_t *ready = waits + owner->node_count;
    unsigned ready_count = 0;
    for (size_t i = 0; i < owner->edge_count; i++) {
        waits[owner->edges[i].to]++;
    }
    for (size_t i = 0; i < owner->node_count; i++) {
        if (waits[i] == 0) {
            ready[ready_count++] = i;
        }
    }
    while (ready_count > 0) {
        unsigned pick = random_below(ready_count);
        size_t next = ready[pick];
        ready[pick] = ready[--ready_count];
        items[*count] = clone_work(&owner->nodes[next]->item);
        items[(*count)++].executable = executable;
        for (size_t i = 0; i < owner->edge_count; i++) {
            if (owner->edges[i].from == next && --waits[owner->edges[i].to] == 0) {
                ready[ready_count++] = owner->edges[i].to;
            }
        }
    }
    free(waits);
    return items;
}

int cuGraphLaunch(void *executable, void *stream) {
    IN_CONTEXT;
    TRY(check_stream(stream));
    REQUIRE(!is_capturing(stream), CAPTURE_UNSUPPORTED, "a graph's launch cannot be captured");
    size_t count;
    work *items = order_nodes(executable, executable, &count);
    for (size_t i = 0; i < count; i++) {
        queue_work(stream, items[i]);
    }
    free(items);
    emulator_counts.graphs_run++;
    return 0;
}
