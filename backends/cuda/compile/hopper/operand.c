/* From an operand's address to a tensor map.
 *
 * An address that is linear in the plan's variables, with one free axis and no guard, is a tiled
 * map with an axis for each variable. One with several free axes, or with a guard, may be a window:
 * each free variable, with the variables of the sum that slide along it, then makes one position
 * axis of an im2col map, whose bounds are the guard. Weights are packed into a tiled map. */
#include "cuda/compile/hopper/operand.h"

#include <inttypes.h>

#include "base/integer.h"
#include "gpu/compile/contract/matrix.h"
#include "gpu/compile/loads.h"

enum {
    ELEMENT_BYTES = 2,
    ALIGNMENT = 8,    /* in elements, of a tensor and of its strides */
    LONGEST_STEP = 8, /* between windows */
    CORNER_BITS = 16, /* that the positions of an im2col map share */
    LARGEST_TILE = 256,
};
static const int64_t largest_stride = (INT64_C(1) << 40) / ELEMENT_BYTES - 1;
static const int64_t largest_extent = INT32_MAX / 2; /* corners are ints, and may pass the end */

typedef struct study {
    pb_index_pool *indices;
    pb_hopper_operand *operand;
    pb_access access;
    pb_index zero, one;
    pb_index unexplained; /* what the axes so far leave of the address */
    bool *is_condition_used;
} study;

static pb_index last_variable(const study *s, const pb_axes *axes) {
    return axes->variables.rank ? axes->variables.at[axes->variables.rank - 1] : s->zero;
}

static pb_index last_extent(const study *s, const pb_axes *axes) {
    return axes->extents.rank ? axes->extents.at[axes->extents.rank - 1] : s->one;
}

/* The variable's coefficient if that holds no variables; else -1, which no map accepts. */
static pb_index stride_of(const study *s, pb_index index, pb_index variable) {
    pb_index stride = variable == s->zero ? s->zero : pb_index_stride(s->indices, index, variable);
    bool is_linear = stride != PB_NO_INDEX && !pb_index_at(s->indices, stride)->has_variables;
    return is_linear ? stride : pb_index_constant(s->indices, -1);
}

static bool add_axis(study *s, pb_hopper_axis axis) {
    const pb_index_node *stride = pb_index_at(s->indices, axis.stride);
    bool fits = s->operand->rank == 0 ? axis.stride == s->one
                                      : stride->divisor % ALIGNMENT == 0 && stride->low >= 0 &&
                                            stride->high <= largest_stride;
    if (!fits || s->operand->rank == PB_TENSOR_MAP_MAX_RANK ||
        pb_index_at(s->indices, axis.extent)->high > largest_extent) {
        return false;
    }
    pb_index position =
        axis.offset ? pb_index_add(s->indices, axis.corner, axis.offset) : axis.corner;
    s->unexplained =
        pb_index_sub(s->indices, s->unexplained, pb_index_mul(s->indices, axis.stride, position));
    s->operand->axes[s->operand->rank++] = axis;
    return true;
}

static bool add_variable(study *s, pb_index variable, pb_index extent) {
    return add_axis(s,
                    (pb_hopper_axis){extent, stride_of(s, s->access.offset, variable), variable});
}

/* Those of the first `count` that the address uses. */
static bool add_variables(study *s, const pb_axes *axes, int32_t count) {
    for (int32_t axis = count - 1; axis >= 0; axis--) {
        pb_index variable = axes->variables.at[axis];
        if (pb_index_uses(s->indices, s->access.offset, variable) &&
            !add_variable(s, variable, axes->extents.at[axis])) {
            return false;
        }
    }
    return true;
}

/* Several are one axis of the map if they lie as one; else some of the address stays unexplained.
 */
static bool add_run(study *s, const pb_axes *axes, bool is_whole) {
    pb_index last = last_variable(s, axes);
    return is_whole ? add_axis(s, (pb_hopper_axis){pb_axes_size(s->indices, axes),
                                                   stride_of(s, s->access.offset, last),
                                                   pb_axes_position(s->indices, axes)})
                    : add_variable(s, last, last_extent(s, axes));
}

static bool study_tiles(study *s, const pb_axes *batch) {
    const pb_axes *inner = s->operand->of.sum;
    const pb_axes *outer = s->operand->of.free;
    if (stride_of(s, s->access.offset, last_variable(s, inner)) != s->one) {
        s->operand->layout = PB_HOPPER_ALONG_FREE;
        inner = s->operand->of.free;
        outer = s->operand->of.sum;
    }
    return add_run(s, inner, inner == s->operand->of.free) &&
           add_run(s, outer, outer == s->operand->of.free) &&
           add_variables(s, s->operand->of.sum, s->operand->of.sum->variables.rank - 1) &&
           add_variables(s, batch, batch->variables.rank);
}

