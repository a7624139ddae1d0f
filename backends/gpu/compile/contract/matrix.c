/* The operands of products. Weights are packed, so that a tile is contiguous, unless
 * kernels with other tiles may share them. Any other operand is read along the axis that its loads
 * run along: by copies where it is aligned runs of memory, and otherwise through its hook. */
#include "gpu/compile/contract/matrix.h"

#include "base/integer.h"
#include "gpu/compile/emit.h"
#include "gpu/compile/loads.h"
#include "gpu/compile/machine.h"

enum {
    EXACT_LANES = 4,   /* the side of a thread's squares */
    SHORTEST_RUN = 4,  /* a window with shorter runs is read faster one element at a time */
    BANK_GROUPS = 8,   /* runs that shared memory serves at once */
    SHARED_DEPTH = 64, /* elements of the sum that lie together in shared weights: a cache line */
    NARROWEST_RANGE = 64, /* of rows, that is worth several kernels */
};

/* ---- Choosing ---- */

static pb_gpu_source source_of_runs(pb_schedule *schedule) {
    return pb_gpu_of(schedule)->copies_asynchronously ? PB_GPU_COPIED : PB_GPU_COMPUTED;
}

bool pb_gpu_shares_weights(pb_schedule *schedule, const pb_axes *rows) {
    const pb_index_node *count =
        pb_index_at(schedule->indices, pb_axes_size(schedule->indices, rows));
    return schedule->graph->entries.count > 1 || count->high - count->low > NARROWEST_RANGE;
}

pb_digit pb_gpu_batch_digit(pb_index_pool *indices, const pb_matrix *matrix) {
    const pb_axes *batch = &matrix->plan->batch;
    return (pb_digit){batch, matrix->batch.extents.rank > 0 ? pb_axes_size(indices, batch)
                                                            : pb_index_constant(indices, 1)};
}

bool pb_gpu_packs_for_all(pb_schedule *schedule, const pb_plan *plan, int32_t side) {
    return plan->operands[side].constant != PB_NONE &&
           pb_axes_lanes(schedule->indices, &plan->inner, PB_GPU_RUN) == PB_GPU_RUN &&
           pb_gpu_shares_weights(schedule, side == 0 ? &plan->columns : &plan->rows);
}

/* As [batch][step][free][depth]. */
const pb_plan *pb_gpu_with_shared_weights(pb_schedule *schedule, const pb_plan *plan) {
    pb_index_pool *indices = schedule->indices;
    pb_plan *shared = pb_plan_copy(schedule->arena, plan);
    for (int32_t side = 0; side < 2; side++) {
        if (!pb_gpu_packs_for_all(schedule, plan, side)) {
            continue;
        }
        pb_matrix matrix = pb_matrix_of(schedule, plan, side);
        pb_packing packing = {4,
                              {pb_gpu_batch_digit(indices, &matrix),
                               {matrix.sum, pb_axes_tiles(indices, matrix.sum, SHARED_DEPTH), 1},
                               {matrix.free, pb_axes_size(indices, matrix.free), 2},
                               {matrix.sum, pb_index_constant(indices, SHARED_DEPTH), 3}}};
        shared->operands[side] = pb_packed_operand(schedule, &matrix, &packing);
    }
    return shared;
}

static void choose_direction(pb_schedule *schedule, int64_t most_lanes, pb_gpu_matrix *matrix) {
    pb_index_pool *indices = schedule->indices;
    const pb_axes *sum = matrix->of.sum;
    const pb_axes *free = matrix->of.free;
    pb_term term = matrix->of.operand->term;
    pb_term_vector roots = {&term, 1, 1};
    int64_t sum_lanes = pb_axes_lanes(indices, sum, most_lanes);
    int64_t free_lanes = pb_axes_lanes(indices, free, most_lanes);
    matrix->along_sum = pb_matrix_has_vectors(indices, &matrix->of, sum, PB_GPU_RUN) ||
                        pb_gpu_bytes_along(schedule, roots, sum, free) * (double)sum_lanes >=
                            pb_gpu_bytes_along(schedule, roots, free, sum) * (double)free_lanes;
    matrix->lanes = matrix->along_sum ? sum_lanes : free_lanes;
    for (int32_t axis = 1; axis < sum->extents.rank; axis++) {
        matrix->divides_by_a_size |= !pb_index_is_constant(indices, sum->extents.at[axis], NULL);
    }
}

