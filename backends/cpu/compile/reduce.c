/* The methods of the two reduce skeletons: lanes run along each row, or across the rows,
 * whichever costs less. Rows that are too few to share among threads are split first. */

#include <math.h>

#include "base/integer.h"
#include "cpu/compile/emit.h"
#include "cpu/compile/lanes.h"
#include "cpu/compile/machine.h"
#include "cpu/compile/selectors.h"

enum {
    FOLD_COST = 24, /* of combining a vector's lanes; mostly latency */
    MOST_CHAINS = 4,
    DEAR_OPERATION = 8, /* it costs several times as much as a store and a load */
    MOST_KEPT_BYTES =
        1 << 20, /* even from the last cache, they come sooner than it is done again */

    /* Instructions that a loop may be unrolled to. A window of 5 x 5 with its guards fits. */
    UNROLL_BUDGET = 400,
    LONG_STEP = 64,        /* instructions, which hide an accumulator's latency by themselves */
    LONGEST_UNROLLED = 16, /* a longer axis is no window's, and has no guards to fold */

    /* Given values from here on are free for a skeleton's own hooks. */
    FIRST_FREE_GIVEN = 1 << 20,
};

/* ---- Emitting ---- */

static pb_type type_of(pb_kernel *kernel, const pb_reduction *reduction) {
    return pb_term_type(kernel->terms, reduction->operand);
}

static pb_term identity_of(pb_kernel *kernel, const pb_reduction *reduction) {
    pb_type type = type_of(kernel, reduction);
    return pb_term_constant(kernel->terms, type, pb_scalar_identity(reduction->combiner, type));
}

/* The multiplication, if a reduction is a sum of f32 products; else NULL. */
static const pb_term_node *product_in(pb_kernel *kernel, const pb_reduction *reduction) {
    const pb_term_node *node = pb_term_at(kernel->terms, reduction->operand);
    bool is_product = node->kind == PB_TERM_OP && node->op == PB_MUL && node->type == PB_F32;
    return is_product && reduction->combiner == PB_ADD ? node : NULL;
}

static bool is_square(const pb_term_node *product) {
    return product->operands[0] == product->operands[1];
}

/* As kernels/reduce.h names them. */
static const char *step_of(const pb_term_node *product) {
    return !product ? "COMBINE" : is_square(product) ? "ADD_SQUARE" : "ADD_PRODUCT";
}

static void print_combiner(pb_kernel *kernel, const pb_reduction *reduction, int32_t number) {
    pb_term a = pb_term_given(kernel->terms, type_of(kernel, reduction), FIRST_FREE_GIVEN);
    pb_term b = pb_term_given(kernel->terms, type_of(kernel, reduction), FIRST_FREE_GIVEN + 1);
    pb_hook hook = {
        .name = pb_format(kernel->arena, "combine_%d", number),
        .result = pb_term_op(kernel->terms, reduction->combiner, a, b, PB_NO_TERM),
    };
    pb_hook_lanes(kernel, &hook, kernel->width);
    pb_hook_take(kernel, &hook, a, true);
    pb_hook_take(kernel, &hook, b, true);
    pb_kernel_hook(kernel, &hook);
}

/* Lists the reductions for the skeleton, and makes their results the inputs of *hook. Each
 * accumulator takes `steps` terms. */
