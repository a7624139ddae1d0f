/* Arithmetic costs the same along any axis, so the choice comes down to memory: an access whose
 * lanes are neighbours, or all the same, is one instruction, and any other is several a lane. */
#include "cpu/compile/lanes.h"

#include <math.h>

#include "base/integer.h"
#include "cpu/compile/emit.h"
#include "cpu/compile/machine.h"

enum {
    SCATTERED_LANE_COST = 3,  /* an address, a load or store, and an insertion or extraction */
    INDEXED_STORE_WEIGHT = 3, /* each lane also loads its subscript, and checks it */
    BORDER_CHUNKS = 2,        /* of a row, in which a guard is tested lane by lane */
    LOOP_COST = 8,            /* finding a row's addresses and starting along it */

    /* A few microseconds: long beside the cost of claiming a task, short enough to share. */
    SMALLEST_TASK_COST = 16384,
    MOST_TASKS = 256,

    /* A transposing tile uses the whole of each cache line that it touches, and fits the first
     * cache even when a power-of-two stride puts those lines in few sets. */
    TRANSPOSED_ROWS = 64,
    TRANSPOSED_COLUMNS = 16,
};

/* Of work on a vector of 64-bit lanes that takes two registers. It is more than twice, since
 * compilers pass such vectors through memory. */
static const double split_long_weight = 4;

/* A chunk of lanes, somewhere along some axes. */
typedef struct chunk {
    pb_index_pool *indices;
    const pb_axes *axes;
    pb_tuple point;
    pb_index lane;
    double scattered_cost;
    double border_share; /* of the chunks, that straddle an end of a guard */
    bool is_tail;
    double long_weight;
} chunk;

static pb_index in_chunk(const chunk *at, pb_index index) {
    return pb_index_substitute(at->indices, index, at->axes->variables.at, at->point.at,
                               at->point.rank);
}

static bool varies(const chunk *at, pb_index index) {
    return pb_index_uses(at->indices, in_chunk(at, index), at->lane);
}

static double guard_cost(const chunk *at, pb_guard guard) {
    double cost = 0;
    for (int32_t i = 0; i < guard.count; i++) {
        pb_index condition = in_chunk(at, guard.conditions[i]);
        bool is_linear = pb_index_stride(at->indices, condition, at->lane) != PB_NO_INDEX;
        double share = is_linear && !at->is_tail ? at->border_share : 1;
        cost += varies(at, guard.conditions[i]) ? 1 + share * at->scattered_cost : 1;
    }
    return cost;
}

static double access_cost(const chunk *at, pb_index offset) {
    pb_index stride = pb_index_stride(at->indices, in_chunk(at, offset), at->lane);
    bool is_contiguous = stride && pb_index_equals(at->indices, stride, 1) && !at->is_tail;
    return is_contiguous || !varies(at, offset) ? 1 : at->scattered_cost;
}

static double term_cost(const chunk *at, const pb_term_node *node) {
    switch (node->kind) {
    case PB_TERM_LOAD:
    case PB_TERM_INDEX:
        return access_cost(at, node->index);
    case PB_TERM_GUARD:
        return guard_cost(at, node->guard);
    case PB_TERM_OP:
        return pb_scalar_infos[node->op].cost;
    default:
        return 0;
    }
}

static pb_term_vector terms_of(pb_schedule *schedule, const pb_cpu_work *work) {
    pb_term_vector roots = pb_stored_values(schedule->arena, work->results, work->stores);
    return pb_term_closure(&schedule->terms, roots.items, roots.count);
}

pb_cpu_touch_vector pb_cpu_touches(pb_schedule *schedule, const pb_cpu_work *work) {
    pb_cpu_touch_vector touches = {0};
    PB_EACH (store, work->stores) {
        PB_PUSH(schedule->arena, touches, {store->storage, store->offset, PB_WRITES});
    }
    pb_term_vector terms = terms_of(schedule, work);
    PB_EACH (term, terms) {
        const pb_term_node *node = pb_term_at(&schedule->terms, *term);
        if (node->kind == PB_TERM_LOAD) {
            PB_PUSH(schedule->arena, touches, {node->number, node->index, PB_READS});
        }
    }
    return touches;
}

static bool differs_by_lane(pb_schedule *schedule, const chunk *at, pb_term term) {
    for (int32_t i = 0; i < at->point.rank; i++) {
        if (pb_term_uses(&schedule->terms, term, at->axes->variables.at[i])) {
            return true;
        }
    }
    return false;
}

