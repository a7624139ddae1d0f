/* Tuples and guards: the operations of index.h, axis by axis and condition by condition. */
#include "index/shape.h"

#include <string.h>

void pb_tuple_append(pb_index_pool *pool, pb_tuple *tuple, pb_index index) {
    if (tuple->rank == PB_MAX_RANK) {
        pb_fail(pool->arena, PB_LIMIT, "a tensor needs more than the %d axes that pb allows",
                PB_MAX_RANK);
    }
    tuple->at[tuple->rank++] = index;
}

pb_tuple pb_tuple_of_constants(pb_index_pool *pool, const int64_t *values, int32_t rank) {
    pb_tuple tuple = {0};
    for (int32_t axis = 0; axis < rank; axis++) {
        pb_tuple_append(pool, &tuple, pb_index_constant(pool, values[axis]));
    }
    return tuple;
}

pb_tuple pb_tuple_slice(const pb_tuple *tuple, int32_t first, int32_t count) {
    pb_tuple slice = {.rank = count};
    memcpy(slice.at, tuple->at + first, (size_t)count * sizeof *slice.at);
    return slice;
}

pb_tuple pb_tuple_join(pb_index_pool *pool, const pb_tuple *a, const pb_tuple *b) {
    pb_tuple joined = *a;
    for (int32_t axis = 0; axis < b->rank; axis++) {
        pb_tuple_append(pool, &joined, b->at[axis]);
    }
    return joined;
}

bool pb_tuple_equal(const pb_tuple *a, const pb_tuple *b) {
    return a->rank == b->rank && memcmp(a->at, b->at, (size_t)a->rank * sizeof *a->at) == 0;
}

int64_t pb_tuple_complexity(const pb_index_pool *pool, const pb_tuple *tuple) {
    int64_t total = 0;
    for (int32_t axis = 0; axis < tuple->rank; axis++) {
        total += pb_index_at(pool, tuple->at[axis])->complexity;
    }
    return total;
}

pb_tuple pb_tuple_substitute(pb_index_pool *pool, const pb_tuple *tuple, const pb_tuple *from,
                             const pb_tuple *to) {
    pb_tuple result = {.rank = tuple->rank};
    for (int32_t axis = 0; axis < tuple->rank; axis++) {
        result.at[axis] = pb_index_substitute(pool, tuple->at[axis], from->at, to->at, from->rank);
    }
    return result;
}

const char *pb_tuple_format(const pb_index_pool *pool, const pb_tuple *tuple) {
    pb_text text = {.arena = pool->arena};
    pb_print(&text, "[");
    for (int32_t axis = 0; axis < tuple->rank; axis++) {
        pb_print(&text, "%s", axis ? ", " : "");
        pb_index_print(&text, pool, tuple->at[axis], NULL);
    }
    pb_print(&text, "]");
    return pb_text_string(&text);
}

pb_index pb_shape_size(pb_index_pool *pool, const pb_tuple *shape) {
    pb_index size = pb_index_constant(pool, 1);
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        size = pb_index_mul(pool, size, shape->at[axis]);
    }
    return size;
}

bool pb_shape_is_static(const pb_index_pool *pool, const pb_tuple *shape) {
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        if (!pb_index_is_constant(pool, shape->at[axis], NULL)) {
            return false;
        }
    }
    return true;
}

pb_tuple pb_shape_coordinates(pb_index_pool *pool, const pb_tuple *shape) {
    pb_tuple point = {.rank = shape->rank};
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        point.at[axis] = pb_index_variable(pool, axis, shape->at[axis]);
    }
    return point;
}

uint32_t pb_axes_used(pb_index_pool *pool, const pb_tuple *shape, const pb_index *indices,
                      int32_t count) {
    pb_tuple own = pb_shape_coordinates(pool, shape);
    uint32_t axes = 0;
    for (int32_t axis = 0; axis < own.rank; axis++) {
        for (int32_t i = 0; i < count; i++) {
            axes |= (uint32_t)pb_index_uses(pool, indices[i], own.at[axis]) << axis;
        }
    }
    return axes;
}

pb_index pb_flatten(pb_index_pool *pool, const pb_tuple *point, const pb_tuple *shape) {
    pb_index position = pb_index_constant(pool, 0);
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        position =
            pb_index_add(pool, pb_index_mul(pool, position, shape->at[axis]), point->at[axis]);
    }
    return position;
}

pb_tuple pb_unflatten(pb_index_pool *pool, pb_index position, const pb_tuple *shape) {
    int32_t outermost = 0; /* this axis takes all that is left, with no modulo */
    while (outermost < shape->rank && pb_index_equals(pool, shape->at[outermost], 1)) {
        outermost++;
    }
    pb_tuple point = {.rank = shape->rank};
    for (int32_t axis = shape->rank - 1; axis >= 0; axis--) {
        if (axis == outermost) {
            point.at[axis] = position;
        } else {
            point.at[axis] = pb_index_mod(pool, position, shape->at[axis]);
            position = pb_index_div(pool, position, shape->at[axis]);
        }
    }
    return point;
}

pb_guard pb_guard_require(pb_index_pool *pool, pb_guard guard, pb_index condition) {
    for (int32_t i = 0; i < guard.count; i++) {
        if (guard.conditions[i] == condition) {
            return guard;
        }
    }
    if (pb_index_proves_nonnegative(pool, condition)) {
        return guard;
    }
    pb_index *conditions = PB_NEW(pool->arena, pb_index, guard.count + 1);
    for (int32_t i = 0; i < guard.count; i++) {
        conditions[i] = guard.conditions[i];
    }
    conditions[guard.count] = condition;
    return (pb_guard){guard.count + 1, conditions};
}

pb_guard pb_guard_require_within(pb_index_pool *pool, pb_guard guard, pb_index index,
                                 pb_index extent) {
    guard = pb_guard_require(pool, guard, index);
    return pb_guard_require(pool, guard,
                            pb_index_sub(pool, pb_index_plus(pool, extent, -1), index));
}

pb_guard pb_guard_substitute(pb_index_pool *pool, pb_guard guard, const pb_index *from,
                             const pb_index *to, int32_t count) {
    pb_guard result = {0};
    for (int32_t i = 0; i < guard.count; i++) {
        result = pb_guard_require(pool, result,
                                  pb_index_substitute(pool, guard.conditions[i], from, to, count));
    }
    return result;
}

bool pb_guard_evaluate(const pb_index_pool *pool, pb_guard guard, const int64_t *symbols,
                       const int64_t *variables) {
    for (int32_t i = 0; i < guard.count; i++) {
        if (pb_index_evaluate(pool, guard.conditions[i], symbols, variables) < 0) {
            return false;
        }
    }
    return true;
}

bool pb_guard_never_holds(pb_index_pool *pool, pb_guard guard) {
    for (int32_t i = 0; i < guard.count; i++) {
        if (pb_index_proves_less(pool, guard.conditions[i], pb_index_constant(pool, 0))) {
            return true;
        }
    }
    return false;
}
