/* Graphs. Each launch of one queues its nodes in a new random order that keeps to its edges, so a
 * missing edge shows as a wrong result. An executable is a copy of its graph. */
#include <stdlib.h>
#include <string.h>

#include "emulator/work.h"

typedef struct edge {
    size_t from, to;
} edge;

typedef struct node {
    work item;
    size_t number;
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
    *added = (node){item, owner->node_count};
    size_t size = owner->node_count * sizeof(node *);
    owner->nodes = grow(owner->nodes, size, size + sizeof(node *));
    return owner->nodes[owner->node_count++] = added;
}

void capture_work(void *handle, work item) {
    graph *owner = handle;
    add_node(owner, item, NULL, 0);
    if (owner->node_count > 1) {
        add_edge(owner, owner->node_count - 2, owner->node_count - 1);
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
    graph *owner = handle;
    for (size_t i = 0; i < owner->node_count; i++) {
        free(owner->nodes[i]->item.launch.parameter);
        free(owner->nodes[i]);
    }
    free(owner->nodes);
    free(owner->edges);
    free(owner);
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

/* ---- Executables ---- */

int cuGraphInstantiateWithFlags(void **executable, void *handle, unsigned long long flags) {
    IN_CONTEXT;
    (void)flags;
    const graph *original = handle;
    for (size_t i = 0; i < original->node_count; i++) {
        const work *item = &original->nodes[i]->item;
        int status = item->kind == WORK_LAUNCH ? check_launch(&item->launch) : 0;
        if (status != 0) {
            return status;
        }
    }
    graph *copy = NEW(graph);
    for (size_t i = 0; i < original->node_count; i++) {
        add_node(copy, clone_work(&original->nodes[i]->item), NULL, 0);
    }
    for (size_t i = 0; i < original->edge_count; i++) {
        add_edge(copy, original->edges[i].from, original->edges[i].to);
    }
    *executable = copy;
    emulator_counts.graphs_built++;
    emulator_counts.live_objects++;
    return 0;
}

int cuGraphExecKernelNodeSetParams_v2(void *executable, void *handle,
                                      const pb_cuda_kernel_node *kernel) {
    IN_CONTEXT;
    launch *patched = &((graph *)executable)->nodes[number_of(handle)]->item.launch;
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
    return copy_work(copy, &((graph *)executable)->nodes[number_of(handle)]->item);
}

int cuGraphLaunch(void *executable, void *stream) {
    IN_CONTEXT;
    TRY(check_stream(stream));
    REQUIRE(!is_capturing(stream), CAPTURE_UNSUPPORTED, "a graph's launch cannot be captured");
    const graph *owner = executable;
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
        work item = clone_work(&owner->nodes[next]->item);
        item.executable = executable;
        queue_work(stream, item);
        for (size_t i = 0; i < owner->edge_count; i++) {
            if (owner->edges[i].from == next && --waits[owner->edges[i].to] == 0) {
                ready[ready_count++] = owner->edges[i].to;
            }
        }
    }
    free(waits);
    emulator_counts.graphs_run++;
    return 0;
}