/* A subscript that differs from lane to lane scatters every load that uses it. */
static double subscript_cost(pb_schedule *schedule, const chunk *at, pb_term subscript) {
    return differs_by_lane(schedule, at, subscript) ? 2 * at->scattered_cost : 1;
}

static bool gathers(pb_schedule *schedule, const chunk *at, pb_term_vector terms) {
    bool found = false;
    PB_EACH (term, terms) {
        found |= pb_term_at(&schedule->terms, *term)->kind == PB_TERM_SUBSCRIPT &&
                 differs_by_lane(schedule, at, *term);
    }
    return found;
}

/* Where lanes gather, most i64 are positions, which the printer narrows to 32 bits. */
static double weight_of(pb_schedule *schedule, const chunk *at, pb_term term, bool is_gather) {
    pb_type type = pb_term_type(&schedule->terms, term);
    bool is_long =
        type == PB_F64 || (type == PB_I64 && !is_gather && differs_by_lane(schedule, at, term));
    return is_long ? at->long_weight : 1;
}

static double chunk_cost(pb_schedule *schedule, const pb_cpu_work *work, const chunk *at) {
    double cost = 1;
    pb_term_vector terms = terms_of(schedule, work);
    bool is_gather = gathers(schedule, at, terms);
    PB_EACH (term, terms) {
        const pb_term_node *node = pb_term_at(&schedule->terms, *term);
        cost += node->kind == PB_TERM_SUBSCRIPT
                    ? subscript_cost(schedule, at, *term)
                    : weight_of(schedule, at, *term, is_gather) * term_cost(at, node);
    }
    /* A scattered store is worse than a scattered load: each line is read and written back. */
    PB_EACH (store, work->stores) {
        pb_term place = pb_term_index(&schedule->terms, store->offset);
        bool is_indexed = gathers(schedule, at, pb_term_dependencies(&schedule->terms, place));
        double access =
            is_indexed ? INDEXED_STORE_WEIGHT * at->scattered_cost : access_cost(at, store->offset);
        cost += 1.5 * weight_of(schedule, at, store->value, is_gather) * access +
                guard_cost(at, store->guard);
    }
    return cost;
}

double pb_cpu_lane_cost(pb_schedule *schedule, const pb_cpu_work *work, const pb_axes *axes,
                        int64_t width) {
    pb_index_pool *indices = schedule->indices;
    pb_index lanes = pb_index_constant(indices, width);
    pb_index chunks = pb_axes_tiles(indices, axes, width);
    pb_index number = pb_index_variable(indices, PB_FIRST_BACKEND_VARIABLE, chunks);
    int64_t points = pb_axes_typical(indices, axes);
    if (points == 0) {
        return LOOP_COST;
    }
    chunk at = {indices, axes, .scattered_cost = (double)(SCATTERED_LANE_COST * width)};
    at.long_weight = 2 * width > pb_cpu_machine_of(schedule->target)->width ? split_long_weight : 1;
    at.border_share = fmin(1, BORDER_CHUNKS * (double)width / (double)points);
    at.lane = pb_index_variable(indices, PB_FIRST_BACKEND_VARIABLE + 1, lanes);
    pb_index position = pb_position_in_tile(indices, number, width, at.lane);
    at.point = pb_unflatten(indices, position, &axes->extents);

    int64_t whole_chunks = points / width;
    double cost = LOOP_COST + (double)whole_chunks * chunk_cost(schedule, work, &at);
    if (points % width != 0) {
        at.is_tail = true;
        at.scattered_cost = (double)(SCATTERED_LANE_COST * (points % width));
        cost += chunk_cost(schedule, work, &at);
    }
    return cost;
}

/* The last axis and the widest vectors win a tie. */
pb_cpu_lanes pb_cpu_choose_lanes(pb_schedule *schedule, const pb_cpu_work *work,
                                 const pb_axes *axes) {
    pb_cpu_lanes best = {.cost = INFINITY};
    for (int32_t axis = (int32_t)pb_larger(axes->extents.rank - 1, 0); axis >= 0; axis--) {
        pb_cpu_lanes lanes = {axis, .rest = *axes,
                              .width = pb_cpu_machine_of(schedule->target)->width};
        lanes.along = pb_axes_take(schedule->indices, &lanes.rest, axis);
        for (; lanes.width >= PB_CPU_NARROWEST_WIDTH; lanes.width /= 2) {
            lanes.cost = (double)pb_axes_typical(schedule->indices, &lanes.rest) *
                         pb_cpu_lane_cost(schedule, work, &lanes.along, lanes.width);
            best = lanes.cost < best.cost ? lanes : best;
        }
    }
    return best;
}

