/* The public calls that make a graph, its leaves and its outputs. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "graph/known_values.h"
#include "ops/call.h"

/* ---- The graph ---- */

typedef struct storage {
    pb_arena arena; /* first, so that a graph's arena is also the block to free */
    pb_index_pool indices;
} storage;

pb_graph *pb_graph_create(void) {
    storage *owned = calloc(1, sizeof *owned);
    if (!owned) {
        return NULL;
    }
    PB_CATCH(&owned->arena, error) {
        pb_error_free(error);
        pb_arena_release(&owned->arena);
        free(owned);
        return NULL;
    }
    owned->indices.arena = &owned->arena;
    return pb_graph_new(&owned->arena, &owned->indices);
}

void pb_graph_free(pb_graph *graph) {
    if (graph) {
        pb_arena *arena = graph->arena;
        pb_error_free(graph->error);
        pb_arena_release(arena);
        free(arena);
    }
}

const pb_error *pb_graph_error(const pb_graph *graph) {
    return graph ? graph->error : pb_out_of_memory();
}

void pb_attempt_begin(pb_attempt *attempt, pb_graph *graph, const char *call_name) {
    attempt->graph = graph && !graph->error ? graph : NULL;
    if (attempt->graph) {
        pb_handler_install(&attempt->handler, graph->arena);
        attempt->origin = graph->origin;
        graph->origin = graph->label ? graph->label : call_name;
    }
}

bool pb_attempt_failed(pb_attempt *attempt) {
    if (attempt->graph) {
        attempt->graph->error = pb_handler_catch(&attempt->handler);
    }
    return !attempt->graph || attempt->graph->error;
}

void pb_attempt_end(pb_attempt *attempt) {
    if (attempt->graph) {
        pb_handler_remove(&attempt->handler);
        attempt->graph->origin = attempt->origin;
    }
}

static const char *copy_name(pb_graph *graph, const char *name) {
    PB_REQUIRE(graph, name && *name, "the name must not be NULL or empty");
    return pb_duplicate_string(graph->arena, name);
}

void pb_graph_label(pb_graph *graph, const char *label) {
    PB_CATCH_IN_GRAPH(graph) {
        return;
    }
    graph->label = label && *label ? pb_duplicate_string(graph->arena, label) : NULL;
}

void pb_require_top_level(const pb_graph *graph) {
    PB_REQUIRE(graph, graph->block == 0, "this cannot be called in the body of an if or a loop");
}

void pb_graph_entry(pb_graph *graph, const char *name) {
    PB_CATCH_IN_GRAPH(graph) {
        return;
    }
    pb_require_top_level(graph);
    pb_add_entry(graph, copy_name(graph, name));
}

/* ---- Dimensions ---- */

static pb_dim dim_of_index(const pb_graph *graph, pb_index index) {
    int64_t constant = 0;
    return pb_index_is_constant(graph->indices, index, &constant) ? constant : PB_SYMBOLIC - index;
}

static pb_index index_of_dim(pb_graph *graph, pb_dim dim) {
    if (dim >= PB_SYMBOLIC || dim == INT64_MIN) { /* the latter is a common bound of a slice */
        return fixed(graph, dim);
    }
    int64_t id = PB_SYMBOLIC - dim;
    PB_REQUIRE(graph,
               id < graph->indices->nodes.count &&
                   !pb_index_at(graph->indices, (pb_index)id)->has_variables,
               "%" PRId64 " is no dimension of this graph", dim);
    return (pb_index)id;
}

pb_index pb_dimension_declare(pb_graph *graph, pb_symbol wanted) {
    pb_index_pool *pool = graph->indices;
    pb_index index = pb_index_find_dimension(pool, wanted.name);
    if (!index) {
        return pb_index_symbol(pool, wanted);
    }
    const pb_symbol *symbol = &pool->symbols.items[pb_index_at(pool, index)->number];
    PB_REQUIRE(graph,
               symbol->minimum == wanted.minimum && symbol->typical == wanted.typical &&
                   symbol->maximum == wanted.maximum,
               "the dimension '%s' exists already, with another range", wanted.name);
    return index;
}

pb_dim pb_graph_dim(pb_graph *graph, const char *name, int64_t minimum, int64_t typical,
                    int64_t maximum) {
    PB_CATCH_IN_GRAPH(graph) {
        return 0;
    }
    pb_symbol symbol = {copy_name(graph, name), PB_SYMBOL_DIMENSION, minimum, typical, maximum};
    PB_REQUIRE(graph, 0 <= minimum && minimum <= typical && typical <= maximum,
               "the dimension '%s' needs 0 <= minimum <= typical <= maximum, but has %" PRId64
               ", %" PRId64 " and %" PRId64,
               name, minimum, typical, maximum);
    return dim_of_index(graph, pb_dimension_declare(graph, symbol));
}

