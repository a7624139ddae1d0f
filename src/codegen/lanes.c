#include "codegen/lanes.h"

#include <math.h>

bool pb_varies_by_lane(pb_lanes *lanes, pb_term term) {
    if (lanes->count == 0) {
        return false;
    }
    int64_t answer = pb_map_get(&lanes->varying, &term, sizeof term, -1);
    if (answer < 0) {
        answer = pb_term_mentions(lanes->terms, term, lanes->variable);
        pb_term_vector dependencies = pb_term_dependencies(lanes->terms, term);
        PB_EACH (dependency, dependencies) {
            answer |= pb_varies_by_lane(lanes, *dependency);
        }
        pb_map_set(lanes->arena, &lanes->varying, &term, sizeof term, answer);
    }
    return answer;
}

/* How much an index grows from one lane to the next, or PB_NO_INDEX if not evenly. */
static pb_index lane_stride(pb_lanes *lanes, pb_index index) {
    pb_term_vector subscripts = {0};
    pb_index_subscripts(lanes->terms, index, &subscripts);
    PB_EACH (subscript, subscripts) {
        if (pb_varies_by_lane(lanes, *subscript)) {
            return PB_NO_INDEX;
        }
    }
    return lanes->count > 1 ? pb_index_stride(lanes->indices, index, lanes->variable)
                            : pb_index_constant(lanes->indices, 0);
}

bool pb_has_lane_stride(pb_lanes *lanes, pb_index index, int64_t value) {
    pb_index stride = lane_stride(lanes, index);
    return stride != PB_NO_INDEX && pb_index_equals(lanes->indices, stride, value);
}

pb_index pb_at_lane(const pb_lanes *lanes, pb_index index, int64_t lane) {
    pb_index value = pb_index_constant(lanes->indices, lane);
    return pb_index_substitute(lanes->indices, index, &lanes->variable, &value, 1);
}

bool pb_guard_is_uniform(pb_lanes *lanes, pb_guard guard) {
    bool uniform = true;
    for (int32_t i = 0; i < guard.count; i++) {
        uniform &= pb_has_lane_stride(lanes, guard.conditions[i], 0);
    }
    return uniform;
}

bool pb_find_lane_offsets(pb_lanes *lanes, pb_index address, pb_lane_offsets *found) {
    pb_index_vector variables = {0};
    pb_index_collect(lanes->indices, address, PB_INDEX_VARIABLE, &variables);
    *found = (pb_lane_offsets){address};
    bool has_subscript = false;
    double reach = 0;
    PB_EACH (variable, variables) {
        pb_term subscript = pb_term_of_variable(lanes->terms, *variable);
        if (subscript ? !pb_varies_by_lane(lanes, subscript) : *variable != lanes->variable) {
            continue;
        }
        pb_index stride = pb_index_stride(lanes->indices, address, *variable);
        if (stride == PB_NO_INDEX || !pb_has_lane_stride(lanes, stride, 0)) {
            return false;
        }
        const pb_index_node *range = pb_index_at(lanes->indices, stride);
        reach += fmax(fmax((double)range->high, -(double)range->low), 1) *
                 ((double)pb_index_at(lanes->indices, *variable)->high + 1);
        has_subscript |= subscript != PB_NO_TERM;
        pb_index zero = pb_index_constant(lanes->indices, 0);
        found->base = pb_index_substitute(lanes->indices, found->base, variable, &zero, 1);
        PB_PUSH(lanes->arena, found->variables, *variable);
        PB_PUSH(lanes->arena, found->strides, stride);
    }
    return has_subscript && reach < INT32_MAX;
}

/* A linear condition is least at one of the ends. */
bool pb_guard_all_lanes(pb_lanes *lanes, pb_guard guard, pb_guard *all) {
    *all = (pb_guard){0};
    for (int32_t i = 0; i < guard.count; i++) {
        pb_index condition = guard.conditions[i];
        if (lane_stride(lanes, condition) == PB_NO_INDEX) {
            return false;
        }
        *all = pb_guard_require(lanes->indices, *all, pb_at_lane(lanes, condition, 0));
        *all =
            pb_guard_require(lanes->indices, *all, pb_at_lane(lanes, condition, lanes->count - 1));
    }
    return !pb_guard_never_holds(lanes->indices, *all);
}