pb_gpu_matrix pb_gpu_matrix_of(pb_schedule *schedule, const pb_plan *plan, int32_t operand,
                               bool is_exact) {
    pb_matrix of = pb_matrix_of(schedule, plan, operand);
    pb_gpu_matrix matrix = {of,
                            is_exact ? plan->accumulator : of.type,
                            .along_sum = !is_exact,
                            .lanes = is_exact ? EXACT_LANES : PB_GPU_RUN,
                            .is_packed = of.is_weights,
                            .is_early =
                                of.is_weights || pb_gpu_is_early(schedule, plan, of.operand->term)};
    if (!of.is_weights) {
        choose_direction(schedule, matrix.lanes, &matrix);
    }
    matrix.is_runs =
        !is_exact &&
        (of.is_weights || pb_matrix_has_vectors(schedule->indices, &of,
                                                matrix.along_sum ? of.sum : of.free, PB_GPU_RUN));
    matrix.source = matrix.is_runs ? source_of_runs(schedule) : PB_GPU_COMPUTED;
    if (!is_exact && !matrix.is_runs && of.is_windowed &&
        (!matrix.along_sum || matrix.lanes < SHORTEST_RUN)) {
        matrix.source = PB_GPU_GATHERED;
        matrix.along_sum = true;
        matrix.lanes = 1;
    }
    matrix.is_padded = !matrix.along_sum && pb_gpu_of(schedule)->pads_across;
    return matrix;
}

void pb_gpu_look_up_runs(pb_schedule *schedule, pb_gpu_matrix *matrix) {
    pb_term_pool *terms = &schedule->terms;
    const pb_term_node *load = pb_term_at(terms, matrix->of.operand->term);
    if (matrix->is_runs || matrix->of.kind != PB_MATRIX_COMPUTED || load->kind != PB_TERM_LOAD ||
        matrix->lanes != PB_GPU_RUN || !pb_gpu_of(schedule)->copies_asynchronously) {
        return;
    }
    const pb_axes *along = matrix->along_sum ? matrix->of.sum : matrix->of.free;
    pb_matrix strided = matrix->of;
    strided.kind = PB_MATRIX_STRIDED;
    strided.access = (pb_access){load->number, load->index};
    bool is_runs = pb_matrix_has_vectors(schedule->indices, &strided, along, PB_GPU_RUN);
    pb_term_vector subscripts = pb_term_dependencies(terms, matrix->of.operand->term);
    PB_EACH (subscript, subscripts) {
        is_runs = is_runs &&
                  !pb_term_uses(terms, *subscript, along->variables.at[along->variables.rank - 1]);
    }
    if (is_runs) {
        matrix->source = PB_GPU_LOOKED_UP;
        matrix->is_runs = true;
    }
}

void pb_gpu_read_from_copy(pb_schedule *schedule, pb_gpu_matrix *matrix) {
    matrix->is_packed = true;
    matrix->source = source_of_runs(schedule);
    matrix->lanes = PB_GPU_RUN;
    matrix->is_runs = true;
    matrix->is_early = false;
}

int64_t pb_gpu_tile_bytes(const pb_gpu_matrix *matrix, int64_t free_size, int64_t sum_size) {
    if (matrix->codes) {
        const pb_strip_layout *strips = &matrix->strips;
        int64_t numbers = sum_size / matrix->codes->group * strips->group_numbers;
        return free_size * (sum_size * (strips->low_bits + strips->high_bits) / CHAR_BIT +
                            numbers * (int64_t)sizeof(uint16_t));
    }
    int64_t lines = matrix->along_sum ? free_size : sum_size;
    int64_t runs = (matrix->along_sum ? sum_size : free_size) / PB_GPU_RUN;
    bool is_swizzled = !matrix->is_padded && (runs % BANK_GROUPS == 0 || BANK_GROUPS % runs == 0);
    return lines * (is_swizzled ? runs : runs + 1) * PB_GPU_WIDEST_ACCESS;
}

