/* The operands of products. Weights are packed, so that a tile is one stretch of memory, unless
 * kernels with other tiles may share them. Any other operand is read along the axis that its loads
 * run along: by copies where it is aligned runs of memory, and otherwise through its hook. */
#include "base/integer.h"
#include "gpu/compile/product.h"

enum {
    EXACT_LANES = 4,   /* the side of a thread's squares */
    SHORTEST_RUN = 4,  /* a window with shorter runs is read faster one element at a time */
    BANK_GROUPS = 8,   /* runs that shared memory serves at once */
    SHARED_DEPTH = 64, /* elements of the sum that lie together in shared weights: a cache line */
    NARROWEST_RANGE = 64, /* of rows, that is worth several kernels */
};

static pb_type type_of(pb_gpu_writer *writer, pb_term term) {
    return pb_term_at(writer->terms, term)->type;
}

/* Whether the term is whole, aligned runs of memory along the last of `axes`. */
static bool is_runs(pb_gpu_writer *writer, pb_term term, const pb_axes *axes) {
    pb_index_pool *indices = writer->indices;
    pb_access access;
    if (pb_gpu_lanes(writer, axes, PB_GPU_RUN) != PB_GPU_RUN ||
        !pb_term_is_access(writer->terms, term, &access)) {
        return false;
    }
    int32_t last = axes->variables.rank - 1;
    const pb_index *along = &axes->variables.at[last];
    pb_index run =
        pb_gpu_variable(writer, pb_index_ceiling_div(indices, axes->extents.at[last], PB_GPU_RUN));
    pb_index lane = pb_gpu_fixed_variable(writer, PB_GPU_RUN);
    pb_index position = pb_gpu_position(writer, run, PB_GPU_RUN, lane);

    for (int32_t i = 0; i < access.guard.count; i++) {
        pb_index condition = access.guard.conditions[i];
        if (pb_index_uses(indices, pb_index_substitute(indices, condition, along, &position, 1),
                          lane)) {
            return false;
        }
    }
    pb_index start = pb_index_sub(
        indices, pb_index_substitute(indices, access.offset, along, &position, 1), lane);
    return !pb_index_uses(indices, start, lane) &&
           pb_index_at(indices, start)->divisor % PB_GPU_RUN == 0;
}

static pb_gpu_source source_of_runs(const pb_gpu_writer *writer) {
    return writer->gpu->copies_asynchronously ? PB_GPU_COPIED : PB_GPU_COMPUTED;
}

bool pb_gpu_shares_weights(pb_gpu_writer *writer, const pb_axes *rows) {
    const pb_index_node *count = pb_index_at(writer->indices, pb_axes_size(writer->indices, rows));
    return writer->emitter->schedule->graph->entries.count > 1 ||
           count->high - count->low > NARROWEST_RANGE;
}

pb_index pb_gpu_matrix_count(pb_gpu_writer *writer, int32_t operand) {
    const pb_plan *plan = writer->plan;
    for (int32_t axis = 0; axis < plan->batch.variables.rank; axis++) {
        if (pb_term_uses(writer->terms, plan->operands[operand].term,
                         plan->batch.variables.at[axis])) {
            return pb_axes_size(writer->indices, &plan->batch);
        }
    }
    return pb_index_constant(writer->indices, 1);
}

pb_term pb_gpu_shared_element(pb_gpu_writer *writer, int32_t operand) {
    pb_index_pool *indices = writer->indices;
    const pb_plan *plan = writer->plan;
    const pb_axes *free = operand == 0 ? &plan->rows : &plan->columns;
    if (plan->operands[operand].constant == PB_NONE ||
        pb_gpu_lanes(writer, &plan->inner, PB_GPU_RUN) != PB_GPU_RUN ||
        !pb_gpu_shares_weights(writer, operand == 0 ? &plan->columns : &plan->rows)) {
        return PB_NO_TERM;
    }
    pb_tuple shape = {
        4,
        {pb_gpu_matrix_count(writer, operand),
         pb_index_ceiling_div(indices, pb_axes_size(indices, &plan->inner), SHARED_DEPTH),
         pb_axes_size(indices, free), pb_index_constant(indices, SHARED_DEPTH)}};
    pb_tuple own = pb_shape_coordinates(indices, &shape);
    pb_storage storage =
        pb_storage_packed(writer->emitter->schedule, plan, operand, &shape, own.at[0], own.at[2],
                          pb_gpu_position(writer, own.at[1], SHARED_DEPTH, own.at[3]));

    pb_index batch = pb_flatten(indices, &plan->batch.variables, &plan->batch.extents);
    pb_index sum = pb_flatten(indices, &plan->inner.variables, &plan->inner.extents);
    pb_tuple point = {4,
                      {pb_index_mod(indices, batch, shape.at[0]),
                       pb_index_div(indices, sum, shape.at[3]),
                       pb_flatten(indices, &free->variables, &free->extents),
                       pb_index_mod(indices, sum, shape.at[3])}};
    return pb_term_load(writer->terms, type_of(writer, plan->operands[operand].term), storage,
                        pb_flatten(indices, &point, &shape));
}

