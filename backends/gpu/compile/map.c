/* Map plans. The axis along which the stores run goes last, and a thread takes a chunk of it in one
 * access. A load that runs along another axis gets the transposing skeleton, and a plan with inner
 * axes the serial one. */
#include "base/integer.h"
#include "gpu/compile/writer.h"

enum {
    MOST_TURNS = 4,
    LARGEST_CREW = 32,    /* the smallest warp, and the bits of a mask */
    FETCH_REGISTERS = 48, /* leaves room to compute, at half of full occupancy */
    GUARDED_FETCH_REGISTERS = 104,
    SHORTEST_TURNED_EXTENT = 8, /* the lines of a shorter axis share cache lines anyway */
};

static pb_axes single_axis(const pb_axes *axes, int32_t axis) {
    return (pb_axes){pb_tuple_slice(&axes->variables, axis, 1),
                     pb_tuple_slice(&axes->extents, axis, 1)};
}

/* Takes out of `axes` the one along which `offset` runs. The result is empty if there is none. */
static pb_axes take_running_axis(pb_gpu_writer *writer, pb_axes *axes, pb_index offset) {
    pb_axes running = {0};
    pb_axes others = {0};
    for (int32_t axis = 0; axis < axes->variables.rank; axis++) {
        pb_axes single = single_axis(axes, axis);
        if (running.variables.rank == 0 && pb_gpu_runs_along(writer, offset, &single)) {
            running = single;
        } else {
            others = pb_gpu_join_axes(writer, &others, &single);
        }
    }
    *axes = others;
    return running;
}

/* How many neighbouring rows are sure to agree about `is_taken`. */
static int64_t crew_size(pb_gpu_writer *writer, pb_term is_taken) {
    const pb_axes *rows = &writer->plan->rows;
    pb_index alike = pb_index_constant(writer->indices, 1);
    for (int32_t axis = rows->extents.rank - 1;
         axis >= 0 && !pb_term_uses(writer->terms, is_taken, rows->variables.at[axis]); axis--) {
        alike = pb_index_mul(writer->indices, alike, rows->extents.at[axis]);
    }
    int64_t crew = LARGEST_CREW;
    while (pb_index_at(writer->indices, alike)->divisor % crew != 0) {
        crew /= 2;
    }
    return crew;
}

static void write_serial(pb_gpu_writer *writer) {
    const pb_plan *plan = writer->plan;
    pb_index rows = pb_axes_size(writer->indices, &plan->rows);
    pb_index steps = pb_axes_size(writer->indices, &plan->inner);
    int32_t threads = pb_gpu_block_threads(writer, pb_index_typical(writer->indices, rows));

    pb_gpu_begin(writer);
    pb_index row = pb_gpu_variable(writer, rows);
    pb_index step = pb_gpu_variable(writer, steps);
    pb_hook hook = {.name = "store_step", .parameters = {2, {row, step}}, .stores = plan->stores};
    pb_hook_bind_flat(writer->kernel, &hook, &plan->rows, row);
    pb_hook_bind_flat(writer->kernel, &hook, &plan->inner, step);
    pb_kernel_hook(writer->kernel, &hook);

    pb_guard guard = plan->stores.count == 1 ? plan->stores.items[0].guard : (pb_guard){0};
    hook.name = "takes_step";
    hook.stores = (pb_store_vector){0};
    hook.result = pb_term_guard(writer->terms, guard, pb_term_constant(writer->terms, PB_BOOL, 1),
                                pb_term_constant(writer->terms, PB_BOOL, 0));
    pb_kernel_hook(writer->kernel, &hook);

    pb_kernel_constant(writer->kernel, "CREW", guard.count ? crew_size(writer, hook.result) : 1);
    pb_kernel_reach(writer->kernel, pb_index_plus(writer->indices, steps, LARGEST_CREW));
    pb_kernel_size(writer->kernel, "ROWS", rows);
    pb_kernel_size(writer->kernel, "STEPS", steps);
    pb_gpu_finish(writer, "gpu/kernels/serial.cu", pb_gpu_cover(writer, rows, threads),
                  (pb_kernel_traits){.threads = threads});
}

