/* Sort plans: one launch for rows that fit a block, and one more for each doubling up to the
 * longest row that the dimensions allow. */
#include "gpu/compile/emit.h"
#include "gpu/compile/machine.h"
#include "gpu/compile/selectors.h"

enum {
    LARGEST_BLOCK = 1024,
    ENTRY_WORDS = 2, /* a key and its origin, as u64s */
};

/* A launch merges sorted runs of this length. It reads them from the first of the plan's storages,
 * and writes the second, or makes the plan's stores if it has none. */
PB_SETTINGS(merge, threads, run);

static void emit(pb_kernel *kernel, const void *settings) {
    const merge *sort = settings;
    const pb_plan *plan = kernel->plan;
    pb_term operand = plan->operands[0].term;
    pb_type key_type = pb_type_widened(pb_term_type(kernel->terms, operand));
    pb_index rows = pb_axes_size(kernel->indices, &plan->rows);
    pb_index length = pb_axes_size(kernel->indices, &plan->inner);
    bool is_last = plan->storages.items[1] == PB_NO_STORAGE;
    pb_hook hook = {0};
    pb_hook_axes(kernel, &hook, &plan->rows);
    pb_hook_axes(kernel, &hook, &plan->inner);

    if (sort->run == 1) {
        pb_hook load = hook;
        load.name = "load_key";
        load.result = pb_term_cast(kernel->terms, operand, key_type);
        pb_kernel_hook(kernel, &load);
    } else {
        pb_kernel_pointer(kernel, "runs", plan->storages.items[0], PB_READS);
    }
    if (is_last) {
        hook.name = "store_sorted";
        hook.stores = plan->stores;
        pb_hook_take(kernel, &hook, pb_term_given(kernel->terms, PB_I64, 0), false);
        pb_kernel_hook(kernel, &hook);
    } else {
        pb_kernel_pointer(kernel, "merged", plan->storages.items[1], PB_WRITES);
    }

    pb_index row_blocks = pb_kernel_cover(kernel, length, sort->threads);
    pb_kernel_reach(kernel, pb_index_mul(kernel->indices, rows, length));
    pb_kernel_define(kernel, "KEY", "%s", pb_type_name(key_type));
    pb_kernel_constant(kernel, "DESCENDING", plan->descending);
    pb_kernel_constant(kernel, "RUN", sort->run);
    pb_kernel_constant(kernel, "IS_LAST", is_last);
    pb_kernel_size(kernel, "LENGTH", length);
    pb_kernel_size(kernel, "ROW_BLOCKS", row_blocks);
    int64_t entry_bytes = ENTRY_WORDS * sizeof(uint64_t);
    pb_gpu_finish(kernel, "gpu/kernels/sort.cu", pb_index_mul(kernel->indices, rows, row_blocks),
                  (pb_gpu_block){sort->threads, sort->run == 1 ? sort->threads * entry_bytes : 0});
}

static const pb_method method;

static void expand(pb_selection *selection, const pb_plan *plan, const void *settings) {
    pb_schedule *schedule = selection->schedule;
    pb_index_pool *indices = schedule->indices;
    int64_t longest = pb_axes_most(indices, &plan->inner);
    pb_index entries = pb_index_mul(indices, pb_axes_size(indices, &plan->rows),
                                    pb_axes_size(indices, &plan->inner));
    merge sort = *(const merge *)settings;
    pb_storage runs = PB_NO_STORAGE;
    do {
        int64_t next = sort.run == 1 ? sort.threads : 2 * sort.run;
        pb_storage merged =
            next < longest && next <= INT64_MAX / 2
                ? pb_storage_temporary(schedule, PB_U64,
                                       pb_index_times(indices, entries, ENTRY_WORDS))
                : PB_NO_STORAGE;
        pb_plan launch = *plan;
        PB_PUSH(schedule->arena, launch.storages, runs);
        PB_PUSH(schedule->arena, launch.storages, merged);
        pb_add_launch(selection, &method, &launch, &sort);
        sort.run = next;
        runs = merged;
    } while (runs != PB_NO_STORAGE);
}

static const pb_method method = {"merge-sort", PB_WITH_SETTINGS(merge), 0, expand, emit};

bool pb_gpu_propose_sort(pb_candidates *list, const pb_plan *plan) {
    merge first = {pb_gpu_of(list->schedule)->warp_size, 1};
    int64_t longest = pb_axes_most(list->schedule->indices, &plan->inner);
    while (first.threads < longest && first.threads < LARGEST_BLOCK) {
        first.threads *= 2;
    }
    return pb_offer(list, &method, plan, &first, 0);
}