static void declare_reductions(pb_kernel *kernel, pb_index steps, bool per_lane, pb_hook *hook) {
    const pb_plan *plan = kernel->plan;
    pb_text list = {.arena = kernel->arena};
    pb_text fields = {.arena = kernel->arena};
    for (int32_t k = 0; k < plan->reductions.count; k++) {
        const pb_reduction *reduction = &plan->reductions.items[k];
        pb_type type = type_of(kernel, reduction);
        pb_bits identity = pb_scalar_identity(reduction->combiner, type);
        pb_print(&list, " X(%d, %s, %s, %s)", k, pb_type_name(type),
                 pb_kernel_literal(kernel, type, identity), step_of(product_in(kernel, reduction)));
        pb_print(&fields, "%s(r).result_%d", k > 0 ? ", " : "", k);
        pb_hook_take(kernel, hook, pb_term_given(kernel->terms, type, k), per_lane);
        print_combiner(kernel, reduction, k);
        pb_kernel_constant(kernel, pb_format(kernel->arena, "IS_LONG_%d", k),
                           pb_is_long_sum(kernel->terms, reduction, steps));
    }
    pb_kernel_define(kernel, "REDUCTIONS(X)", "%s", pb_text_string(&list));
    pb_kernel_define(kernel, "GIVEN(r)", "%s", pb_text_string(&fields));
}

/* The hooks for each element of a row, which start as `element`. Unless `kept` is none, the stores
 * are given that term. */
static void print_elements(pb_kernel *kernel, pb_hook element, const pb_axes *lanes, bool pads,
                           pb_term kept) {
    const pb_plan *plan = kernel->plan;
    element.stores = (pb_store_vector){0};
    for (int32_t k = 0; k < plan->reductions.count; k++) {
        const pb_reduction *reduction = &plan->reductions.items[k];
        const pb_term_node *product = product_in(kernel, reduction);
        pb_term padding = pads ? identity_of(kernel, reduction) : PB_NO_TERM;
        pb_hook operand = element;
        operand.name = pb_format(kernel->arena, "operand_%d", k);
        operand.result = product ? product->operands[0] : reduction->operand;
        pb_cpu_lane_hook(kernel, operand, lanes, padding);
        if (product && !is_square(product)) {
            operand.name = pb_format(kernel->arena, "factor_%d", k);
            operand.result = product->operands[1];
            pb_cpu_lane_hook(kernel, operand, lanes, padding);
        }
    }
    element.name = "store";
    element.stores = plan->stores;
    if (kept != PB_NO_TERM) {
        pb_hook_take(kernel, &element, kept, true);
    }
    pb_cpu_lane_hook(kernel, element, lanes, PB_NO_TERM);
}

/* `axis` is one of the inner axes. Each row has `chains` accumulators. With
 * `keeps_operand`, the last reduction leaves its operand in scratch memory for the stores. */
PB_SETTINGS(along_settings, axis, width, task_rows, chains, keeps_operand);

static pb_term last_operand(const pb_plan *plan) {
    return plan->reductions.items[plan->reductions.count - 1].operand;
}

/* Of the longest row's operand. Every run along the lanes may end in a partial vector. */
static double kept_bytes(pb_schedule *schedule, const pb_plan *plan, const along_settings *chosen) {
    pb_axes outer = plan->inner;
    pb_axes along = pb_axes_take(schedule->indices, &outer, (int32_t)chosen->axis);
    return (double)pb_axes_most(schedule->indices, &outer) *
           ((double)pb_axes_most(schedule->indices, &along) + (double)chosen->width) *
           (double)pb_type_size(pb_term_type(&schedule->terms, last_operand(plan)));
}

