/* The method of kernels/codes: products with quantised weights that are never expanded in memory.
 *
 * It takes all whose left operand may be rounded. Of floats, split or not, it takes a few rows: for
 * more, the method "tiles" is faster, since that expands each weight once and not for each tile. */
#include <inttypes.h>
#include <math.h>

#include "base/integer.h"
#include "cpu/compile/emit.h"
#include "cpu/compile/lanes.h"
#include "cpu/compile/machine.h"
#include "cpu/compile/selectors.h"
#include "layout/dequantize.h"
#include "layout/panels.h"
#include "select/packing.h"

enum {
    BLOCK = 32, /* of the depth: what the skeleton takes at once */
    BYTE_BIAS = 128,
    MOST_TASK_TILES = 32, /* by then a weight's trip from memory is as good as free */

    /* In multiply-adds, for a vector of weights. */
    EXPANDING_IN_REGISTERS = 3,
    EXPANDING_TO_MEMORY = 8,

    RUN_STEPS = 16, /* of scales that are codes: those that a word of two-bit fields has */

    ROUNDING_COST = 2, /* of an activation, in simple instructions */
};

/* Of multiplying a vector of weights by a byte, likewise. Without a dot-product instruction, wide
 * codes' products must be widened sooner. */
static const double dot_cost = 0.4;
static const double nibble_cost = 0.63;
static const double byte_cost = 1.1;

/* An activation is rounded to `parts` bytes; with 0 it stays a float. `step` neighbours along the
 * sum share their scales. `bias` is taken from each code as it is read. Unless `shift` is 0, a
 * weight is then (code + shift) * scale. */
PB_SETTINGS(codes_settings, parts, step, tile_rows, task_rows, task_panels, bias, shift);

static const pb_dequantization *weights_of(const pb_plan *plan) {
    return &plan->operands[1].dequantization;
}

static int64_t step_bytes(int64_t step) {
    return step + 2 * (int64_t)sizeof(float);
}

static void begin(pb_kernel *kernel, int64_t parts, int64_t step) {
    pb_cpu_begin(kernel, pb_cpu_machine_of(kernel->schedule->target)->width);
    pb_kernel_size(kernel, "ROWS", pb_axes_size(kernel->indices, &kernel->plan->rows));
    pb_kernel_size(kernel, "DEPTH", pb_axes_size(kernel->indices, &kernel->plan->inner));
    pb_kernel_constant(kernel, "PARTS", parts);
    pb_kernel_constant(kernel, "STEP", step);
    pb_kernel_constant(kernel, "STEP_BYTES", step_bytes(step));
}

/* ---- Rounding the left operand ---- */

PB_SETTINGS(round_settings, parts, step, task_rows, total_factor);

static void emit_round(pb_kernel *kernel, const void *settings) {
    const round_settings *chosen = settings;
    const pb_plan *plan = kernel->plan;
    begin(kernel, chosen->parts, chosen->step);
    pb_kernel_constant(kernel, "TASK_ROWS", chosen->task_rows);
    pb_kernel_constant(kernel, "TOTAL_FACTOR", chosen->total_factor);
    pb_kernel_pointer(kernel, "rounded", plan->operands[0].packed, PB_WRITES);
    pb_hook left = {"left", .result = pb_term_cast(kernel->terms, plan->operands[0].term, PB_F32)};
    pb_hook_axes(kernel, &left, &plan->rows);
    pb_cpu_lane_hook(kernel, left, &plan->inner, PB_NO_TERM);
    pb_cpu_finish(kernel, "cpu/kernels/codes/round.c",
                  pb_axes_tiles(kernel->indices, &plan->rows, chosen->task_rows), 0);
}

static const pb_method round_method = {"round", PB_WITH_SETTINGS(round_settings),
                                       .emit = emit_round};

static pb_storage add_rounding(pb_selection *selection, const pb_plan *plan,
                               const codes_settings *chosen) {
    pb_index_pool *indices = selection->schedule->indices;
    int64_t step = chosen->step;
    int64_t depth = pb_axes_typical(indices, &plan->inner);
    int64_t row_words = chosen->parts * depth / step * step_bytes(step) / (int64_t)sizeof(int32_t);
    pb_plan rounding = {PB_PLAN_MAP, plan->label, .rows = plan->rows, .inner = plan->inner,
                        .operands = {{plan->operands[0].term}}};
    rounding.operands[0].packed = pb_storage_temporary(
        selection->schedule, PB_I32,
        pb_index_times(indices, pb_axes_size(indices, &plan->rows), row_words));
    round_settings settings = {
        chosen->parts, step, pb_cpu_task_items(1, (double)(chosen->parts * depth) * ROUNDING_COST),
        chosen->shift ? chosen->shift : 1};
    pb_add_launch(selection, &round_method, &rounding, &settings);
    return rounding.operands[0].packed;
}