/* ---- Windows ---- */

/* A position axis: the tensor's coordinate is step * variable + offset + lower. */
typedef struct window {
    pb_index variable;
    pb_hopper_axis axis;
} window;

static pb_index reach_of(const study *s, const window *w) {
    return pb_position_in_tile(s->indices, w->variable, w->axis.step, w->axis.offset);
}

static pb_index without_variables(const study *s, pb_index index) {
    pb_index_vector variables = {0};
    pb_index_collect(s->indices, index, PB_INDEX_VARIABLE, &variables);
    PB_EACH (variable, variables) {
        index = pb_index_substitute(s->indices, index, variable, &s->zero, 1);
    }
    return index;
}

/* Reads the window from the conditions that use its variable: reach + lower >= 0, and
 * last - reach >= 0. `last` stays none if there is no such bound. */
static bool read_guard(study *s, window *w, pb_index *last) {
    pb_index_pool *indices = s->indices;
    for (int32_t i = 0; i < s->access.guard.count; i++) {
        pb_index condition = s->access.guard.conditions[i];
        int64_t slope;
        if (!pb_index_uses(indices, condition, w->variable)) {
            continue;
        }
        pb_index stride = pb_index_stride(indices, condition, w->variable);
        if (stride == PB_NO_INDEX || !pb_index_is_constant(indices, stride, &slope)) {
            return false;
        }
        pb_index bound = without_variables(s, condition);
        pb_index reach =
            pb_index_times(indices, pb_index_sub(indices, condition, bound), slope < 0 ? -1 : 1);
        if (w->axis.step == 0) {
            w->axis.step = pb_larger(slope, -slope);
            w->axis.offset = pb_index_substitute(indices, reach, &w->variable, &s->zero, 1);
        }
        bool is_first = slope > 0 ? w->axis.lower == 0 : *last == PB_NO_INDEX;
        if (!is_first || reach != reach_of(s, w) ||
            (slope > 0 && !pb_index_is_constant(indices, bound, &w->axis.lower))) {
            return false;
        }
        *last = slope < 0 ? bound : *last;
        s->is_condition_used[i] = true;
    }
    return true;
}

/* With no guard to say so, a tap slides along this axis if a few steps of the one are a few of the
 * other. Any such choice reads the same addresses. */
static void adopt_taps(study *s, window *w, int64_t longest_offset) {
    pb_index_pool *indices = s->indices;
    const pb_axes *sum = s->operand->of.sum;
    pb_index own = stride_of(s, s->access.offset, w->variable);
    for (int32_t axis = sum->variables.rank - 2; axis >= 0; axis--) {
        pb_index tap = sum->variables.at[axis];
        pb_index stride = stride_of(s, s->unexplained, tap);
        int64_t own_size = pb_larger(1, pb_index_typical(indices, own));
        int64_t size = pb_larger(1, pb_index_typical(indices, stride));
        int64_t unit = pb_greatest_common_divisor(own_size, size);
        int64_t step = own_size / unit;
        int64_t dilation = size / unit;
        if (step <= LONGEST_STEP && dilation <= longest_offset &&
            pb_index_at(indices, tap)->high <= longest_offset / dilation &&
            pb_index_times(indices, own, dilation) == pb_index_times(indices, stride, step)) {
            w->axis.step = step;
            w->axis.offset = pb_index_times(indices, tap, dilation);
            return;
        }
    }
    w->axis.step = 1;
}

/* The batch may move a window as well, as the phases of a transposed convolution do. */
static bool is_only_of_taps(const study *s, pb_index offset) {
    const pb_axes *sum = s->operand->of.sum;
    const pb_axes *batch = &s->operand->of.plan->batch;
    for (int32_t axis = 0; axis < batch->variables.rank; axis++) {
        offset = pb_index_substitute(s->indices, offset, &batch->variables.at[axis], &s->zero, 1);
    }
    for (int32_t axis = 0; axis < sum->variables.rank - 1; axis++) {
        offset = pb_index_substitute(s->indices, offset, &sum->variables.at[axis], &s->zero, 1);
    }
    return offset == s->zero;
}

int64_t pb_hopper_corner_limit(int32_t positions) {
    return INT64_C(1) << (CORNER_BITS / positions - 1);
}

