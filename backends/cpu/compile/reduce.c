/* The generator of the two reduce skeletons: lanes run along each row, or across the rows,
 * whichever costs less. Rows that are too few to share among threads are split first. */
#include "cpu/compile/generate.h"

#include "base/integer.h"
#include "cpu/compile/lanes.h"
#include "cpu/compile/split.h"

enum {
    FOLD_COST = 24, /* of combining a vector's lanes; mostly latency */
    MOST_CHAINS = 4,

    /* Instructions that a loop may be unrolled to. A window of 5 x 5 with its guards fits. */
    UNROLL_BUDGET = 400,

    /* Given values from here on are free for a skeleton's own hooks. */
    FIRST_FREE_GIVEN = 1 << 20,
};

static pb_type type_of(pb_cpu_writer *writer, const pb_reduction *reduction) {
    return pb_term_at(writer->terms, reduction->operand)->type;
}

static pb_term identity_of(pb_cpu_writer *writer, const pb_reduction *reduction) {
    pb_type type = type_of(writer, reduction);
    return pb_term_constant(writer->terms, type, pb_scalar_identity(reduction->combiner, type));
}

/* The multiplication, if a reduction is a sum of f32 products; else NULL. */
static const pb_term_node *product_in(pb_cpu_writer *writer, const pb_reduction *reduction) {
    const pb_term_node *node = pb_term_at(writer->terms, reduction->operand);
    bool is_product = node->kind == PB_TERM_OP && node->op == PB_MUL && node->type == PB_F32;
    return is_product && reduction->combiner == PB_ADD ? node : NULL;
}

static void print_combiner(pb_cpu_writer *writer, const pb_reduction *reduction, int32_t number) {
    pb_term a = pb_term_given(writer->terms, type_of(writer, reduction), FIRST_FREE_GIVEN);
    pb_term b = pb_term_given(writer->terms, type_of(writer, reduction), FIRST_FREE_GIVEN + 1);
    pb_hook hook = {
        .name = pb_format(writer->arena, "combine_%d", number),
        .lane = pb_cpu_lane(writer),
        .result = pb_term_op(writer->terms, reduction->combiner, a, b, PB_NO_TERM),
    };
    pb_cpu_input(writer, &hook, a, true);
    pb_cpu_input(writer, &hook, b, true);
    pb_kernel_hook(writer->kernel, &hook);
}

/* Lists the reductions for the skeleton, and makes their results the inputs of *hook. Each
 * accumulator takes `steps` terms. */
static void declare_reductions(pb_cpu_writer *writer, const pb_plan *plan, pb_index steps,
                               bool per_lane, pb_hook *hook) {
    pb_text list = {.arena = writer->arena};
    pb_text fields = {.arena = writer->arena};
    for (int32_t k = 0; k < plan->reductions.count; k++) {
        const pb_reduction *reduction = &plan->reductions.items[k];
        pb_type type = type_of(writer, reduction);
        pb_bits identity = pb_scalar_identity(reduction->combiner, type);
        pb_print(&list, " X(%d, %s, %s, %s)", k, pb_type_name(type),
                 pb_kernel_literal(writer->kernel, type, identity),
                 product_in(writer, reduction) ? "ADD_PRODUCT" : "COMBINE");
        pb_print(&fields, "%s(r).result_%d", k > 0 ? ", " : "", k);
        pb_cpu_input(writer, hook, pb_term_given(writer->terms, type, k), per_lane);
        print_combiner(writer, reduction, k);
        pb_kernel_constant(writer->kernel, pb_format(writer->arena, "IS_LONG_%d", k),
                           pb_is_long_sum(writer->terms, reduction, steps));
    }
    pb_kernel_define(writer->kernel, "REDUCTIONS(X)", "%s", pb_text_string(&list));
    pb_kernel_define(writer->kernel, "GIVEN(r)", "%s", pb_text_string(&fields));
}

/* The hooks for each element of a row, which start as `element`. */
static void print_elements(pb_cpu_writer *writer, const pb_plan *plan, pb_hook element,
                           const pb_axes *lanes, bool pads) {
    for (int32_t k = 0; k < plan->reductions.count; k++) {
        const pb_reduction *reduction = &plan->reductions.items[k];
        const pb_term_node *product = product_in(writer, reduction);
        pb_term padding = pads ? identity_of(writer, reduction) : PB_NO_TERM;
        pb_hook operand = element;
        operand.name = pb_format(writer->arena, "operand_%d", k);
        operand.result = product ? product->operands[0] : reduction->operand;
        pb_cpu_lane_hook(writer, operand, lanes, padding);
        if (product) {
            operand.name = pb_format(writer->arena, "factor_%d", k);
            operand.result = product->operands[1];
            pb_cpu_lane_hook(writer, operand, lanes, padding);
        }
    }
    element.name = "store";
    element.stores = plan->stores;
    pb_cpu_lane_hook(writer, element, lanes, PB_NO_TERM);
}

