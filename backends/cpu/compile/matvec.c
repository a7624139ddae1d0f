/* The method of kernels/matvec.c. */
#include "base/integer.h"
#include "cpu/compile/contract.h"
#include "cpu/compile/emit.h"
#include "cpu/compile/machine.h"

enum {
    STREAMS = 2,              /* more of them gain nothing, and make fewer tasks */
    TASK_ROWS = 8,            /* where a symbolic size turns out to be more than one */
    FEWEST_WEIGHTS = 1 << 17, /* fewer take about as long as a launch */
};

/* A strip is a panel of so many vectors, or one vector of columns that are not packed. */
PB_SETTINGS(matvec_settings, strip_vectors, right_operand);

/* The load of an operand that at most widens it. */
static bool find_load(pb_term_pool *terms, pb_term term, pb_access *access) {
    const pb_term_node *node = pb_term_at(terms, term);
    term = node->kind == PB_TERM_OP && node->op == PB_CAST && node->type == PB_F32
               ? node->operands[0]
               : term;
    return pb_type_widened(pb_term_type(terms, term)) == PB_F32 &&
           pb_term_is_access(terms, term, access) && access->guard.count == 0;
}

/* Gives the type of its elements. */
static pb_type write_right(pb_kernel *kernel, const pb_cpu_contraction *way,
                           int64_t strip_columns) {
    pb_kernel_constant(kernel, "IS_PACKED", way->right_is_packed);
    if (pb_cpu_pairs_vectors(way)) {
        pb_kernel_constant(kernel, "PAIRS_VECTORS", 1);
    }
    if (way->right_is_packed) {
        pb_cpu_write_panels(kernel, way, strip_columns);
        return way->panel_type;
    }
    pb_access access = {0};
    find_load(kernel->terms, way->right.operand->term, &access);
    pb_kernel_pointer(kernel, "right", access.storage, PB_READS);
    pb_hook column = {0};
    pb_hook_axes(kernel, &column, way->right.free);
    pb_index along = pb_axes_position(kernel->indices, way->right.sum);
    pb_kernel_index_hook(kernel, "right_offset", &column,
                         pb_index_sub(kernel->indices, access.offset, along));
    return kernel->schedule->storages.items[access.storage].type;
}

static void emit(pb_kernel *kernel, const void *settings) {
    const matvec_settings *chosen = settings;
    const pb_plan *plan = kernel->plan;
    pb_index_pool *indices = kernel->indices;
    pb_cpu_contraction way = pb_cpu_arrange(kernel->schedule, plan, chosen->right_operand);
    int64_t strip_columns = chosen->strip_vectors * way.width;
    int64_t depth = pb_axes_most(indices, &plan->inner);
    int64_t columns = pb_axes_most(indices, way.right.free);
    int64_t task_rows = pb_smaller(pb_axes_most(indices, way.left.free), TASK_ROWS);
    pb_cpu_begin(kernel, way.width);
    pb_kernel_size(kernel, "ROWS", pb_axes_size(indices, way.left.free));
    pb_kernel_constant(kernel, "COLUMNS", columns);
    pb_kernel_constant(kernel, "DEPTH", depth);
    pb_kernel_constant(kernel, "TASK_ROWS", task_rows);
    pb_type type = write_right(kernel, &way, strip_columns);
    pb_cpu_define_tile(kernel, STREAMS, chosen->strip_vectors, PB_F32, type, 0);
    pb_kernel_constant(kernel, "MAY_STAY_CACHED",
                       depth * columns * (int64_t)pb_type_size(type) <= PB_CPU_CACHED_BYTES);

    pb_hook left = {"left", .result = pb_term_cast(kernel->terms, way.left.operand->term, PB_F32)};
    pb_hook_axes(kernel, &left, way.left.free);
    pb_cpu_lane_hook(kernel, left, &plan->inner, PB_NO_TERM);

    pb_hook store = {"store", .stores = plan->stores};
    pb_hook_axes(kernel, &store, way.left.free);
    pb_hook_take(kernel, &store, pb_term_given(kernel->terms, PB_F32, 0), true);
    pb_cpu_lane_hook(kernel, store, way.right.free, PB_NO_TERM);

    pb_index tasks = pb_index_mul(indices, pb_axes_tiles(indices, way.left.free, task_rows),
                                  pb_axes_tiles(indices, way.right.free, STREAMS * strip_columns));
    pb_cpu_finish(kernel, "cpu/kernels/matvec.c", tasks,
                  task_rows * pb_round_up(depth, way.width) * (int64_t)sizeof(float));
}

static const pb_method method = {"matvec", PB_WITH_SETTINGS(matvec_settings), .emit = emit};

/* Whether each column is one run of whole vectors. */
static bool lies_along_sum(pb_schedule *schedule, const pb_cpu_contraction *way) {
    pb_index_pool *indices = schedule->indices;
    const pb_axes *sum = way->right.sum;
    pb_access access;
    return sum->extents.rank == 1 && pb_axes_most(indices, sum) % way->width == 0 &&
           find_load(&schedule->terms, way->right.operand->term, &access) &&
           pb_runs_along(indices, access.offset, sum);
}

bool pb_cpu_propose_matvec(pb_candidates *list, const pb_cpu_contraction *way,
                           int64_t panel_vectors) {
    pb_schedule *schedule = list->schedule;
    pb_index_pool *indices = schedule->indices;
    const pb_plan *plan = way->left.plan;
    if (plan->accumulator != PB_F32 || plan->batch.extents.rank > 0 ||
        pb_axes_planned(indices, way->left.free) > 1 || pb_axes_most(indices, way->left.free) < 1 ||
        !pb_shape_is_static(indices, &way->right.free->extents) ||
        !pb_shape_is_static(indices, &plan->inner.extents)) {
        return false;
    }
    matvec_settings chosen = {way->right_is_packed ? panel_vectors : 1, way->right.number};
    int64_t depth = pb_axes_most(indices, &plan->inner);
    int64_t columns = pb_axes_most(indices, way->right.free);
    int64_t tasks = columns / (STREAMS * chosen.strip_vectors * way->width);
    bool has_floats = way->right_is_packed ? pb_type_widened(way->panel_type) == PB_F32
                                           : lies_along_sum(schedule, way);
    return has_floats && depth <= PB_CPU_LONG_DEPTH && depth * columns >= FEWEST_WEIGHTS &&
           tasks >= pb_cpu_machine_of(schedule->target)->cores &&
           pb_offer(list, &method, plan, &chosen, 1);
}
