/* Chooses how a contraction runs directly. Both ways round are estimated. A plain reduction takes
 * it when neither operand is used often enough to pay for packing it, dot-product instructions when
 * the machine has them for its formats, and "matvec" when one row meets a large matrix. */
#include "base/integer.h"
#include "cpu/compile/contract.h"
#include "cpu/compile/lanes.h"
#include "cpu/compile/selectors.h"
#include "cpu/compile/tiling.h"
#include "select/packed_dot.h"
#include "select/packing.h"

enum {
    POINTER_CYCLES = 4, /* to find where a run starts */
    LONG_RUN = 512,
};

/* What a byte from an outer cache adds to a kernel that is busy multiplying, and to one that has
 * nothing else to do. */
static const double fetched_byte_cycles = 0.02;
static const double awaited_byte_cycles = 0.4;

/* ---- Tiles ---- */

static double cycles_each(pb_schedule *schedule, pb_cpu_work work, const pb_axes *axes,
                          int64_t width) {
    return pb_cpu_lane_cost(schedule, &work, axes, width) /
           (double)pb_axes_planned(schedule->indices, axes) / PB_CPU_INSTRUCTIONS_PER_CYCLE;
}

static double computing_cycles(pb_schedule *schedule, const pb_matrix *matrix, const pb_axes *along,
                               int64_t width) {
    pb_term term = pb_term_cast(&schedule->terms, matrix->operand->term, matrix->plan->accumulator);
    return cycles_each(schedule, (pb_cpu_work){.results = {&term, 1, 1}}, along, width);
}

static pb_cpu_product describe(pb_schedule *schedule, const pb_cpu_contraction *way) {
    pb_index_pool *indices = schedule->indices;
    const pb_plan *plan = way->left.plan;
    const pb_cpu_machine *machine = pb_cpu_machine_of(schedule->target);
    pb_cpu_product product = {
        .machine = machine,
        .batch = pb_axes_planned(indices, &plan->batch),
        .rows = pb_axes_planned(indices, way->left.free),
        .columns = pb_axes_planned(indices, way->right.free),
        .segments = pb_axes_planned(indices, &way->left.segments),
        .run = pb_axes_planned(indices, &way->left.run),
        .width = way->width,
        .is_packed = way->right_is_packed,
        .has_f16 = way->right_is_packed && !way->left.operand->format && way->panel_type == PB_F16,
        .pairs_vectors = pb_cpu_pairs_vectors(way),
        .may_have_more_rows = !pb_shape_is_static(indices, &way->left.free->extents),
        .suits_matrix_unit = way->left.operand->format && machine->has_matrix_unit,
        .needs_spare = way->left.operand->format == PB_FORMAT_I16 || pb_cpu_pairs_vectors(way),
        .sum_bytes = (int64_t)pb_type_size(plan->accumulator),
        .panel_bytes = (int64_t)pb_type_size(way->panel_type),
        .store_cycles = cycles_each(schedule, (pb_cpu_work){.stores = plan->stores},
                                    way->right.free, way->width),
    };
    product.left_cycles = fetched_byte_cycles * (double)product.sum_bytes +
                          (way->left_is_in_place ? POINTER_CYCLES / (double)product.run
                                                 : computing_cycles(schedule, &way->left,
                                                                    &way->left.run, way->width));
    product.right_cycles = way->right_is_packed ? fetched_byte_cycles * (double)product.panel_bytes
                                                : awaited_byte_cycles * (double)product.sum_bytes +
                                                      computing_cycles(schedule, &way->right,
                                                                       way->right.free, way->width);
    return product;
}

/* One way round, with its best tiling. */
typedef struct estimate {
    pb_cpu_contraction way;
    pb_cpu_product product;
    pb_cpu_tiles tiles;
    pb_cpu_tiling best;
    double cycles;
} estimate;

static estimate estimate_way(pb_schedule *schedule, const pb_plan *plan, int64_t right_operand) {
    estimate made = {pb_cpu_arrange(schedule, plan, right_operand)};
    made.product = describe(schedule, &made.way);
    made.tiles = pb_cpu_list_tiles(schedule->arena, &made.product);
    made.best = pb_cpu_choose_tiling(&made.product, made.tiles.items[0], &made.cycles);
    return made;
}

static bool offer_tiles(pb_candidates *list, const estimate *chosen) {
    for (int32_t i = 0; i < pb_smaller(chosen->tiles.count, list->most); i++) {
        pb_cpu_tile tile = chosen->tiles.items[i];
        pb_cpu_tiling tiling =
            i == 0 ? chosen->best : pb_cpu_choose_tiling(&chosen->product, tile, &(double){0});
        tiling.right_operand = chosen->way.right.number;
        pb_offer(list, &pb_cpu_tiles_method, chosen->way.left.plan, &tiling, tile.cost);
    }
    return true;
}

static void select_tiles(pb_selection *selection, const pb_plan *plan, int64_t right_operand) {
    pb_candidates list = pb_no_candidates(selection);
    estimate only = estimate_way(selection->schedule, plan, right_operand);
    offer_tiles(&list, &only);
    pb_select_among(selection, &list);
}

/* ---- Tiles of packed dot products ---- */

PB_SETTINGS(dot_settings, right_operand, right_stays_narrow);