/* ---- The product ---- */

/* Lists what these terms read, all of which lies panel by panel. */
static void write_tables(pb_kernel *kernel, pb_term_vector terms, int64_t panels) {
    pb_cpu_touch_vector touches = pb_cpu_touches(kernel->schedule, &(pb_cpu_work){terms});
    pb_text list = {.arena = kernel->arena};
    for (int32_t i = 0; i < touches.count; i++) {
        pb_storage table = touches.items[i].storage;
        const char *name = pb_format(kernel->arena, "table_%d", i);
        int64_t size =
            pb_index_typical(kernel->indices, kernel->schedule->storages.items[table].size);
        pb_kernel_pointer(kernel, name, table, PB_READS);
        pb_print(&list, " X(%s, %" PRId64 ")", name, size / panels);
    }
    pb_kernel_define(kernel, "TABLES(X)", "%s", pb_text_string(&list));
}

/* What is added to a code times its scale, or PB_NO_TERM. */
static pb_term offset_of(pb_term_pool *terms, pb_group_terms group, const codes_settings *chosen) {
    pb_term bias = pb_term_real(terms, PB_F32, (double)chosen->bias);
    if (chosen->shift || group.zero == bias) {
        return group.offset;
    }
    pb_term steps = pb_term_op(terms, PB_SUB, bias, group.zero, PB_NO_TERM);
    pb_term own = pb_term_op(terms, PB_MUL, steps, group.scale, PB_NO_TERM);
    return group.offset ? pb_term_op(terms, PB_ADD, own, group.offset, PB_NO_TERM) : own;
}

/* The hooks `group_scale` and `group_offset`. Gives the bytes of scratch memory. */
static int64_t write_groups(pb_kernel *kernel, const codes_settings *chosen) {
    pb_index_pool *indices = kernel->indices;
    const pb_plan *plan = kernel->plan;
    int64_t panel_columns = kernel->schedule->target->panel_columns;
    int64_t run_steps = weights_of(plan)->coded_scales ? RUN_STEPS : 1;
    pb_index panels = pb_axes_tiles(indices, &plan->columns, panel_columns);
    pb_hook hook = {0};
    pb_index panel = pb_hook_parameter(kernel, &hook, panels);
    pb_index run = pb_hook_parameter(
        kernel, &hook, pb_axes_tiles(indices, &plan->inner, run_steps * chosen->step));
    pb_index place = pb_hook_parameter(kernel, &hook, pb_index_constant(indices, run_steps));
    pb_index vector =
        pb_hook_parameter(kernel, &hook, pb_index_constant(indices, PB_CPU_PANEL_VECTORS));
    pb_index within = pb_position_in_tile(indices, vector, kernel->width,
                                          pb_hook_lanes(kernel, &hook, kernel->width));
    pb_index depth =
        pb_index_times(indices, pb_position_in_tile(indices, run, run_steps, place), chosen->step);
    pb_group_terms group =
        pb_group_terms_at(kernel->schedule, weights_of(plan), depth,
                          pb_position_in_tile(indices, panel, panel_columns, within));

    const char *const names[] = {"group_scale", "group_offset"};
    pb_term results[] = {group.scale, offset_of(kernel->terms, group, chosen)};
    int32_t count = results[1] ? 2 : 1;
    for (int32_t i = 0; i < count; i++) {
        hook.name = names[i];
        hook.result = results[i];
        pb_kernel_hook(kernel, &hook);
    }
    pb_kernel_constant(kernel, "HAS_OFFSETS", count == 2);
    pb_kernel_constant(kernel, "IS_SHIFTED", chosen->shift != 0);
    pb_kernel_constant(kernel, "RUN_STEPS", run_steps);
    if (run_steps == 1) {
        return 0;
    }
    write_tables(kernel, (pb_term_vector){results, count, count},
                 pb_index_typical(indices, panels));
    return pb_axes_typical(indices, &plan->inner) / chosen->step * count * panel_columns *
           (int64_t)sizeof(float);
}