static void emit_along(pb_kernel *kernel, const void *settings) {
    const along_settings *chosen = settings;
    const pb_plan *plan = kernel->plan;
    pb_index_pool *indices = kernel->indices;
    pb_axes outer = plan->inner;
    pb_axes along = pb_axes_take(indices, &outer, (int32_t)chosen->axis);
    pb_cpu_begin(kernel, chosen->width);
    pb_kernel_size(kernel, "ROWS", pb_axes_size(indices, &plan->rows));
    pb_kernel_size(kernel, "OUTER", pb_axes_size(indices, &outer));
    pb_kernel_size(kernel, "LENGTH", pb_axes_size(indices, &along));
    pb_kernel_task_size(kernel, "TASK_ROWS", chosen->task_rows, pb_axes_size(indices, &plan->rows));
    pb_kernel_constant(kernel, "CHAINS", chosen->chains);

    pb_hook row = {.name = "store_row", .stores = plan->row_stores};
    pb_index steps = pb_index_mul(indices, pb_axes_size(indices, &outer),
                                  pb_axes_tiles(indices, &along, chosen->chains * chosen->width));
    pb_hook_axes(kernel, &row, &plan->rows);
    declare_reductions(kernel, steps, false, &row);
    pb_kernel_hook(kernel, &row);

    pb_hook_axes(kernel, &row, &outer);
    pb_kernel_constant(kernel, "KEPT", chosen->keeps_operand ? plan->reductions.count - 1 : -1);
    pb_kernel_define(kernel, "KEPT_TYPE", "%s",
                     pb_type_name(pb_term_type(kernel->terms, last_operand(plan))));
    print_elements(kernel, row, &along, true,
                   chosen->keeps_operand ? last_operand(plan) : PB_NO_TERM);
    pb_cpu_finish(kernel, "cpu/kernels/reduce_along.c",
                  pb_axes_tiles(indices, &plan->rows, chosen->task_rows),
                  chosen->keeps_operand ? (int64_t)kept_bytes(kernel->schedule, plan, chosen) : 0);
}

static void emit_across(pb_kernel *kernel, const void *settings) {
    const pb_cpu_sweep *sweep = settings;
    const pb_plan *plan = kernel->plan;
    pb_index_pool *indices = kernel->indices;
    pb_hook row = {.name = "store_row", .stores = plan->row_stores};
    pb_axes along;
    pb_index tasks = pb_cpu_begin_sweep(kernel, sweep, &row, &along);
    declare_reductions(kernel, pb_axes_size(indices, &plan->inner), true, &row);
    pb_cpu_lane_hook(kernel, row, &along, PB_NO_TERM);

    pb_axes outer = plan->inner;
    pb_axes last = pb_axes_take(indices, &outer, outer.extents.rank - 1);
    pb_kernel_size(kernel, "OUTER", pb_axes_size(indices, &outer));
    pb_kernel_size(kernel, "LENGTH", pb_axes_size(indices, &last));
    pb_kernel_constant(kernel, "OUTER_UNROLL", sweep->outer_unroll);
    pb_kernel_constant(kernel, "LENGTH_UNROLL", sweep->inner_unroll);
    pb_kernel_constant(kernel, "STORES_ELEMENTS", plan->stores.count > 0);

    pb_hook_axes(kernel, &row, &outer);
    pb_hook_axes(kernel, &row, &last);
    print_elements(kernel, row, &along, false, PB_NO_TERM);
    pb_cpu_finish(kernel, "cpu/kernels/reduce_across.c", tasks, 0);
}

static const pb_method along_method = {"reduce-along", PB_WITH_SETTINGS(along_settings),
                                       .emit = emit_along};
static const pb_method across_method = {"reduce-across", PB_WITH_SETTINGS(pb_cpu_sweep),
                                        .emit = emit_across};

/* ---- Choosing ---- */

/* Unrolls a loop wholly if it is static and that stays within the budget. */
static int64_t choose_unrolling(pb_index_pool *indices, pb_index extent, double body_cost) {
    int64_t count;
    bool fits = pb_index_is_constant(indices, extent, &count) && count <= LONGEST_UNROLLED &&
                (double)count * body_cost <= UNROLL_BUDGET;
    return fits ? pb_larger(count, 1) : 1;
}

/* The largest that leaves no chunk over, since those go one at a time and double the code. */
static int64_t choose_group(pb_schedule *schedule, const pb_plan *plan, const pb_cpu_lanes *lanes) {
    int64_t chunks = pb_axes_planned(schedule->indices, &lanes->along) / lanes->width;
    int64_t group = pb_smaller(MOST_CHAINS / plan->reductions.count, chunks);
    while (group > 1 && chunks % group != 0) {
        group--;
    }
    return pb_larger(group, 1);
}