static bool divides_by_a_size(pb_gpu_writer *writer, const pb_axes *axes) {
    bool found = false;
    for (int32_t axis = 1; axis < axes->extents.rank; axis++) {
        found |= !pb_index_is_constant(writer->indices, axes->extents.at[axis], NULL);
    }
    return found;
}

pb_gpu_matrix pb_gpu_study_matrix(pb_gpu_writer *writer, int32_t operand, const pb_axes *free,
                                  const pb_axes *sum, bool is_exact) {
    const pb_plan *plan = writer->plan;
    pb_term term = plan->operands[operand].term;
    bool is_contraction = plan->skeleton == PB_SKELETON_CONTRACT;
    int32_t most_lanes = is_exact ? EXACT_LANES : PB_GPU_RUN;
    pb_gpu_matrix matrix = {.operand = operand, .free = free, .sum = sum};
    bool is_weights = is_contraction && plan->operands[operand].constant != PB_NONE;
    pb_term shared = is_weights ? pb_gpu_shared_element(writer, operand) : PB_NO_TERM;
    term = shared ? shared : term;
    matrix.term = is_exact ? pb_term_cast(writer->terms, term, plan->accumulator) : term;
    if (is_weights && !shared) {
        matrix.packing = PB_GPU_PREPARED;
        matrix.is_early = true;
        matrix.along_sum = !is_exact;
        matrix.lanes = most_lanes;
        matrix.is_runs = !is_exact;
    } else {
        pb_term_vector roots = {&term, 1, 1};
        int32_t sum_lanes = pb_gpu_lanes(writer, sum, most_lanes);
        int32_t free_lanes = pb_gpu_lanes(writer, free, most_lanes);
        matrix.is_early = pb_gpu_is_early(writer, term);
        matrix.divides_by_a_size = divides_by_a_size(writer, sum);
        matrix.along_sum = shared || is_runs(writer, term, sum) ||
                           pb_gpu_bytes_along(writer, roots, sum, free) * sum_lanes >=
                               pb_gpu_bytes_along(writer, roots, free, sum) * free_lanes;
        matrix.lanes = matrix.along_sum ? sum_lanes : free_lanes;
        matrix.is_runs = !is_exact && is_runs(writer, term, matrix.along_sum ? sum : free);
    }
    matrix.source = matrix.is_runs ? source_of_runs(writer) : PB_GPU_COMPUTED;

    bool is_window = is_contraction && operand == 0 && sum->variables.rank > 1;
    if (!is_exact && !matrix.is_runs && is_window &&
        (!matrix.along_sum || matrix.lanes < SHORTEST_RUN)) {
        matrix.source = PB_GPU_GATHERED;
        matrix.along_sum = true;
        matrix.lanes = 1;
    }
    matrix.is_padded = !matrix.along_sum && writer->gpu->pads_across;
    return matrix;
}

void pb_gpu_stage_matrix(pb_gpu_writer *writer, pb_gpu_matrix *matrix) {
    matrix->packing = PB_GPU_STAGED;
    matrix->source = source_of_runs(writer);
    matrix->lanes = PB_GPU_RUN;
    matrix->is_runs = true;
    matrix->is_early = false;
}

int64_t pb_gpu_tile_bytes(const pb_gpu_matrix *matrix, int64_t free_size, int64_t sum_size) {
    if (matrix->codes) {
        return free_size * (sum_size * matrix->codes->format->stored_bits / 8 +
                            sum_size / matrix->codes->group * (int64_t)sizeof(uint32_t));
    }
    int64_t lines = matrix->along_sum ? free_size : sum_size;
    int64_t runs = (matrix->along_sum ? sum_size : free_size) / PB_GPU_RUN;
    bool is_swizzled = !matrix->is_padded && (runs % BANK_GROUPS == 0 || BANK_GROUPS % runs == 0);
    return lines * (is_swizzled ? runs : runs + 1) * PB_GPU_WIDEST_ACCESS;
}