static bool add_window(study *s, pb_index variable, pb_index count, int32_t positions) {
    pb_index_pool *indices = s->indices;
    int64_t corner_limit = pb_hopper_corner_limit(positions);
    window w = {variable, {.offset = s->zero}};
    pb_index last = PB_NO_INDEX;
    if (!read_guard(s, &w, &last)) {
        return false;
    }
    if (w.axis.step == 0) {
        adopt_taps(s, &w, 2 * corner_limit - 1);
    }

    const pb_index_node *offset = pb_index_at(indices, w.axis.offset);
    pb_index last_start = pb_index_times(indices, pb_index_plus(indices, count, -1), w.axis.step);
    last = last ? last : pb_index_plus(indices, last_start, offset->high);
    w.axis.extent = pb_index_plus(indices, last, w.axis.lower + 1);
    w.axis.corner =
        pb_index_plus(indices, pb_index_times(indices, variable, w.axis.step), w.axis.lower);
    w.axis.stride = pb_index_div(indices, stride_of(s, s->access.offset, variable),
                                 pb_index_constant(indices, w.axis.step));
    w.axis.upper = pb_index_sub(indices, last_start, last);
    const pb_index_node *upper = pb_index_at(indices, w.axis.upper);
    return w.axis.step <= LONGEST_STEP && is_only_of_taps(s, w.axis.offset) && offset->low >= 0 &&
           offset->high < 2 * corner_limit && w.axis.lower >= -corner_limit &&
           w.axis.lower < corner_limit && upper->low >= -corner_limit &&
           upper->high < corner_limit && pb_index_at(indices, w.axis.extent)->low >= 1 &&
           add_axis(s, w.axis);
}

/* The outermost free axis is the images, unless `has_images` is false and one is made up. */
static bool study_pixels(study *s, bool has_images) {
    const pb_axes *free = s->operand->of.free;
    int32_t positions = free->variables.rank - has_images;
    s->operand->layout = PB_HOPPER_PIXELS;
    if (positions < 1 || positions > PB_TENSOR_MAP_MAX_RANK - 2 ||
        !add_variable(s, last_variable(s, s->operand->of.sum),
                      last_extent(s, s->operand->of.sum))) {
        return false;
    }
    for (int32_t axis = free->variables.rank - 1; axis >= has_images; axis--) {
        if (!add_window(s, free->variables.at[axis], free->extents.at[axis], positions)) {
            return false;
        }
    }
    return has_images ? add_variable(s, free->variables.at[0], free->extents.at[0])
                      : add_variable(s, s->zero, s->one);
}

typedef enum attempt {
    AS_TILES,
    AS_IMAGES,
    AS_ONE_IMAGE,
} attempt;

/* The axes must explain every variable in the address, and every condition of the guard. */
static bool try_layout(pb_index_pool *indices, attempt way, pb_hopper_operand *operand) {
    pb_access access = operand->of.access;
    study s = {indices,
               operand,
               access,
               pb_index_constant(indices, 0),
               pb_index_constant(indices, 1),
               access.offset,
               PB_NEW(indices->arena, bool, access.guard.count)};
    operand->rank = 0;
    operand->layout = PB_HOPPER_ALONG_SUM;
    bool has_gates = operand->of.plan->has_gates && operand->of.number == 1;
    bool fits = way == AS_TILES ? operand->of.free->variables.rank <= 1 + has_gates &&
                                      study_tiles(&s, &operand->of.plan->batch)
                                : study_pixels(&s, way == AS_IMAGES);
    for (int32_t i = 0; i < access.guard.count; i++) {
        fits &= s.is_condition_used[i];
    }
    const pb_index_node *start = pb_index_at(indices, s.unexplained);
    operand->start = s.unexplained;
    return fits && !start->has_variables && start->low >= 0 && start->divisor % ALIGNMENT == 0;
}

bool pb_hopper_map_operand(pb_schedule *schedule, const pb_plan *plan, int32_t number,
                           pb_hopper_operand *operand) {
    pb_index_pool *indices = schedule->indices;
    pb_matrix of = pb_matrix_of(schedule, plan, number);
    *operand =
        (pb_hopper_operand){of, of.is_weights || pb_gpu_is_early(schedule, plan, of.operand->term),
                            .storage = of.access.storage};
    return of.is_weights ||
           (of.kind == PB_MATRIX_STRIDED &&
            (try_layout(indices, AS_TILES, operand) || try_layout(indices, AS_IMAGES, operand) ||
             try_layout(indices, AS_ONE_IMAGE, operand)));
}

/* ---- Emitting ---- */

/* The shape in which steps count through a sum. */
static pb_tuple step_shape(pb_index_pool *indices, const pb_axes *sum, int64_t depth) {
    pb_tuple shape = sum->extents;
    if (shape.rank > 0) {
        shape.at[shape.rank - 1] = pb_index_ceiling_div(indices, shape.at[shape.rank - 1], depth);
    }
    return shape;
}

