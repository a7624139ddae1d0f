#include "codegen/print/lanes.h"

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

pb_index pb_lane_stride(pb_lanes *lanes, pb_index index) {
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
    pb_index stride = pb_lane_stride(lanes, index);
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

/* A linear condition is least at one of the ends. */
bool pb_guard_all_lanes(pb_lanes *lanes, pb_guard guard, pb_guard *all) {
    *all = (pb_guard){0};
    for (int32_t i = 0; i < guard.count; i++) {
        pb_index condition = guard.conditions[i];
        if (pb_lane_stride(lanes, condition) == PB_NO_INDEX) {
            return false;
        }
        *all = pb_guard_require(lanes->indices, *all, pb_at_lane(lanes, condition, 0));
        *all =
            pb_guard_require(lanes->indices, *all, pb_at_lane(lanes, condition, lanes->count - 1));
    }
    return !pb_guard_never_holds(lanes->indices, *all);
}
