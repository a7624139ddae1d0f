/* Chooses among the methods for sort plans, by the rows' length and by how much of them is wanted.
 * Where the length is symbolic, each range of it gets launches of its own. */
#include "base/integer.h"
#include "gpu/compile/selectors.h"
#include "gpu/compile/sort/sort.h"

enum {
    /* A block's work is that of the longest row that it is made for, so ranges must be narrow. */
    FIRST_BORDER = 32,
    BORDER_RATIO = 4,
};

static bool propose_within(pb_candidates *list, const pb_plan *plan, pb_gpu_lengths lengths);

/* Rows from `shortest` to `border` take one method, and those from there to `longest` another. */
PB_SETTINGS(ranges, shortest, border, longest);

static void select_within(pb_selection *selection, const pb_plan *plan, pb_index condition,
                          int64_t shortest, int64_t longest) {
    pb_schedule *schedule = selection->schedule;
    int64_t typical = pb_axes_typical(schedule->indices, &plan->inner);
    pb_plan part = pb_sort_where(schedule, plan, condition);
    pb_candidates list = pb_no_candidates(selection);
    propose_within(
        &list, &part,
        (pb_gpu_lengths){shortest, pb_smaller(pb_larger(typical, shortest), longest), longest});
    pb_select_among(selection, &list);
}

static void expand(pb_selection *selection, const pb_plan *plan, const void *settings) {
    const ranges *chosen = settings;
    pb_index_pool *indices = selection->schedule->indices;
    pb_index excess = pb_index_plus(indices, pb_axes_size(indices, &plan->inner), -chosen->border);
    select_within(selection, plan, pb_index_times(indices, excess, -1), chosen->shortest,
                  chosen->border);
    select_within(selection, plan, pb_index_plus(indices, excess, -1), chosen->border + 1,
                  chosen->longest);
}

static const pb_method method = {"by-length", PB_WITH_SETTINGS(ranges), .expand = expand};

static bool propose_within(pb_candidates *list, const pb_plan *plan, pb_gpu_lengths lengths) {
    pb_sort sort = pb_sort_of(list->schedule, plan);
    bool selects = lengths.longest > PB_GPU_LONGEST_NETWORK &&
                   pb_sort_is_selection(list->schedule->indices, &sort,
                                        pb_larger(lengths.typical, PB_GPU_LONGEST_NETWORK));
    int64_t last_border =
        selects ? pb_gpu_longest_block_selection(&sort) : pb_gpu_longest_block_sort(&sort);
    int64_t border = selects ? PB_GPU_LONGEST_NETWORK : FIRST_BORDER;
    while (border < lengths.shortest && border < last_border) {
        border = pb_smaller(border * BORDER_RATIO, last_border);
    }
    if (lengths.shortest <= border && border < lengths.longest) {
        return pb_offer(list, &method, plan, &(ranges){lengths.shortest, border, lengths.longest},
                        0);
    }
    if (lengths.longest <= PB_GPU_LONGEST_NETWORK) {
        return pb_gpu_offer_network(list, plan, lengths);
    }
    return selects ? pb_gpu_offer_selection(list, plan, lengths)
                   : pb_gpu_offer_radix_sort(list, plan, lengths);
}

bool pb_gpu_propose_sort(pb_candidates *list, const pb_plan *plan) {
    pb_index_pool *indices = list->schedule->indices;
    pb_index length = pb_axes_size(indices, &plan->inner);
    const pb_index_node *bounds = pb_index_at(indices, length);
    return propose_within(
        list, plan, (pb_gpu_lengths){bounds->low, pb_index_typical(indices, length), bounds->high});
}