static bool offer_across(pb_candidates *list, const pb_plan *plan, const pb_cpu_work *work,
                         const pb_cpu_lanes *lanes, double cost) {
    pb_schedule *schedule = list->schedule;
    pb_index_pool *indices = schedule->indices;
    double chunk_cost =
        fmax(lanes->cost * lanes->width / ((double)pb_axes_typical(indices, &plan->rows) + 1), 1);
    int64_t group = chunk_cost > LONG_STEP ? 1 : choose_group(schedule, plan, lanes);
    pb_cpu_sweep sweep = pb_cpu_choose_sweep(schedule, work, lanes, cost, group);
    pb_axes outer = plan->inner;
    pb_axes last = pb_axes_take(indices, &outer, outer.extents.rank - 1);
    sweep.inner_unroll = choose_unrolling(indices, pb_axes_size(indices, &last), chunk_cost);
    sweep.outer_unroll =
        pb_shape_is_static(indices, &last.extents)
            ? choose_unrolling(indices, pb_axes_size(indices, &outer),
                               chunk_cost * (double)pb_axes_planned(indices, &last))
            : 1;
    return pb_offer(list, &across_method, plan, &sweep, 0);
}

/* Whether the stores would compute a dear operand again, as a softmax's would its exponential, and
 * a row of it fits one core's part of the caches. */
static bool should_keep(pb_schedule *schedule, const pb_plan *plan, const along_settings *chosen) {
    const pb_term_node *node = pb_term_at(&schedule->terms, last_operand(plan));
    pb_term_vector values = pb_stored_values(schedule->arena, (pb_term_vector){0}, plan->stores);
    pb_term_vector terms = pb_term_closure(&schedule->terms, values.items, values.count);
    bool is_used = false;
    PB_EACH (term, terms) {
        is_used |= *term == last_operand(plan);
    }
    return is_used && node->kind == PB_TERM_OP &&
           pb_scalar_infos[node->op].cost >= DEAR_OPERATION &&
           kept_bytes(schedule, plan, chosen) <= MOST_KEPT_BYTES;
}

bool pb_cpu_propose_reduction(pb_candidates *list, const pb_plan *plan) {
    pb_schedule *schedule = list->schedule;
    pb_index_pool *indices = schedule->indices;
    PB_ASSERT(schedule->arena, plan->reductions.count > 0);
    pb_cpu_work element = {pb_reduced_terms(schedule->arena, plan), plan->stores};
    pb_cpu_work row = {.stores = plan->row_stores};
    double rows = (double)pb_axes_typical(indices, &plan->rows);

    pb_cpu_lanes along = pb_cpu_choose_lanes(schedule, &element, &plan->inner);
    double along_cost = rows * (along.cost + FOLD_COST * plan->reductions.count +
                                pb_cpu_lane_cost(schedule, &row, &(pb_axes){0}, along.width));

    pb_cpu_lanes across = pb_cpu_choose_lanes(schedule, &element, &plan->rows);
    double across_cost = across.cost * (double)pb_axes_typical(indices, &plan->inner) +
                         (double)pb_axes_typical(indices, &across.rest) *
                             pb_cpu_lane_cost(schedule, &row, &across.along, across.width);

    if (across_cost < along_cost) {
        return pb_cpu_propose_split(list, plan, rows / across.width, -1) ||
               pb_cpu_propose_bands(list, plan, &across.along) ||
               offer_across(list, plan, &element, &across, across_cost);
    }
    int64_t chunks = pb_axes_planned(indices, &along.along) / along.width;
    along_settings settings = {along.axis, along.width, pb_cpu_task_items(rows, along_cost),
                               chunks >= 2 * MOST_CHAINS ? MOST_CHAINS : 1};
    settings.keeps_operand = should_keep(schedule, plan, &settings);
    return pb_cpu_propose_split(list, plan, rows, along.axis) ||
           pb_offer(list, &along_method, plan, &settings, 0);
}
