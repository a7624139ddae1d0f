/* The methods of gpu/kernels/sort/radix.cu: one launch for rows that fit a block, and for longer
 * ones two or three for each digit. */
#include "base/integer.h"
#include "gpu/compile/machine.h"
#include "gpu/compile/sort/sort.h"

enum {
    LARGEST_BLOCK = 512,
    ITEM_BYTES = 64,      /* of a thread's keys, and of its origins: the tile then fits 32 KB */
    FEWEST_ITEMS = 4,     /* in a pass; with fewer, the counters are most of the work */
    OTHER_REGISTERS = 32, /* than those of a thread's items */
};

/* `digit` is of one launch, among those for long rows. */
PB_SETTINGS(radix_settings, threads, items, digit);

static int64_t position_bytes(const pb_sort *sort) {
    return (int64_t)pb_type_size(sort->position_type);
}

static int64_t key_bytes(const pb_sort *sort) {
    return pb_larger((int64_t)pb_type_size(sort->key_type), sizeof(uint32_t));
}

/* Keys and origins take turns in shared memory. */
static int64_t exchanged_bytes(const pb_sort *sort) {
    return pb_larger(key_bytes(sort), sort->has_positions ? position_bytes(sort) : 0);
}

int64_t pb_gpu_longest_block_sort(const pb_sort *sort) {
    return LARGEST_BLOCK * ITEM_BYTES / exchanged_bytes(sort);
}

static pb_gpu_counts counts_of(const radix_settings *chosen) {
    return (pb_gpu_counts){chosen->threads * chosen->items, 1};
}

/* ---- Emitting ---- */

static void finish_sort(pb_kernel *kernel, const radix_settings *chosen, pb_index tiles) {
    pb_sort sort = pb_sort_of(kernel->schedule, kernel->plan);
    int64_t word = sizeof(uint32_t);
    int64_t warps = chosen->threads / pb_gpu_of(kernel->schedule)->warp_size;
    int64_t shared_bytes = chosen->threads * chosen->items * exchanged_bytes(&sort) +
                           (PB_GPU_RADIX + warps) * position_bytes(&sort) +
                           warps * (1 + PB_GPU_RADIX) * word;
    int64_t item_bytes = key_bytes(&sort) + (sort.has_positions ? position_bytes(&sort) : 0) + word;
    pb_gpu_finish_tiles(kernel, "gpu/kernels/sort/radix.cu", tiles,
                        (pb_gpu_sort_block){chosen->threads, chosen->items, shared_bytes,
                                            chosen->items * item_bytes / word + OTHER_REGISTERS});
}

static void emit_block(pb_kernel *kernel, const void *settings) {
    finish_sort(kernel, settings, pb_index_constant(kernel->indices, 1));
}

/* Gives the tiles of a row. */
static pb_index begin_pass(pb_kernel *kernel, const radix_settings *chosen, pb_use use) {
    pb_kernel_constant(kernel, "DIGIT", chosen->digit);
    pb_gpu_define_counts(kernel, counts_of(chosen), use);
    return pb_axes_tiles(kernel->indices, &kernel->plan->inner, counts_of(chosen).tile);
}

static void emit_count(pb_kernel *kernel, const void *settings) {
    const radix_settings *chosen = settings;
    pb_gpu_finish_tiles(kernel, "gpu/kernels/sort/count.cu", begin_pass(kernel, chosen, PB_WRITES),
                        (pb_gpu_sort_block){chosen->threads, chosen->items,
                                            PB_GPU_RADIX * sizeof(uint32_t),
                                            chosen->items + OTHER_REGISTERS});
}

static void emit_pass(pb_kernel *kernel, const void *settings) {
    finish_sort(kernel, settings, begin_pass(kernel, settings, PB_READS));
}

static const pb_method block_method = {"block-sort", PB_WITH_SETTINGS(radix_settings),
                                       .emit = emit_block};
static const pb_method count_method = {"count-digits", PB_WITH_SETTINGS(radix_settings),
                                       .emit = emit_count};
static const pb_method method;

static void expand(pb_selection *selection, const pb_plan *plan, const void *settings) {
    pb_schedule *schedule = selection->schedule;
    radix_settings chosen = *(const radix_settings *)settings;
    pb_sort sort = pb_sort_of(schedule, plan);
    int64_t digits = (int64_t)pb_type_size(sort.key_type);
    pb_plan rest = *plan;
    pb_sort_store_keys(selection, &rest);
    pb_gpu_add_counts(schedule, &rest, counts_of(&chosen), 1);
    for (chosen.digit = 0; chosen.digit < digits; chosen.digit++) {
        pb_plan pass = pb_sort_digit_step(schedule, &rest, chosen.digit);
        pb_plan count = pass;
        count.stores = (pb_store_vector){0};
        pb_add_launch(selection, &count_method, &count, &chosen);
        pb_gpu_scan_counts(selection, &count, counts_of(&chosen), 0);
        pb_add_launch(selection, &method, &pass, &chosen);
    }
}

static const pb_method method = {"radix-sort", PB_WITH_SETTINGS(radix_settings), 0, expand,
                                 emit_pass};

/* ---- Choosing ---- */

bool pb_gpu_offer_radix_sort(pb_candidates *list, const pb_plan *plan, pb_gpu_lengths lengths) {
    pb_sort sort = pb_sort_of(list->schedule, plan);
    int64_t most_items = ITEM_BYTES / exchanged_bytes(&sort);
    if (lengths.longest <= pb_gpu_longest_block_sort(&sort)) {
        int64_t threads =
            lengths.longest <= PB_GPU_RADIX * most_items ? PB_GPU_RADIX : LARGEST_BLOCK;
        return pb_offer(list, &block_method, plan,
                        &(radix_settings){threads, pb_ceiling_divide(lengths.longest, threads)}, 0);
    }
    /* Large tiles write longer runs, but each processor should have one. */
    double share = (double)pb_axes_planned(list->schedule->indices, &plan->rows) *
                   (double)lengths.typical / pb_gpu_of(list->schedule)->processors;
    radix_settings chosen = {LARGEST_BLOCK, most_items};
    while (chosen.items > FEWEST_ITEMS && (double)(chosen.threads * chosen.items) > share) {
        chosen.items /= 2;
    }
    return pb_offer(list, &method, plan, &chosen, 0);
}
