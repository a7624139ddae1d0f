/* The methods of gpu/kernels/sort/select.cu. Each leaves the window unordered, for a sort of its
 * own. Long rows play a tournament where the window is near one of their ends, which reads them
 * once. Otherwise all their tiles count each digit together, in a launch for each. */
#include "base/integer.h"
#include "gpu/compile/machine.h"
#include "gpu/compile/sort/sort.h"

enum {
    THREADS = PB_GPU_RADIX,
    ITEM_BYTES = 128,     /* of a thread's keys */
    LEAST_THINNING = 4,   /* of a row, by each round of a tournament */
    OTHER_REGISTERS = 32, /* than those of a thread's keys, with 32-bit positions */
    SHARED_BYTES = 2048,  /* a histogram, and a little for each warp */
};

typedef enum sharing {
    ROW_FOR_A_BLOCK,
    TOURNAMENT,
    COUNTED_TOGETHER,
} sharing;

/* `pass` is of one launch, among those that count together. */
PB_SETTINGS(selection_settings, sharing, items, is_one_tile, pass);

static int64_t key_words(const pb_sort *sort) {
    return pb_ceiling_divide((int64_t)pb_type_size(sort->key_type), sizeof(uint32_t));
}

static int64_t most_items(const pb_sort *sort) {
    return ITEM_BYTES / (int64_t)sizeof(uint32_t) / key_words(sort);
}

int64_t pb_gpu_longest_block_selection(const pb_sort *sort) {
    return THREADS * most_items(sort);
}

static pb_gpu_counts counts_of(pb_index_pool *indices, const pb_sort *sort,
                               const selection_settings *chosen) {
    bool has_two_edges = pb_sort_drops_first(indices, sort) && pb_sort_drops_last(indices, sort);
    return (pb_gpu_counts){THREADS * chosen->items, has_two_edges ? 2 : 1};
}

static void emit(pb_kernel *kernel, const void *settings) {
    const selection_settings *chosen = settings;
    pb_index_pool *indices = kernel->indices;
    pb_sort sort = pb_sort_of(kernel->schedule, kernel->plan);
    if (chosen->sharing == COUNTED_TOGETHER) {
        bool is_last = chosen->pass == (int64_t)pb_type_size(sort.key_type);
        pb_kernel_constant(kernel, "PASS", chosen->pass);
        pb_gpu_define_counts(kernel, counts_of(indices, &sort, chosen),
                             is_last ? PB_READS : PB_READS | PB_WRITES);
    }
    pb_kernel_constant(kernel, "IS_ONE_TILE", chosen->is_one_tile);
    pb_index tiles = chosen->sharing == ROW_FOR_A_BLOCK
                         ? pb_index_constant(indices, 1)
                         : pb_index_ceiling_div(indices, sort.length, THREADS * chosen->items);
    bool is_plain = chosen->is_one_tile && chosen->sharing != COUNTED_TOGETHER &&
                    sort.position_type == PB_I32 &&
                    counts_of(indices, &sort, chosen).histograms == 1;
    int64_t registers = chosen->items * key_words(&sort) + (is_plain ? 1 : 3) * OTHER_REGISTERS;
    pb_gpu_finish_tiles(kernel, "gpu/kernels/sort/select.cu", tiles,
                        (pb_gpu_sort_block){THREADS, chosen->items, SHARED_BYTES, registers});
}

static const pb_method method;

/* For rows of up to `longest`, each of which has a block. */
static selection_settings for_whole_rows(const pb_sort *sort, int64_t longest) {
    int64_t items = pb_ceiling_divide(longest, THREADS);
    return (selection_settings){ROW_FOR_A_BLOCK, pb_smaller(items, most_items(sort)),
                                items <= most_items(sort)};
}

static void select_in_blocks(pb_selection *selection, pb_plan *rest, selection_settings chosen) {
    pb_plan step = pb_sort_selection_step(selection->schedule, rest);
    pb_add_launch(selection, &method, &step, &chosen);
}

static void play_tournament(pb_selection *selection, pb_plan *rest, selection_settings chosen) {
    pb_index_pool *indices = selection->schedule->indices;
    int64_t tile = THREADS * chosen.items;
    do {
        pb_plan round = pb_sort_tournament_step(selection->schedule, rest, tile);
        pb_add_launch(selection, &method, &round, &chosen);
    } while (pb_axes_typical(indices, &rest->inner) > tile);
    int64_t longest = pb_axes_most(indices, &rest->inner);
    if (longest > PB_GPU_LONGEST_NETWORK) {
        pb_sort sort = pb_sort_of(selection->schedule, rest);
        select_in_blocks(selection, rest, for_whole_rows(&sort, longest));
    }
}

static void count_together(pb_selection *selection, pb_plan *rest, selection_settings chosen) {
    pb_schedule *schedule = selection->schedule;
    pb_sort sort = pb_sort_of(schedule, rest);
    pb_gpu_counts counts = counts_of(schedule->indices, &sort, &chosen);
    int64_t digits = (int64_t)pb_type_size(sort.key_type);
    pb_sort_store_keys(selection, rest);
    pb_plan last = pb_sort_selection_step(schedule, rest);
    pb_gpu_add_counts(schedule, &last, counts, digits);
    pb_plan count = last;
    count.stores = (pb_store_vector){0};
    for (chosen.pass = 0; chosen.pass < digits; chosen.pass++) {
        pb_add_launch(selection, &method, &count, &chosen);
        pb_gpu_scan_counts(selection, &count, counts, chosen.pass);
    }
    pb_add_launch(selection, &method, &last, &chosen);
}

static void expand(pb_selection *selection, const pb_plan *plan, const void *settings) {
    static void (*const ways[])(pb_selection *, pb_plan *, selection_settings) = {
        [ROW_FOR_A_BLOCK] = select_in_blocks,
        [TOURNAMENT] = play_tournament,
        [COUNTED_TOGETHER] = count_together,
    };
    const selection_settings *chosen = settings;
    pb_plan rest = *plan;
    ways[chosen->sharing](selection, &rest, *chosen);
    pb_select(selection, &rest);
}

static const pb_method method = {"radix-select", PB_WITH_SETTINGS(selection_settings), 0, expand,
                                 emit};

bool pb_gpu_offer_selection(pb_candidates *list, const pb_plan *plan, pb_gpu_lengths lengths) {
    pb_index_pool *indices = list->schedule->indices;
    pb_sort sort = pb_sort_of(list->schedule, plan);
    int64_t tile = pb_gpu_longest_block_selection(&sort);
    bool is_near_an_end = pb_sort_distance_from_end(indices, &sort) <= tile / LEAST_THINNING;
    bool fills_gpu = pb_axes_typical(indices, &plan->rows) >= pb_gpu_of(list->schedule)->processors;
    selection_settings chosen = {is_near_an_end ? TOURNAMENT : COUNTED_TOGETHER, most_items(&sort),
                                 true};
    if (lengths.longest <= tile || (fills_gpu && !is_near_an_end)) {
        chosen = for_whole_rows(&sort, lengths.longest);
    }
    return pb_offer(list, &method, plan, &chosen, 0);
}