pb_value pb_dims(pb_graph *graph, const pb_dim *dims, size_t count) {
    PB_CATCH_IN_GRAPH(graph) {
        return PB_NONE;
    }
    PB_REQUIRE(graph, dims || count == 0, "`dims` is NULL");
    PB_REQUIRE(graph, count <= INT32_MAX, "%zu sizes are too many", count);
    pb_index *sizes = PB_NEW(graph->arena, pb_index, count);
    for (size_t i = 0; i < count; i++) {
        sizes[i] = index_of_dim(graph, dims[i]);
    }
    return pb_sizes_value(graph, sizes, (int32_t)count);
}

/* ---- Leaves ---- */

static void require_type(const pb_graph *graph, pb_type type) {
    PB_REQUIRE(graph, pb_type_name(type), "%d is no type; use one such as PB_F32", type);
}

static pb_tuple read_shape(pb_graph *graph, const pb_dim *dims, size_t rank) {
    if (rank > PB_MAX_RANK) {
        pb_graph_fail(graph, PB_LIMIT, "rank %zu is beyond the limit of %d", rank, PB_MAX_RANK);
    }
    PB_REQUIRE(graph, dims || rank == 0, "the shape is NULL, but the rank is %zu", rank);
    pb_tuple shape = {0};
    for (size_t axis = 0; axis < rank; axis++) {
        pb_index size = index_of_dim(graph, dims[axis]);
        PB_REQUIRE(graph, pb_index_at(graph->indices, size)->high >= 0,
                   "axis %zu has the size %s; for a size that varies, use pb_graph_dim", axis,
                   index_text(graph, size));
        append(graph, &shape, size);
    }
    return shape;
}

static const void *copy_data(pb_graph *graph, pb_type type, pb_tuple shape, pb_bytes given) {
    pb_index_pool *pool = graph->indices;
    const char *tensor =
        pb_format(graph->arena, "%s%s", pb_type_name(type), pb_tuple_format(pool, &shape));
    int64_t size = 0;
    pb_index bytes = pb_index_times(pool, volume(graph, shape), (int64_t)pb_type_size(type));
    PB_REQUIRE(graph, pb_shape_is_static(pool, &shape) && pb_index_is_constant(pool, bytes, &size),
               "a tensor with data needs a fixed shape, but this is %s", tensor);
    PB_REQUIRE(graph, given.size == (size_t)size, "%s takes %" PRId64 " bytes, but %zu are given",
               tensor, size, given.size);
    PB_REQUIRE(graph, given.data || size == 0, "the data of %s is NULL", tensor);

    unsigned char *copy = pb_allocate_tensor(graph->arena, given.size);
    if (given.size > 0) {
        memcpy(copy, given.data, given.size);
    }
    for (size_t i = 0; type == PB_BOOL && i < given.size; i++) {
        PB_REQUIRE(graph, copy[i] <= 1, "a bool is 0 or 1, but element %zu is %d", i, copy[i]);
    }
    return copy;
}

static pb_value leaf(pb_graph *graph, pb_node_kind kind, const char *given_name, pb_type type,
                     const pb_dim *shape, size_t rank, pb_bytes data) {
    PB_CATCH_IN_GRAPH(graph) {
        return PB_NONE;
    }
    graph->origin = graph->label ? graph->label : pb_node_kind_name(kind);
    bool is_literal = kind == PB_NODE_LITERAL;
    const char *name = is_literal && !given_name ? NULL : copy_name(graph, given_name);
    if (name && !graph->label) {
        graph->origin = pb_format(graph->arena, "%s '%s'", graph->origin, name);
    }
    require_type(graph, type);
    pb_node node = {kind, type, read_shape(graph, shape, rank), .name = is_literal ? NULL : name};
    if (kind != PB_NODE_INPUT && (kind != PB_NODE_VARIABLE || data.data)) {
        node.data = copy_data(graph, type, node.shape, data);
    }
    pb_value value = pb_node_add(graph, &node);
    return is_literal && name ? pb_note_folded(graph, name, value) : value;
}

pb_value pb_input(pb_graph *graph, const char *name, pb_type type, const pb_dim *shape,
                  size_t rank) {
    return leaf(graph, PB_NODE_INPUT, name, type, shape, rank, (pb_bytes){0});
}