static bool has_guard(pb_gpu_writer *writer, pb_term_vector loads) {
    bool found = false;
    PB_EACH (load, loads) {
        found |= pb_term_at(writer->terms, *load)->kind == PB_TERM_GUARD;
    }
    return found;
}

static void write_chunks(pb_gpu_writer *writer, const pb_axes *axes, pb_term_vector loads) {
    pb_index_pool *indices = writer->indices;
    const pb_gpu *gpu = writer->gpu;
    int32_t widest = pb_gpu_widest_lanes(writer, axes);
    int32_t lanes = pb_gpu_lanes(writer, axes, widest);

    /* A compiler spreads plain loads through a hook well enough, but would wait for guarded ones in
     * turn. Fetching those is worth more registers, and narrower chunks. */
    double registers = pb_gpu_load_registers(writer, loads);
    double budget = has_guard(writer, loads) ? GUARDED_FETCH_REGISTERS : FETCH_REGISTERS;
    if (has_guard(writer, loads) && lanes == widest && lanes > 1 && registers * lanes > budget) {
        lanes /= 2;
    }
    pb_index chunks = pb_index_ceiling_div(indices, pb_axes_size(indices, axes), lanes);
    int64_t typical = pb_index_typical(indices, chunks);

    /* Narrow chunks make up for it with more turns, once there are threads to fill the GPU. */
    int64_t fills = typical / ((int64_t)gpu->processors * gpu->processor_threads);
    int64_t turns = pb_larger(1, pb_smaller(pb_smaller(widest / lanes, fills), MOST_TURNS));
    if (registers * (double)(lanes * turns) > FETCH_REGISTERS) {
        turns = 1;
    }
    if (registers * lanes > budget) {
        loads.count = 0;
    }
    int32_t threads = pb_gpu_block_threads(writer, typical / turns);

    pb_gpu_begin(writer);
    pb_index chunk = pb_gpu_variable(writer, chunks);
    pb_hook hook = {.name = "store_chunk",
                    .parameters = {1, {chunk}},
                    .lane = pb_gpu_fixed_variable(writer, lanes),
                    .stores = writer->plan->stores};
    pb_gpu_bind_chunk(writer, &hook, axes, chunk);
    pb_gpu_fetch(writer, "LOADS", &hook, loads);
    pb_kernel_hook(writer->kernel, &hook);

    pb_kernel_size(writer->kernel, "CHUNKS", chunks);
    pb_kernel_constant(writer->kernel, "TURNS", turns);
    pb_gpu_finish(writer, "gpu/kernels/map.cu", pb_gpu_cover(writer, chunks, turns * threads),
                  (pb_kernel_traits){.threads = threads});
}

/* A load that runs `down` one axis, while the stores run `across` another. */
typedef struct turn {
    pb_term load;
    pb_axes planes, down, across;
} turn;

static bool find_turn(pb_gpu_writer *writer, pb_term_vector loads, const pb_axes *others,
                      const pb_axes *across, turn *found) {
    if (pb_gpu_typical_size(writer, across) < SHORTEST_TURNED_EXTENT) {
        return false;
    }
    PB_EACH (load, loads) {
        pb_access access;
        if (!pb_term_is_access(writer->terms, *load, &access) ||
            !pb_index_uses(writer->indices, access.offset, across->variables.at[0]) ||
            pb_gpu_runs_along(writer, access.offset, across)) {
            continue;
        }
        *found = (turn){.load = *load, .planes = *others, .across = *across};
        found->down = take_running_axis(writer, &found->planes, access.offset);
        if (pb_gpu_typical_size(writer, &found->down) >= SHORTEST_TURNED_EXTENT) {
            return true;
        }
    }
    return false;
}

/* Hooks (plane, line, chunk), for a chunk of `chunks` on one of the `lines`. */
static pb_hook line_hook(pb_gpu_writer *writer, const char *name, const pb_axes *planes,
                         const pb_axes *lines, const pb_axes *chunks, int32_t lanes) {
    pb_index plane = pb_gpu_variable(writer, pb_axes_size(writer->indices, planes));
    pb_index line = pb_gpu_variable(writer, lines->extents.at[0]);
    pb_index chunk = pb_gpu_variable(
        writer, pb_index_ceiling_div(writer->indices, chunks->extents.at[0], lanes));
    pb_hook hook = {.name = name,
                    .parameters = {3, {plane, line, chunk}},
                    .lane = pb_gpu_fixed_variable(writer, lanes)};
    pb_hook_bind_flat(writer->kernel, &hook, planes, plane);
    pb_hook_bind_flat(writer->kernel, &hook, lines, line);
    pb_gpu_bind_chunk(writer, &hook, chunks, chunk);
    return hook;
}

