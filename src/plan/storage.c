#include "plan/schedule.h"

pb_storage pb_storage_add(pb_schedule *schedule, pb_storage_info info) {
    PB_PUSH(schedule->arena, schedule->storages, info);
    return schedule->storages.count - 1;
}

pb_storage pb_storage_temporary(pb_schedule *schedule, pb_type type, pb_index size) {
    return pb_storage_add(schedule, (pb_storage_info){PB_REGION_WORKSPACE, 0, type, size});
}

pb_storage pb_storage_constant(pb_schedule *schedule, pb_value value, pb_type type) {
    return pb_storage_rearranged(schedule, value, type, NULL);
}

pb_storage pb_storage_rearranged(pb_schedule *schedule, pb_value value, pb_type type,
                                 const pb_rearrangement *rearrangement) {
    struct {
        int32_t value, type;
        pb_tuple shape, subscripts, source_shape;
    } key = {value, type, pb_node_at(schedule->graph, value)->shape};
    if (rearrangement) {
        key.shape = rearrangement->shape;
        key.subscripts = rearrangement->subscripts;
        key.source_shape = rearrangement->source_shape;
        rearrangement = pb_duplicate(schedule->arena, rearrangement, 1, sizeof *rearrangement);
    }
    pb_storage storage =
        (pb_storage)pb_map_get(&schedule->constant_storages, &key, sizeof key, PB_NO_STORAGE);
    if (storage == PB_NO_STORAGE) {
        pb_index size = pb_shape_size(schedule->indices, &key.shape);
        storage = pb_storage_add(
            schedule, (pb_storage_info){PB_REGION_CONSTANT, 0, type, size, value, rearrangement});
        pb_map_set(schedule->arena, &schedule->constant_storages, &key, sizeof key, storage);
    }
    return storage;
}

pb_value pb_storage_node(pb_schedule *schedule, pb_storage storage) {
    pb_graph *graph = schedule->graph;
    const pb_storage_info *info = &schedule->storages.items[storage];
    const pb_rearrangement *view = info->rearrangement;
    if (!view) {
        return info->constant;
    }
    graph->origin = pb_node_at(graph, info->constant)->origin;
    return pb_node_guarded_view(graph, pb_node_reshape(graph, info->constant, &view->source_shape),
                                &view->shape, &view->subscripts, view->guard, 0);
}