static void generate_along(pb_emitter *emitter, const pb_plan *plan, const pb_cpu_lanes *lanes,
                           double cost) {
    pb_schedule *schedule = emitter->schedule;
    pb_cpu_writer writer = pb_cpu_begin(emitter, plan, lanes->width);
    pb_index rows = pb_axes_size(writer.indices, &plan->rows);
    int64_t task_rows = pb_cpu_task_items(pb_cpu_points(schedule, &plan->rows), cost);
    int64_t chunks = pb_cpu_typical_size(schedule, &lanes->along) / lanes->width;
    pb_kernel_size(writer.kernel, "ROWS", rows);
    pb_kernel_size(writer.kernel, "OUTER", pb_axes_size(writer.indices, &lanes->rest));
    pb_kernel_size(writer.kernel, "LENGTH", pb_axes_size(writer.indices, &lanes->along));
    pb_kernel_constant(writer.kernel, "TASK_ROWS", task_rows);
    int64_t chains = chunks >= 2 * MOST_CHAINS ? MOST_CHAINS : 1;
    pb_index steps = pb_index_mul(writer.indices, pb_axes_size(writer.indices, &lanes->rest),
                                  pb_index_ceiling_div(writer.indices,
                                                       pb_axes_size(writer.indices, &lanes->along),
                                                       chains * lanes->width));
    pb_kernel_constant(writer.kernel, "CHAINS", chains);

    pb_hook row = {.name = "store_row", .stores = plan->row_stores};
    pb_cpu_bind(&writer, &row, &plan->rows);
    declare_reductions(&writer, plan, steps, false, &row);
    pb_kernel_hook(writer.kernel, &row);

    pb_hook element = row;
    element.stores = (pb_store_vector){0};
    pb_cpu_bind(&writer, &element, &lanes->rest);
    print_elements(&writer, plan, element, &lanes->along, true);
    pb_cpu_finish(&writer, "reduce_along.c", pb_index_ceiling_div(writer.indices, rows, task_rows),
                  0);
}

/* Unrolls a loop wholly if it is static and that stays within the budget. */
static int64_t choose_unrolling(pb_index_pool *indices, pb_index extent, double body_cost) {
    int64_t count;
    bool fits =
        pb_index_is_constant(indices, extent, &count) && (double)count * body_cost <= UNROLL_BUDGET;
    return fits ? pb_larger(count, 1) : 1;
}

/* The largest that leaves no chunk over, since those go one at a time and double the code. */
static int64_t choose_group(pb_schedule *schedule, const pb_plan *plan, const pb_cpu_lanes *lanes) {
    int64_t chunks = pb_cpu_typical_size(schedule, &lanes->along) / lanes->width;
    int64_t group = pb_smaller(MOST_CHAINS / plan->reductions.count, chunks);
    while (group > 1 && chunks % group != 0) {
        group--;
    }
    return pb_larger(group, 1);
}

static void generate_across(pb_emitter *emitter, const pb_plan *plan, const pb_cpu_work *work,
                            const pb_cpu_lanes *lanes, double cost) {
    pb_schedule *schedule = emitter->schedule;
    pb_index_pool *indices = schedule->indices;
    pb_cpu_writer writer = pb_cpu_begin(emitter, plan, lanes->width);
    pb_hook row = {.name = "store_row", .stores = plan->row_stores};
    pb_index tasks = pb_cpu_sweep(&writer, schedule, work, lanes, cost,
                                  choose_group(schedule, plan, lanes), &row);
    declare_reductions(&writer, plan, pb_axes_size(indices, &plan->inner), true, &row);
    pb_cpu_lane_hook(&writer, row, &lanes->along, PB_NO_TERM);

    pb_axes outer = plan->inner;
    pb_axes last = pb_cpu_take_axis(indices, &outer, outer.extents.rank - 1);
    pb_index length = pb_axes_size(indices, &last);
    double chunk_cost = lanes->cost * lanes->width / (pb_cpu_points(schedule, &plan->rows) + 1);
    double run_cost = chunk_cost * pb_cpu_points(schedule, &last);
    pb_kernel_size(writer.kernel, "OUTER", pb_axes_size(indices, &outer));
    pb_kernel_size(writer.kernel, "LENGTH", length);
    pb_kernel_constant(writer.kernel, "OUTER_UNROLL",
                       choose_unrolling(indices, pb_axes_size(indices, &outer), run_cost));
    pb_kernel_constant(writer.kernel, "LENGTH_UNROLL",
                       choose_unrolling(indices, length, chunk_cost));
    pb_kernel_constant(writer.kernel, "STORES_ELEMENTS", plan->stores.count > 0);

    pb_hook element = row;
    element.stores = (pb_store_vector){0};
    pb_cpu_bind(&writer, &element, &outer);
    pb_cpu_bind(&writer, &element, &last);
    print_elements(&writer, plan, element, &lanes->along, false);
    pb_cpu_finish(&writer, "reduce_across.c", tasks, 0);
}

void pb_cpu_generate_reduce(pb_emitter *emitter, const pb_plan *plan) {
    pb_schedule *schedule = emitter->schedule;
    PB_ASSERT(schedule->arena, plan->reductions.count > 0);
    pb_cpu_work element = {.stores = plan->stores};
    PB_EACH (reduction, plan->reductions) {
        PB_PUSH(schedule->arena, element.results, reduction->operand);
    }
    double rows = pb_cpu_points(schedule, &plan->rows);
    pb_cpu_work row = {.stores = plan->row_stores};

    pb_cpu_lanes along = pb_cpu_choose_lanes(schedule, &element, &plan->inner);
    double along_cost = rows * (along.cost + FOLD_COST * plan->reductions.count +
                                pb_cpu_lane_cost(schedule, &row, &(pb_axes){0}, along.width));

    pb_cpu_lanes across = pb_cpu_choose_lanes(schedule, &element, &plan->rows);
    double across_rows = pb_cpu_points(schedule, &across.rest);
    double across_cost =
        across.cost * pb_cpu_points(schedule, &plan->inner) +
        across_rows * pb_cpu_lane_cost(schedule, &row, &across.along, across.width);

    bool goes_across = across_cost < along_cost;
    double parallel_items = goes_across ? rows / across.width : rows;
    if (pb_cpu_split_reduction(emitter, plan, parallel_items)) {
        return;
    }
    if (goes_across) {
        generate_across(emitter, plan, &element, &across, across_cost);
    } else {
        generate_along(emitter, plan, &along, along_cost);
    }
}