static void write_codes(pb_kernel *kernel, const codes_settings *chosen) {
    const pb_target *target = kernel->schedule->target;
    const pb_dequantization *weights = weights_of(kernel->plan);
    int32_t low_bits = pb_plane_bits(weights->format, 0);
    int32_t high_bits = pb_plane_bits(weights->format, 1);
    pb_kernel_constant(kernel, "LOW_BITS", low_bits);
    pb_kernel_constant(kernel, "HIGH_BITS", high_bits);
    pb_kernel_pointer(kernel, "low", pb_plane_storage(kernel->schedule, weights, 0), PB_READS);
    if (high_bits > 0) {
        pb_kernel_pointer(kernel, "high", pb_plane_storage(kernel->schedule, weights, 1), PB_READS);
    }
    pb_number_format dot = target->formats & (PB_FORMAT_U8 | PB_FORMAT_I8);
    if (dot) {
        pb_kernel_define(kernel, "DOT", "dot_%s", pb_format_name(dot));
    }
    pb_kernel_constant(kernel, "CODE_BIAS", chosen->bias);
}

static void emit_product(pb_kernel *kernel, const void *settings) {
    const codes_settings *chosen = settings;
    const pb_plan *plan = kernel->plan;
    pb_index_pool *indices = kernel->indices;
    begin(kernel, chosen->parts, chosen->step);
    pb_kernel_size(kernel, "COLUMNS", pb_axes_size(indices, &plan->columns));
    pb_kernel_constant(kernel, "PANEL_VECTORS", PB_CPU_PANEL_VECTORS);
    pb_kernel_constant(kernel, "TILE_ROWS", chosen->tile_rows);
    pb_kernel_constant(kernel, "TASK_ROWS", chosen->task_rows);
    pb_kernel_grid_size(kernel, "TASK_PANELS", pb_index_constant(indices, chosen->task_panels));
    /* Unpacking is the most of a single row's work with floats, and about half with bytes. */
    pb_kernel_constant(kernel, "MOST_SINGLE_ROWS", chosen->parts > 0 ? chosen->tile_rows / 2 : 1);
    write_codes(kernel, chosen);
    int64_t scratch_bytes = write_groups(kernel, chosen);

    pb_hook row = {"store", .stores = plan->stores};
    pb_hook_axes(kernel, &row, &plan->rows);
    if (chosen->parts > 0) {
        pb_kernel_pointer(kernel, "left", plan->operands[0].packed, PB_READS);
    } else {
        pb_access left = pb_matrix_of(kernel->schedule, plan, 0).access;
        pb_kernel_pointer(kernel, "left", left.storage, PB_READS);
        pb_kernel_index_hook(
            kernel, "left_offset", &row,
            pb_index_sub(indices, left.offset, pb_axes_position(indices, &plan->inner)));
    }
    pb_hook_take(kernel, &row, pb_term_given(kernel->terms, PB_F32, 0), true);
    pb_cpu_lane_hook(kernel, row, &plan->columns, PB_NO_TERM);

    int64_t task_columns = chosen->task_panels * kernel->schedule->target->panel_columns;
    pb_cpu_finish(kernel, "cpu/kernels/codes/product.c",
                  pb_index_mul(indices, pb_axes_tiles(indices, &plan->rows, chosen->task_rows),
                               pb_axes_tiles(indices, &plan->columns, task_columns)),
                  scratch_bytes);
}

static bool is_rows_of_f32(const pb_matrix *left) {
    return left->kind == PB_MATRIX_STRIDED && left->type == PB_F32 &&
           left->segments.extents.rank == 0 && left->access.guard.count == 0;
}

static const pb_method method;

static void expand(pb_selection *selection, const pb_plan *plan, const void *settings) {
    const codes_settings *chosen = settings;
    pb_schedule *schedule = selection->schedule;
    pb_plan *product = pb_plan_copy(schedule->arena, plan);
    pb_operand *left = &product->operands[0];
    pb_matrix given = pb_matrix_of(schedule, plan, 0);
    if (chosen->parts > 0) {
        left->packed = add_rounding(selection, plan, chosen);
    } else if (!is_rows_of_f32(&given)) {
        left->term = pb_term_cast(&schedule->terms, left->term, PB_F32);
        pb_matrix widened = pb_matrix_of(schedule, product, 0);
        *left = (pb_operand){pb_select_copy_along_sum(selection, &widened)};
    }
    pb_add_launch(selection, &method, product, chosen);
}