int64_t pb_gpu_held_registers(const pb_gpu_matrix *matrix, int64_t elements, int64_t threads) {
    if (pb_gpu_is_copied(matrix)) { /* a subscript of each run, if any */
        return matrix->source == PB_GPU_LOOKED_UP
                   ? pb_ceiling_divide(elements / PB_GPU_RUN, threads)
                   : 0;
    }
    /* Whole runs come two to a register. Shorter pieces may each need an address as well, and a
     * quotient and a remainder if it divides by a size. */
    int64_t own = pb_ceiling_divide(elements, threads);
    if (matrix->lanes == PB_GPU_RUN) {
        return own / 2;
    }
    int64_t dividing = matrix->divides_by_a_size ? 2 * own / matrix->lanes : 0;
    return (matrix->source == PB_GPU_GATHERED ? own : 2 * own) + dividing;
}

pb_packing pb_gpu_tile_packing(pb_index_pool *indices, const pb_gpu_matrix *matrix,
                               pb_gpu_cut cut) {
    const pb_matrix *of = &matrix->of;
    return (pb_packing){
        5,
        {pb_gpu_batch_digit(indices, of),
         {of->free, cut.tiles, 1},
         {of->sum, cut.steps, 2},
         {of->free, pb_index_constant(indices, cut.free_size), matrix->along_sum ? 3 : 4},
         {of->sum, pb_index_constant(indices, cut.sum_size), matrix->along_sum ? 4 : 3}}};
}

/* ---- Emitting ---- */

/* The hook's parameters are a point of the packing, whose last coordinate counts chunks. */
static pb_term load_packed(pb_kernel *kernel, const pb_gpu_matrix *matrix, pb_gpu_cut cut,
                           const pb_hook *hook) {
    pb_index_pool *indices = kernel->indices;
    pb_packing packing = pb_gpu_tile_packing(indices, matrix, cut);
    pb_storage storage = matrix->of.is_weights
                             ? pb_pack_weights(kernel->schedule, &matrix->of, &packing)
                             : matrix->of.operand->packed;
    pb_tuple shape = pb_packing_shape(&packing);
    pb_tuple point = hook->parameters;
    point.at[0] = pb_index_mod(indices, point.at[0], shape.at[0]);
    point.at[4] = pb_position_in_tile(indices, point.at[4], matrix->lanes, hook->lane);
    return pb_term_load(kernel->terms, pb_packed_type(kernel->schedule, &matrix->of), storage,
                        pb_flatten(indices, &point, &shape));
}

/* Binds `axes` to start + position, and requires that to lie within them. If they have the hook's
 * lanes, `start` and `position` count chunks. */
static pb_guard bind_side(pb_kernel *kernel, pb_hook *hook, const pb_axes *axes, bool has_lanes,
                          pb_index position, pb_guard inside) {
    pb_index_pool *indices = kernel->indices;
    pb_index size = pb_axes_size(indices, axes);
    if (has_lanes) {
        pb_hook_bind_chunk(kernel, hook, axes, position);
        size = pb_index_ceiling_div(indices, size, pb_index_at(indices, hook->lane)->high + 1);
    } else {
        pb_hook_bind_flat(kernel, hook, axes, position);
    }
    return pb_guard_require_within(indices, inside, position, size);
}

static void write_copy(pb_kernel *kernel, const char *name, pb_hook hook, pb_access access,
                       pb_guard inside) {
    pb_index_pool *indices = kernel->indices;
    pb_index zero = pb_index_constant(indices, 0);
    pb_hook plain = {.parameters = hook.parameters};
    pb_index offset = pb_hook_apply(kernel, &hook, access.offset);
    pb_kernel_index_hook(kernel, pb_format(kernel->arena, "%s_offset", name), &plain,
                         pb_index_substitute(indices, offset, &hook.lane, &zero, 1));

    for (int32_t i = 0; i < access.guard.count; i++) {
        pb_index condition = pb_hook_apply(kernel, &hook, access.guard.conditions[i]);
        inside = pb_guard_require(indices, inside,
                                  pb_index_substitute(indices, condition, &hook.lane, &zero, 1));
    }
    pb_kernel_guard_hook(kernel, pb_format(kernel->arena, "%s_is_present", name), &plain, inside);
    pb_kernel_pointer(kernel, name, access.storage, PB_READS);
}