pb_value pb_weight(pb_graph *graph, const char *name, pb_type type, const pb_dim *shape,
                   size_t rank, const void *data, size_t size) {
    return leaf(graph, PB_NODE_WEIGHT, name, type, shape, rank, (pb_bytes){data, size});
}

pb_value pb_literal(pb_graph *graph, pb_type type, const pb_dim *shape, size_t rank,
                    const void *data, size_t size) {
    return leaf(graph, PB_NODE_LITERAL, NULL, type, shape, rank, (pb_bytes){data, size});
}

pb_value pb_folded_weight(pb_graph *graph, const char *name, pb_type type, const pb_dim *shape,
                          size_t rank, const void *data, size_t size) {
    return leaf(graph, PB_NODE_LITERAL, name, type, shape, rank, (pb_bytes){data, size});
}

pb_value pb_variable(pb_graph *graph, const char *name, pb_type type, const pb_dim *shape,
                     size_t rank, const void *data, size_t size) {
    return leaf(graph, PB_NODE_VARIABLE, name, type, shape, rank, (pb_bytes){data, size});
}

pb_value pb_scalar(pb_graph *graph, pb_type type, double value) {
    PB_CATCH_IN_GRAPH(graph) {
        return PB_NONE;
    }
    require_type(graph, type);
    return pb_real_literal(graph, type, value);
}

/* ---- Values ---- */

/* NULL unless the value is one of the graph's tensors. */
static const pb_node *tensor_at(const pb_graph *graph, pb_value value) {
    if (!graph || value <= PB_NONE || value >= graph->nodes.count) {
        return NULL;
    }
    const pb_node *node = pb_node_at(graph, value);
    return node->type ? node : NULL;
}

void pb_require_value(pb_graph *graph, pb_value value, const char *what) {
    PB_REQUIRE(graph, value != PB_NONE, "%s is PB_NONE", what);
    const pb_node *node = tensor_at(graph, value);
    if (!node) {
        pb_graph_fail(graph, PB_INVALID, "%s is %d, which is no value of this graph", what, value);
    }
    PB_REQUIRE(graph, pb_block_encloses(graph, node->block, graph->block),
               "%s was made in the body of an if or a loop; pass it out as a result", what);
}

pb_type pb_value_type(const pb_graph *graph, pb_value value) {
    const pb_node *node = tensor_at(graph, value);
    return node ? node->type : 0;
}

size_t pb_value_rank(const pb_graph *graph, pb_value value) {
    const pb_node *node = tensor_at(graph, value);
    return node ? (size_t)node->shape.rank : 0;
}

pb_dim pb_value_dim(const pb_graph *graph, pb_value value, size_t axis) {
    if (axis >= pb_value_rank(graph, value)) {
        return 0;
    }
    return dim_of_index(graph, extent_of(graph, value, (int32_t)axis));
}

int32_t pb_value_known(pb_graph *graph, pb_value value, pb_dim *dims, size_t count) {
    PB_CATCH_IN_GRAPH(graph) {
        return 0;
    }
    pb_require_value(graph, value, "the value");
    PB_REQUIRE(graph, dims || count == 0, "`dims` is NULL");
    bool fits = !pb_type_is(type_of(graph, value), PB_FLOAT) &&
                is_fixed_at(graph, size_of(graph, value), (int64_t)count);
    const pb_index *elements = fits ? pb_known_indices(graph, value) : NULL;
    bool is_known = elements != NULL;
    for (size_t i = 0; elements && i < count; i++) {
        int64_t constant = 0;
        pb_index_is_constant(graph->indices, elements[i], &constant);
        is_known &= constant >= PB_SYMBOLIC; /* a lower one would pass for an id */
        dims[i] = dim_of_index(graph, elements[i]);
    }
    return is_known;
}

void pb_output(pb_graph *graph, const char *name, pb_value value) {
    PB_CATCH_IN_GRAPH(graph) {
        return;
    }
    pb_require_top_level(graph);
    const char *copy = copy_name(graph, name);
    pb_require_value(graph, value, pb_format(graph->arena, "output '%s'", name));
    pb_add_output(graph, copy, value);
}

void pb_assign(pb_graph *graph, pb_value variable, pb_value value) {
    PB_CATCH_IN_GRAPH(graph) {
        return;
    }
    pb_require_top_level(graph);
    pb_require_value(graph, variable, "the variable");
    pb_require_value(graph, value, "the assigned value");
    pb_add_assignment(graph, variable, value);
}