int64_t pb_gpu_held_registers(const pb_gpu_matrix *matrix, int64_t elements, int32_t threads) {
    if (matrix->source == PB_GPU_COPIED) {
        return 0;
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

/* The parameters of a matrix's hooks, and an element's place in its tile. */
typedef struct coordinates {
    pb_index batch, tile, step, free, sum;
} coordinates;

/* Adds the launch that fills `shape`, whose coordinates are `axes`, with the elements at these flat
 * positions in the batch, the free axes and the sum. */
static pb_storage stage(pb_gpu_writer *writer, const pb_gpu_matrix *matrix, const pb_axes *axes,
                        const pb_tuple *positions) {
    pb_index_pool *indices = writer->indices;
    const pb_axes *groups[] = {&writer->plan->batch, matrix->free, matrix->sum};
    pb_term value = matrix->term;
    pb_guard inside = {0};
    for (int32_t i = 0; i < PB_COUNT(groups); i++) {
        pb_tuple point = pb_unflatten(indices, positions->at[i], &groups[i]->extents);
        value =
            pb_term_substitute(writer->terms, value, groups[i]->variables.at, point.at, point.rank);
        inside = pb_guard_require_within(indices, inside, positions->at[i],
                                         pb_axes_size(indices, groups[i]));
    }
    pb_type type = type_of(writer, value);
    value = pb_term_guard(writer->terms, inside, value, pb_term_constant(writer->terms, type, 0));

    pb_storage storage =
        pb_storage_temporary(writer->emitter->schedule, type, pb_axes_size(indices, axes));
    pb_plan copy = {.skeleton = PB_SKELETON_MAP, .label = writer->plan->label, .rows = *axes};
    PB_PUSH(writer->arena, copy.stores,
            (pb_store){storage, pb_flatten(indices, &axes->variables, &axes->extents), value});
    pb_plan_normalize(writer->terms, &copy);
    pb_gpu_map(writer->emitter, &copy);
    return storage;
}

/* As [batch][tile][step][line][position]. A matrix that every batch shares is packed once. */
static pb_term pack(pb_gpu_writer *writer, const pb_gpu_matrix *matrix, pb_gpu_cut cut,
                    const coordinates *at) {
    pb_index_pool *indices = writer->indices;
    const pb_plan *plan = writer->plan;
    pb_term original = plan->operands[matrix->operand].term;
    pb_index batches = pb_gpu_matrix_count(writer, matrix->operand);
    bool is_shared = pb_index_equals(indices, batches, 1);

    int32_t free_axis = matrix->along_sum ? 3 : 4;
    int32_t sum_axis = matrix->along_sum ? 4 : 3;
    pb_tuple shape = {5, {batches, cut.tiles, cut.steps}};
    shape.at[free_axis] = pb_index_constant(indices, cut.free_size);
    shape.at[sum_axis] = pb_index_constant(indices, cut.sum_size);
    pb_axes own = {pb_shape_coordinates(indices, &shape), shape};
    const pb_index *coordinate = own.variables.at;
    pb_index free = pb_gpu_position(writer, coordinate[1], cut.free_size, coordinate[free_axis]);
    pb_index sum = pb_gpu_position(writer, coordinate[2], cut.sum_size, coordinate[sum_axis]);
    pb_storage storage =
        matrix->packing == PB_GPU_STAGED
            ? stage(writer, matrix, &own, &(pb_tuple){3, {coordinate[0], free, sum}})
            : pb_storage_packed(writer->emitter->schedule, plan, matrix->operand, &shape,
                                coordinate[0], free, sum);

    pb_tuple point = {5,
                      {is_shared ? pb_index_constant(indices, 0) : at->batch, at->tile, at->step}};
    point.at[free_axis] = at->free;
    point.at[sum_axis] = at->sum;
    pb_term load = pb_term_load(writer->terms, type_of(writer, original), storage,
                                pb_flatten(indices, &point, &shape));
    return pb_term_cast(writer->terms, load, type_of(writer, matrix->term));
}

/* Binds `axes` to start + position, and requires that to lie within them. If they have the hook's
 * lanes, `start` and `position` count chunks. */
static pb_guard bind_side(pb_gpu_writer *writer, pb_hook *hook, const pb_axes *axes, bool has_lanes,
                          pb_index position, pb_guard inside) {
    pb_index_pool *indices = writer->indices;
    pb_index size = pb_axes_size(indices, axes);
    if (has_lanes) {
        pb_gpu_bind_chunk(writer, hook, axes, position);
        size = pb_index_ceiling_div(indices, size, pb_index_at(indices, hook->lane)->high + 1);
    } else {
        pb_hook_bind_flat(writer->kernel, hook, axes, position);
    }
    return pb_guard_require_within(indices, inside, position, size);
}

static void write_copy(pb_gpu_writer *writer, const char *name, pb_hook hook, pb_access access,
                       pb_guard inside) {
    pb_index_pool *indices = writer->indices;
    pb_index zero = pb_index_constant(indices, 0);
    pb_hook plain = {.name = pb_format(writer->arena, "%s_offset", name),
                     .parameters = hook.parameters};
    pb_index offset = pb_hook_apply(writer->kernel, &hook, access.offset);
    pb_kernel_index_hook(writer->kernel, &plain,
                         pb_index_substitute(indices, offset, &hook.lane, &zero, 1));

    for (int32_t i = 0; i < access.guard.count; i++) {
        pb_index condition = pb_hook_apply(writer->kernel, &hook, access.guard.conditions[i]);
        inside = pb_guard_require(indices, inside,
                                  pb_index_substitute(indices, condition, &hook.lane, &zero, 1));
    }
    plain.name = pb_format(writer->arena, "%s_is_present", name);
    pb_kernel_guard_hook(writer->kernel, &plain, inside);
    pb_kernel_pointer(writer->kernel, name, access.storage, PB_READS);
}

void pb_gpu_write_matrix(pb_gpu_writer *writer, const char *name, const char *type,
                         const pb_gpu_matrix *matrix, pb_gpu_cut cut) {
    pb_index_pool *indices = writer->indices;
    bool along_sum = matrix->along_sum;
    int64_t free_count = cut.free_size / (along_sum ? 1 : matrix->lanes);
    int64_t sum_count = cut.sum_size / (along_sum ? matrix->lanes : 1);
    coordinates at;
    at.batch = pb_gpu_variable(writer, pb_axes_size(indices, &writer->plan->batch));
    at.tile = pb_gpu_variable(writer, cut.tiles);
    at.step = pb_gpu_variable(writer, cut.steps);
    at.free = pb_gpu_fixed_variable(writer, free_count);
    at.sum = pb_gpu_fixed_variable(writer, sum_count);
    pb_hook hook = {.name = pb_format(writer->arena, "%s_elements", name),
                    .parameters = {5,
                                   {at.batch, at.tile, at.step, along_sum ? at.free : at.sum,
                                    along_sum ? at.sum : at.free}},
                    .lane = pb_gpu_fixed_variable(writer, matrix->lanes)};

    pb_term term = matrix->term;
    pb_guard inside = {0};
    if (matrix->packing != PB_GPU_UNPACKED) {
        pb_index *laned = along_sum ? &at.sum : &at.free;
        *laned = pb_gpu_position(writer, *laned, matrix->lanes, hook.lane);
        term = pack(writer, matrix, cut, &at);
    } else {
        pb_index free =
            pb_gpu_position(writer, cut.steps_along_free ? at.step : at.tile, free_count, at.free);
        pb_index sum =
            cut.steps_along_free ? at.sum : pb_gpu_position(writer, at.step, sum_count, at.sum);
        pb_hook_bind_flat(writer->kernel, &hook, &writer->plan->batch, at.batch);
        inside = bind_side(writer, &hook, matrix->free, !along_sum, free, inside);
        inside = bind_side(writer, &hook, matrix->sum, along_sum, sum, inside);
    }

    const char *common =
        pb_format(writer->arena, "%s_tile<%s>, %s", name, along_sum ? "true" : "false",
                  matrix->is_early ? "EARLY" : "LATE");
    pb_access access;
    if (matrix->source == PB_GPU_COPIED) {
        PB_ASSERT(writer->arena, pb_term_is_access(writer->terms, term, &access));
        write_copy(writer, name, hook, access, inside);
        pb_kernel_define(writer->kernel, type,
                         "copied<%s, &arguments::%s, %s_offset, %s_is_present>", common, name, name,
                         name);
        return;
    }
    pb_term zero = pb_term_constant(writer->terms, type_of(writer, term), 0);
    hook.result = pb_term_guard(writer->terms, inside, term, zero);
    pb_kernel_hook(writer->kernel, &hook);
    if (matrix->source == PB_GPU_GATHERED) {
        pb_kernel_define(writer->kernel, type, "gathered<%s, %s>", common, hook.name);
    } else {
        pb_kernel_define(writer->kernel, type, "computed<%s, %s, %d>", common, hook.name,
                         matrix->lanes);
    }
}