static void write_look_up(pb_kernel *kernel, const char *name, const char *type, pb_hook hook,
                          pb_term term, pb_guard inside) {
    const pb_term_node *load = pb_term_at(kernel->terms, term);
    pb_index zero = pb_index_constant(kernel->indices, 0);
    pb_hook first = {pb_format(kernel->arena, "%s_offset", name), hook.parameters,
                     .result = pb_term_index(kernel->terms, load->index)};
    for (int32_t i = 0; i < hook.bound.count; i++) {
        pb_hook_bind(
            kernel, &first, hook.bound.items[i],
            pb_index_substitute(kernel->indices, hook.bindings.items[i], &hook.lane, &zero, 1));
    }
    const char *loads = pb_format(kernel->arena, "%s_SUBSCRIPTS", type);
    pb_gpu_fetch(kernel, loads, &first, pb_gpu_subscript_loads(kernel->schedule, &load->index, 1));
    pb_kernel_hook(kernel, &first);
    pb_kernel_guard_hook(kernel, pb_format(kernel->arena, "%s_is_present", name),
                         &(pb_hook){.parameters = hook.parameters}, inside);
    pb_kernel_pointer(kernel, name, load->number, PB_READS);
}

void pb_gpu_write_matrix(pb_kernel *kernel, const char *name, const char *type,
                         const pb_gpu_matrix *matrix, pb_gpu_cut cut) {
    pb_index_pool *indices = kernel->indices;
    bool along_sum = matrix->along_sum;
    int64_t free_count = cut.free_size / (along_sum ? 1 : matrix->lanes);
    int64_t sum_count = cut.sum_size / (along_sum ? matrix->lanes : 1);
    pb_hook hook = {.name = pb_format(kernel->arena, "%s_elements", name)};
    pb_hook_axes(kernel, &hook, &kernel->plan->batch);
    pb_index tile = pb_hook_parameter(kernel, &hook, cut.tiles);
    pb_index step = pb_hook_parameter(kernel, &hook, cut.steps);
    pb_index free = pb_hook_parameter(kernel, &hook, pb_index_constant(indices, free_count));
    pb_index sum = pb_hook_parameter(kernel, &hook, pb_index_constant(indices, sum_count));
    pb_hook_lanes(kernel, &hook, matrix->lanes);
    if (!along_sum) { /* the line comes before the position in it */
        hook.parameters.at[3] = sum;
        hook.parameters.at[4] = free;
    }

    pb_term term = matrix->of.operand->term;
    pb_guard inside = {0};
    if (matrix->is_packed) {
        term = load_packed(kernel, matrix, cut, &hook);
    } else {
        free = pb_position_in_tile(indices, cut.steps_along_free ? step : tile, free_count, free);
        sum = cut.steps_along_free ? sum : pb_position_in_tile(indices, step, sum_count, sum);
        inside = bind_side(kernel, &hook, matrix->of.free, !along_sum, free, inside);
        inside = bind_side(kernel, &hook, matrix->of.sum, along_sum, sum, inside);
    }
    term = pb_term_cast(kernel->terms, term, matrix->type);

    const char *common =
        pb_format(kernel->arena, "%s_tile<%s>, %s", name, along_sum ? "true" : "false",
                  matrix->is_early ? "EARLY" : "LATE");
    pb_access access;
    if (matrix->source == PB_GPU_COPIED) {
        PB_ASSERT(kernel->arena, pb_term_is_access(kernel->terms, term, &access));
        write_copy(kernel, name, hook, access, inside);
        pb_kernel_define(kernel, type, "copied<%s, &arguments::%s, %s_offset, %s_is_present>",
                         common, name, name, name);
        return;
    }
    if (matrix->source == PB_GPU_LOOKED_UP) {
        write_look_up(kernel, name, type, hook, term, inside);
        pb_kernel_define(
            kernel, type,
            "looked_up<%s_tile<%s>, &arguments::%s, %s_offset, %s_is_present, %s_SUBSCRIPTS>", name,
            along_sum ? "true" : "false", name, name, name, type);
        return;
    }
    pb_term zero = pb_term_constant(kernel->terms, matrix->type, 0);
    hook.result = pb_term_guard(kernel->terms, inside, term, zero);
    pb_kernel_hook(kernel, &hook);
    if (matrix->source == PB_GPU_GATHERED) {
        pb_kernel_define(kernel, type, "gathered<%s, %s>", common, hook.name);
    } else {
        pb_kernel_define(kernel, type, "computed<%s, %s, %d>", common, hook.name,
                         (int)matrix->lanes);
    }
}