static void expand_dot(pb_selection *selection, const pb_plan *plan, const void *settings) {
    const dot_settings *dot = settings;
    pb_type words[] = {plan->accumulator, plan->accumulator};
    words[dot->right_operand] = dot->right_stays_narrow ? PB_U16 : plan->accumulator;
    select_tiles(selection, pb_pack_dot(selection, plan, words), dot->right_operand);
}

static const pb_method dot_method = {"packed-dot", PB_WITH_SETTINGS(dot_settings),
                                     .expand = expand_dot};

/* Integer instructions take signed bytes on the right. */
static bool propose_dot(pb_candidates *list, const pb_plan *plan, int32_t right) {
    pb_schedule *schedule = list->schedule;
    pb_number_format formats[] = {pb_operand_format(&schedule->terms, &plan->operands[0]),
                                  pb_operand_format(&schedule->terms, &plan->operands[1])};
    right = formats[0] == formats[1] ? right : formats[1] == PB_FORMAT_I8;
    bool are_integers = plan->accumulator == PB_I32 && (formats[right] == PB_FORMAT_I8 ||
                                                        (formats[0] & formats[1]) == PB_FORMAT_I16);
    bool are_bf16 = plan->accumulator == PB_F32 && formats[0] == PB_FORMAT_BF16 &&
                    !plan->operands[1].dequantization.codes;
    if (!(are_integers || are_bf16) || !pb_target_takes(schedule->target, formats[!right])) {
        return false;
    }

    /* Beside i16, weights stay bytes until they are in a register. */
    pb_plan *dot = pb_plan_copy(schedule->arena, plan);
    pb_operand *bytes = &dot->operands[right];
    dot_settings settings = {right, formats[!right] == PB_FORMAT_I16 &&
                                        formats[right] == PB_FORMAT_I8 &&
                                        bytes->constant != PB_NONE};
    if (formats[!right] == PB_FORMAT_I16 && !settings.right_stays_narrow) {
        bytes->term = pb_term_cast(&schedule->terms, bytes->term, PB_I16);
    }
    pb_type first_word = settings.right_stays_narrow && right == 0 ? PB_U16 : plan->accumulator;
    return pb_can_pack_dot(schedule, dot, first_word) &&
           pb_offer(list, &dot_method, dot, &settings, 1);
}

/* ---- Tiles after a transposition ---- */

PB_SETTINGS(copy_settings, left_operand);

static void expand_copy(pb_selection *selection, const pb_plan *plan, const void *settings) {
    pb_schedule *schedule = selection->schedule;
    int32_t left = (int32_t)((const copy_settings *)settings)->left_operand;
    pb_matrix matrix = pb_matrix_of(schedule, plan, left);
    pb_plan *copied = pb_plan_copy(schedule->arena, plan);
    copied->operands[left] = (pb_operand){pb_select_copy_along_sum(selection, &matrix)};
    pb_plan_normalize(&schedule->terms, copied);
    select_tiles(selection, copied, !left);
}

static const pb_method copy_method = {"transpose-first", PB_WITH_SETTINGS(copy_settings),
                                      .expand = expand_copy};

/* Whether the left operand runs across its rows, as in a weight's gradient, and is too long for a
 * cache to hold the line of each element. It is then better transposed once, by its own kernel. */
static bool lies_across(pb_index_pool *indices, const estimate *made) {
    const pb_matrix *left = &made->way.left;
    return !made->way.left_is_in_place && made->product.run >= LONG_RUN &&
           left->kind == PB_MATRIX_STRIDED &&
           pb_runs_along(indices, left->access.offset, left->free);
}

/* A tile earns its keep by using each packed element for several rows, and by filling its lanes. */
static bool suits_tiles(pb_index_pool *indices, const estimate *made) {
    return pb_axes_most(indices, made->way.left.sum) > 0 && made->product.columns > 1 &&
           (made->product.rows > 1 || made->way.right_is_packed);
}

/* Its panels are those of the tiles, so that variants share the weights. */
static bool propose_matvec(pb_candidates *list, const estimate *made) {
    return pb_cpu_propose_matvec(list, &made->way, made->tiles.items[0].vectors);
}

bool pb_cpu_propose_contraction(pb_candidates *list, const pb_plan *plan) {
    pb_schedule *schedule = list->schedule;
    estimate ways[] = {estimate_way(schedule, plan, 0), estimate_way(schedule, plan, 1)};
    int32_t right = ways[1].cycles <= ways[0].cycles;
    if (!suits_tiles(schedule->indices, &ways[right])) {
        return propose_matvec(list, &ways[right]) || propose_matvec(list, &ways[!right]) ||
               pb_propose(list, pb_contraction_as_reduction(schedule, plan, false));
    }
    if (propose_dot(list, plan, right) || propose_matvec(list, &ways[right])) {
        return true;
    }
    if (lies_across(schedule->indices, &ways[right])) {
        bool other_is_smaller = lies_across(schedule->indices, &ways[!right]) &&
                                ways[!right].product.rows < ways[right].product.rows;
        return pb_offer(list, &copy_method, plan,
                        &(copy_settings){other_is_smaller ? right : !right}, 1);
    }
    return offer_tiles(list, &ways[right]);
}