static const pb_method method = {"codes", PB_WITH_SETTINGS(codes_settings), .expand = expand,
                                 .emit = emit_product};

/* ---- Choosing ---- */

/* VNNI takes whole bytes without a sign, and other instructions need one. */
static void choose_bias(const pb_schedule *schedule, const pb_dequantization *weights,
                        codes_settings *chosen) {
    bool has_bytes = pb_plane_bits(weights->format, 0) == CHAR_BIT;
    chosen->bias = has_bytes && !(schedule->target->formats & PB_FORMAT_U8) ? BYTE_BIAS : 0;
    pb_bits zero;
    if (!weights->offsets && pb_node_is_splat(schedule->graph, weights->zeros, &zero)) {
        chosen->shift = chosen->bias - (int64_t)pb_bits_to_real(PB_F32, zero);
    }
}

/* They suit any number of rows, so that a prompt and a single token share a kernel. */
static codes_settings choose_settings(pb_schedule *schedule, const pb_plan *plan, int64_t parts) {
    pb_index_pool *indices = schedule->indices;
    const pb_cpu_machine *machine = pb_cpu_machine_of(schedule->target);
    codes_settings chosen = {parts, pb_smaller(weights_of(plan)->group, BLOCK)};
    if (chosen.parts > 0) {
        choose_bias(schedule, weights_of(plan), &chosen);
    }
    /* Half of the registers hold sums. With 32, there is room for integers beside the floats. */
    chosen.tile_rows = (machine->registers >= 32 ? 6 : 4) / pb_larger(parts, 1);

    int64_t depth = pb_axes_typical(indices, &plan->inner);
    int64_t row_bytes = chosen.parts > 0 ? parts * depth / chosen.step * step_bytes(chosen.step)
                                         : depth * (int64_t)sizeof(float);
    int64_t tiles = machine->cache_bytes / 2 / (row_bytes * chosen.tile_rows);
    chosen.task_rows = chosen.tile_rows * pb_smaller(pb_larger(tiles, 1), MOST_TASK_TILES);

    /* Threads take tasks by the run, so the smallest cost them nothing, and come out even. */
    int64_t panels = pb_ceiling_divide(pb_axes_typical(indices, &plan->columns),
                                       schedule->target->panel_columns);
    double cost = (double)pb_axes_planned(indices, &plan->rows) * (double)(depth * panels) *
                  PB_CPU_PANEL_VECTORS;
    chosen.task_panels = pb_cpu_task_items((double)panels, cost) < panels ? 1 : panels;
    return chosen;
}

/* Beside the method "tiles". */
static double relative_cost(const pb_schedule *schedule, const pb_plan *plan,
                            const codes_settings *chosen) {
    double rows = (double)pb_axes_planned(schedule->indices, &plan->rows);
    double tile_rows = rows > 1 ? (double)chosen->tile_rows : 1;
    double own = ceil(rows / tile_rows) * (tile_rows + EXPANDING_IN_REGISTERS);
    if (chosen->parts > 0) {
        bool has_dots = pb_target_takes(schedule->target, PB_FORMAT_U8 | PB_FORMAT_I8);
        bool has_nibbles = weights_of(plan)->format->bits <= CHAR_BIT / 2;
        own = rows * (double)chosen->parts *
              (has_dots      ? dot_cost
               : has_nibbles ? nibble_cost
                             : byte_cost);
    }
    return own / (rows + EXPANDING_TO_MEMORY);
}

static bool offer(pb_candidates *list, const pb_plan *plan, int64_t parts) {
    codes_settings chosen = choose_settings(list->schedule, plan, parts);
    double cost = parts == 1 ? 0 : relative_cost(list->schedule, plan, &chosen);
    return cost < 1 && pb_offer(list, &method, plan, &chosen, cost);
}

bool pb_cpu_propose_codes(pb_candidates *list, const pb_plan *plan) {
    pb_index_pool *indices = list->schedule->indices;
    if (!weights_of(plan)->codes || plan->accumulator != PB_F32 ||
        pb_axes_typical(indices, &plan->inner) % BLOCK != 0) {
        return false;
    }
    if (plan->operands[0].may_be_rounded) {
        return offer(list, plan, 1);
    }
    bool splits = plan->operands[0].may_be_split && offer(list, plan, 2);
    return offer(list, plan, 0) || splits;
}