pb_index pb_hopper_steps(pb_index_pool *indices, const pb_axes *sum, int64_t depth) {
    pb_tuple shape = step_shape(indices, sum, depth);
    return pb_shape_size(indices, &shape);
}

/* The axes of packed weights. Together PLACE and the two after it are a line of a group. */
enum {
    BATCH,
    RUN,
    STEP,
    GROUP,
    PLACE,
    THREAD,
    ELEMENT,
    DEPTH,
    PACKED_RANK
};

/* A sum's last axis is the run, and the others count its runs. */
typedef struct runs {
    pb_axes outer, last;
} runs;

/* The same whatever the tile. Line 8j + 2t + e of a group makes the sums that thread t holds as
 * element e of its pair j. The packing points into *sum. */
static pb_packing packing_of(pb_index_pool *indices, const pb_matrix *weights, bool is_permuted,
                             runs *sum) {
    sum->outer = *weights->sum;
    sum->last = pb_axes_take(indices, &sum->outer, sum->outer.extents.rank - 1);
    pb_index four = pb_index_constant(indices, 4);
    return (pb_packing){
        PACKED_RANK,
        {pb_gpu_batch_digit(indices, weights),
         {&sum->outer, pb_axes_size(indices, &sum->outer), RUN},
         {&sum->last, pb_axes_tiles(indices, &sum->last, PB_HOPPER_LINE), STEP},
         {weights->free, pb_axes_tiles(indices, weights->free, PB_HOPPER_GROUP), GROUP},
         {weights->free, four, is_permuted ? THREAD : PLACE},
         {weights->free, four, is_permuted ? PLACE : THREAD},
         {weights->free, pb_index_constant(indices, 2), ELEMENT},
         {&sum->last, pb_index_constant(indices, PB_HOPPER_LINE), DEPTH}}};
}

pb_operand pb_hopper_packed_operand(pb_schedule *schedule, const pb_matrix *weights) {
    runs sum;
    pb_packing packing = packing_of(schedule->indices, weights, true, &sum);
    return pb_packed_operand(schedule, weights, &packing);
}

/* As a map of [batch][step][free][line]. `at` is the hooks' batch, free and step. */
static pb_hopper_operand pack(pb_kernel *kernel, const pb_hopper_operand *operand, bool is_permuted,
                              const pb_tuple *at) {
    pb_index_pool *indices = kernel->indices;
    runs sum;
    pb_packing packing = packing_of(indices, &operand->of, is_permuted, &sum);
    pb_tuple shape = pb_packing_shape(&packing);
    pb_hopper_operand packed = *operand;
    packed.storage = pb_pack_weights(kernel->schedule, &operand->of, &packing);
    packed.start = pb_index_constant(indices, 0);
    packed.rank = pb_index_equals(indices, shape.at[BATCH], 1) ? 3 : 4;
    pb_index extents[] = {shape.at[DEPTH],
                          pb_index_times(indices, shape.at[GROUP], PB_HOPPER_GROUP),
                          pb_index_mul(indices, shape.at[RUN], shape.at[STEP]), shape.at[BATCH]};
    pb_index corners[] = {packed.start, at->at[1], at->at[2], at->at[0]};
    pb_index stride = pb_index_constant(indices, 1);
    for (int32_t axis = 0; axis < packed.rank; axis++) {
        packed.axes[axis] = (pb_hopper_axis){extents[axis], stride, corners[axis]};
        stride = pb_index_mul(indices, stride, extents[axis]);
    }
    return packed;
}