static void write_transpose(pb_gpu_writer *writer, const turn *turned) {
    pb_index_pool *indices = writer->indices;
    pb_type type = pb_term_at(writer->terms, turned->load)->type;
    int32_t height =
        pb_gpu_lanes(writer, &turned->down, pb_gpu_widest_lanes(writer, &turned->down));
    int32_t width =
        pb_gpu_lanes(writer, &turned->across, pb_gpu_widest_lanes(writer, &turned->across));

    /* The patch is as near to a square of elements as the warp allows. */
    int32_t warp_size = writer->gpu->warp_size;
    int32_t patch_width = 1;
    while (patch_width * width < warp_size / patch_width * height) {
        patch_width *= 2;
    }
    pb_index squares_across = pb_index_ceiling_div(indices, turned->across.extents.at[0], width);
    pb_index squares_down = pb_index_ceiling_div(indices, turned->down.extents.at[0], height);
    pb_index patches_across = pb_index_ceiling_div(indices, squares_across, patch_width);
    pb_index patches_down = pb_index_ceiling_div(indices, squares_down, warp_size / patch_width);
    pb_index planes = pb_axes_size(indices, &turned->planes);
    pb_index patches =
        pb_index_mul(indices, planes, pb_index_mul(indices, patches_across, patches_down));
    int32_t threads = pb_gpu_block_threads(writer, pb_index_typical(indices, patches) * warp_size);

    pb_gpu_begin(writer);
    pb_kernel *kernel = writer->kernel;
    pb_hook load =
        line_hook(writer, "load_column", &turned->planes, &turned->across, &turned->down, height);
    load.result = turned->load;
    pb_kernel_hook(kernel, &load);
    pb_hook store =
        line_hook(writer, "store_row", &turned->planes, &turned->down, &turned->across, width);
    store.stores = writer->plan->stores;
    PB_PUSH(writer->arena, store.inputs, (pb_hook_input){turned->load, true});
    pb_kernel_hook(kernel, &store);

    pb_kernel_define(kernel, "ELEMENT", "%s", pb_type_name(type));
    pb_kernel_constant(kernel, "SQUARE_WIDTH", width);
    pb_kernel_constant(kernel, "SQUARE_HEIGHT", height);
    pb_kernel_constant(kernel, "PATCH_WIDTH", patch_width);
    pb_kernel_size(kernel, "SQUARES_ACROSS", squares_across);
    pb_kernel_size(kernel, "SQUARES_DOWN", squares_down);
    pb_kernel_size(kernel, "PATCHES_ACROSS", patches_across);
    pb_kernel_size(kernel, "PATCHES_DOWN", patches_down);
    pb_kernel_size(kernel, "PLANES", planes);
    pb_gpu_finish(writer, "gpu/kernels/transpose.cu",
                  pb_gpu_cover(writer, patches, threads / warp_size),
                  (pb_kernel_traits){.threads = threads});
}

void pb_gpu_map(pb_emitter *emitter, const pb_plan *plan) {
    pb_gpu_writer writer = pb_gpu_writer_for(emitter, plan);
    if (plan->inner.variables.rank > 0) {
        write_serial(&writer);
        return;
    }
    PB_ASSERT(writer.arena, plan->stores.count > 0);
    pb_axes others = plan->rows;
    pb_axes across = take_running_axis(&writer, &others, plan->stores.items[0].offset);
    pb_term_vector loads = pb_gpu_sure_loads(&writer, (pb_term_vector){0}, plan->stores);

    turn turned;
    if (find_turn(&writer, loads, &others, &across, &turned)) {
        write_transpose(&writer, &turned);
    } else {
        pb_axes axes = pb_gpu_join_axes(&writer, &others, &across);
        write_chunks(&writer, &axes, loads);
    }
}
