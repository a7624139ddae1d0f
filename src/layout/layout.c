#include "layout/layout.h"

pb_layout_plan pb_plan_layout(const pb_graph *graph, const pb_target *target) {
    const pb_compute_time *compute_times = pb_find_compute_times(graph, target);
    const pb_layout *layouts = pb_choose_layouts(graph);
    return (pb_layout_plan){compute_times, layouts,
                            pb_choose_storage_types(graph, compute_times, target)};
}