/* ---- Tasks ---- */

int64_t pb_cpu_task_items(double count, double cost) {
    double tasks = fmin(floor(cost / SMALLEST_TASK_COST), MOST_TASKS);
    /* One task gets more than there are, so that a size beyond the typical is not cut up too
     * finely. */
    double share =
        tasks <= 1 ? fmax(SMALLEST_TASK_COST / fmax(cost, 1), 1) : exp2(-floor(log2(tasks)));
    return (int64_t)fmin(ceil(fmax(count, 1) * share), 0x1p62);
}

/* The place in `lanes->rest` of an axis that some access runs along in place of the lanes, or -1.
 */
static int32_t find_crossing_axis(pb_schedule *schedule, const pb_cpu_work *work,
                                  const pb_cpu_lanes *lanes) {
    pb_index_pool *indices = schedule->indices;
    pb_cpu_touch_vector touches = pb_cpu_touches(schedule, work);
    PB_EACH (touch, touches) {
        for (int32_t axis = 0; axis < lanes->rest.extents.rank; axis++) {
            pb_index down = pb_index_stride(indices, touch->offset, lanes->rest.variables.at[axis]);
            if (down && pb_index_equals(indices, down, 1) &&
                pb_axes_last_stride(indices, touch->offset, &lanes->along) >= TRANSPOSED_COLUMNS) {
                return axis;
            }
        }
    }
    return -1;
}

pb_cpu_sweep pb_cpu_choose_sweep(pb_schedule *schedule, const pb_cpu_work *work,
                                 const pb_cpu_lanes *lanes, double cost, int64_t group) {
    int64_t rows = pb_axes_typical(schedule->indices, &lanes->rest);
    int64_t row_chunks =
        pb_ceiling_divide(pb_axes_planned(schedule->indices, &lanes->along), lanes->width);
    int64_t chunks = pb_cpu_task_items((double)rows * (double)row_chunks, cost);
    pb_cpu_sweep sweep = {lanes->axis, lanes->width, .task_rows = pb_larger(chunks / row_chunks, 1),
                          .task_chunks = chunks, .group = group};
    int32_t crossing = find_crossing_axis(schedule, work, lanes);
    if (crossing >= 0 && sweep.task_rows < rows) {
        sweep.transposes = true;
        sweep.crossing_axis = crossing;
        sweep.task_chunks = pb_ceiling_divide(TRANSPOSED_COLUMNS, lanes->width);
        sweep.task_rows =
            pb_round_up(pb_ceiling_divide(chunks, sweep.task_chunks), TRANSPOSED_ROWS);
    }
    sweep.task_chunks = pb_round_up(sweep.task_chunks, group);
    return sweep;
}

pb_index pb_cpu_begin_sweep(pb_kernel *kernel, const pb_cpu_sweep *sweep, pb_hook *hook,
                            pb_axes *along) {
    pb_index_pool *indices = kernel->indices;
    pb_axes batch = {0};
    pb_axes rows = kernel->plan->rows;
    *along = pb_axes_take(indices, &rows, (int32_t)sweep->axis);
    if (sweep->transposes) {
        batch = rows;
        rows = pb_axes_take(indices, &batch, (int32_t)sweep->crossing_axis);
    }

    pb_cpu_begin(kernel, sweep->width);
    pb_kernel_size(kernel, "ROWS", pb_axes_size(indices, &rows));
    pb_kernel_size(kernel, "COLUMNS", pb_axes_size(indices, along));
    pb_kernel_task_size(kernel, "TASK_ROWS", sweep->task_rows, pb_axes_size(indices, &rows));
    pb_kernel_task_size(kernel, "TASK_CHUNKS", sweep->task_chunks,
                        pb_axes_tiles(indices, along, sweep->width));
    pb_kernel_constant(kernel, "GROUP", sweep->group);
    pb_hook_axes(kernel, hook, &batch);
    pb_hook_axes(kernel, hook, &rows);

    pb_index tiles = pb_index_mul(indices, pb_axes_tiles(indices, &rows, sweep->task_rows),
                                  pb_axes_tiles(indices, along, sweep->task_chunks * sweep->width));
    return pb_index_mul(indices, pb_axes_size(indices, &batch), tiles);
}
