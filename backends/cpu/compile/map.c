/* The generator of kernels/map.c and kernels/map_watched.c. */
#include "cpu/compile/generate.h"
#include "cpu/compile/lanes.h"

void pb_cpu_generate_watched_map(pb_emitter *emitter, const pb_plan *plan, pb_cpu_watch watch) {
    pb_schedule *schedule = emitter->schedule;
    pb_cpu_work work = {.stores = plan->stores};
    pb_cpu_lanes lanes = pb_cpu_choose_lanes(schedule, &work, &plan->rows);
    double cost = lanes.cost * pb_cpu_points(schedule, &plan->inner);

    pb_cpu_writer writer = pb_cpu_begin(emitter, plan, lanes.width);
    pb_hook store = {.name = "store", .result = watch.size, .stores = plan->stores};
    pb_index tasks = pb_cpu_sweep(&writer, schedule, &work, &lanes, cost, 1, &store);
    pb_kernel_size(writer.kernel, "STEPS", pb_axes_size(writer.indices, &plan->inner));
    pb_cpu_bind(&writer, &store, &plan->inner);
    pb_cpu_lane_hook(&writer, store, &lanes.along, PB_NO_TERM);
    if (watch.size) {
        pb_kernel_pointer(writer.kernel, "alarm", watch.alarm, PB_READS | PB_WRITES);
        pb_kernel_define(
            writer.kernel, "LIMIT", "%s",
            pb_kernel_literal(writer.kernel, PB_F32, pb_bits_from_real(PB_F32, watch.limit)));
    }
    pb_cpu_finish(&writer, watch.size ? "map_watched.c" : "map.c", tasks, 0);
}

void pb_cpu_generate_map(pb_emitter *emitter, const pb_plan *plan) {
    pb_cpu_generate_watched_map(emitter, plan, (pb_cpu_watch){0});
}