static void write_tensor_map(pb_kernel *kernel, const char *name, const pb_hopper_operand *operand,
                             pb_hopper_cut cut) {
    pb_index_pool *indices = kernel->indices;
    bool is_pixels = operand->layout == PB_HOPPER_PIXELS;
    int64_t lines = (operand->layout == PB_HOPPER_ALONG_FREE ? cut.depth : cut.size) / cut.sharers;
    pb_index recipe[PB_TENSOR_MAP_HEADER_FIELDS + PB_TENSOR_MAP_MAX_RANK * PB_TENSOR_AXIS_FIELDS];
    recipe[PB_TENSOR_MAP_PIXELS] = pb_index_constant(indices, is_pixels ? lines : 0);
    recipe[PB_TENSOR_MAP_ELEMENT_BYTES] = pb_index_constant(indices, ELEMENT_BYTES);
    recipe[PB_TENSOR_MAP_SWIZZLE_BYTES] = pb_index_constant(indices, PB_HOPPER_LINE_BYTES);
    pb_index *fields = recipe + PB_TENSOR_MAP_HEADER_FIELDS;
    for (int32_t i = 0; i < operand->rank; i++, fields += PB_TENSOR_AXIS_FIELDS) {
        const pb_hopper_axis *axis = &operand->axes[i];
        int64_t box = i == 0 ? PB_HOPPER_LINE : i == 1 && !is_pixels ? lines : 1;
        fields[PB_TENSOR_AXIS_EXTENT] = axis->extent;
        fields[PB_TENSOR_AXIS_STRIDE] = pb_index_times(indices, axis->stride, ELEMENT_BYTES);
        fields[PB_TENSOR_AXIS_BOX] = pb_index_constant(indices, box);
        fields[PB_TENSOR_AXIS_STEP] = pb_index_constant(indices, pb_larger(axis->step, 1));
        fields[PB_TENSOR_AXIS_LOWER] = pb_index_constant(indices, axis->lower);
        fields[PB_TENSOR_AXIS_UPPER] = axis->upper ? axis->upper : pb_index_constant(indices, 0);
    }
    pb_kernel_tensor_map(kernel, name, operand->storage, operand->start, PB_READS, recipe,
                         (int32_t)(fields - recipe));
}

/* A tile may start past the end of the free axes. It then reads zeros, beyond the outermost; but if
 * that is a position, where a box must start between the corners, it wraps round. */
static void bind_free(pb_kernel *kernel, pb_hook *hook, const pb_axes *free, pb_index position,
                      bool is_one_image) {
    for (int32_t axis = free->variables.rank - 1; axis >= 0; axis--) {
        pb_index extent = free->extents.at[axis];
        bool wraps = axis > 0 || is_one_image;
        pb_hook_bind(kernel, hook, free->variables.at[axis],
                     wraps ? pb_index_mod(kernel->indices, position, extent) : position);
        position = pb_index_div(kernel->indices, position, extent);
    }
}

void pb_hopper_write_operand(pb_kernel *kernel, const char *name, const char *type,
                             const pb_hopper_operand *operand, pb_hopper_cut cut) {
    static const char *const layout_names[] = {"ALONG_SUM", "PIXELS", "ALONG_FREE"};
    pb_index_pool *indices = kernel->indices;
    pb_index free_end = pb_index_plus(indices, pb_axes_size(indices, operand->of.free),
                                      2 * pb_larger(LARGEST_TILE, cut.size));
    pb_tuple steps = step_shape(indices, operand->of.sum, cut.depth);
    pb_hook hook = {0};
    pb_hook_axes(kernel, &hook, &kernel->plan->batch);
    pb_index free = pb_hook_parameter(kernel, &hook, free_end);
    pb_index step = pb_hook_parameter(kernel, &hook, pb_shape_size(indices, &steps));
    pb_hopper_operand source = operand->of.is_weights
                                   ? pack(kernel, operand, cut.is_permuted, &hook.parameters)
                                   : *operand;
    write_tensor_map(kernel, name, &source, cut);

    bool is_pixels = source.layout == PB_HOPPER_PIXELS;
    bind_free(kernel, &hook, source.of.free, free,
              is_pixels && source.rank - 2 == source.of.free->variables.rank);
    pb_tuple point = pb_unflatten(indices, step, &steps);
    for (int32_t axis = 0; axis < point.rank; axis++) {
        pb_hook_bind(
            kernel, &hook, source.of.sum->variables.at[axis],
            pb_index_times(indices, point.at[axis], axis == point.rank - 1 ? cut.depth : 1));
    }

    pb_text hooks = {.arena = kernel->arena};
    for (int32_t i = 0; i < (is_pixels ? 2 * source.rank - 2 : source.rank); i++) {
        bool is_corner = i < source.rank;
        int32_t axis = is_corner ? i : i - source.rank + 1;
        const char *hook_name =
            pb_format(kernel->arena, "%s_%s_%d", name, is_corner ? "corner" : "offset", axis);
        pb_kernel_index_hook(kernel, hook_name, &hook,
                             is_corner ? source.axes[axis].corner : source.axes[axis].offset);
        pb_print(&hooks, ", %s", hook_name);
    }
    pb_kernel_define(kernel, type,
                     "operand<&arguments::%s, %s, %s, %" PRId64 ", %" PRId64 ", %" PRId64 ", %d%s>",
                     name, layout_names[source.layout], source.is_early ? "EARLY" : "LATE",
                     cut.size, cut.depth, cut.sharers, source.rank, pb_text_string(&hooks));
}
