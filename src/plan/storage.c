#include "plan/schedule.h"

pb_storage pb_storage_add(pb_schedule *schedule, pb_storage_info info) {
    PB_PUSH(schedule->arena, schedule->storages, info);
    return schedule->storages.count - 1;
}

pb_storage pb_storage_temporary(pb_schedule *schedule, pb_type type, pb_index size) {
    return pb_storage_add(schedule, (pb_storage_info){PB_REGION_WORKSPACE, 0, type, size});
}

pb_storage pb_storage_constant(pb_schedule *schedule, pb_value value, pb_type type) {
    int32_t key[] = {value, type};
    pb_storage storage =
        (pb_storage)pb_map_get(&schedule->constant_storages, key, sizeof key, PB_NO_STORAGE);
    if (storage == PB_NO_STORAGE) {
        pb_index size =
            pb_shape_size(schedule->indices, &pb_node_at(schedule->graph, value)->shape);
        storage =
            pb_storage_add(schedule, (pb_storage_info){PB_REGION_CONSTANT, 0, type, size, value});
        pb_map_set(schedule->arena, &schedule->constant_storages, key, sizeof key, storage);
    }
    return storage;
}

pb_storage pb_storage_packed(pb_schedule *schedule, const pb_plan *plan, int32_t operand,
                             const pb_tuple *shape, pb_index batch, pb_index free, pb_index sum) {
    pb_index_pool *indices = schedule->indices;
    pb_value source = plan->operands[operand].constant;
    PB_ASSERT(schedule->arena, source != PB_NONE);

    /* The operand is [batch, rows, sums] or [batch, sums, columns]. */
    const pb_axes *axes[] = {&plan->batch, operand == 0 ? &plan->rows : &plan->inner,
                             operand == 0 ? &plan->inner : &plan->columns};
    pb_tuple point = {3, {batch, operand == 0 ? free : sum, operand == 0 ? sum : free}};
    pb_tuple flat_shape = {0};
    pb_guard guard = {0};
    for (int32_t i = 0; i < point.rank; i++) {
        pb_tuple_append(indices, &flat_shape, pb_axes_size(indices, axes[i]));
        guard = pb_guard_require_within(indices, guard, point.at[i], flat_shape.at[i]);
    }
    schedule->graph->origin = pb_node_at(schedule->graph, source)->origin;
    pb_value flat = pb_node_reshape(schedule->graph, source, &flat_shape);
    pb_value packed = pb_node_guarded_view(schedule->graph, flat, shape, &point, guard, 0);
    pb_type type = pb_term_at(&schedule->terms, plan->operands[operand].term)->type;
    return pb_storage_constant(schedule, packed, type);
}
