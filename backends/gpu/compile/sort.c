/* Sort plans: one launch for rows that fit a block, and one more for each doubling up to the
 * longest row that the dimensions allow. */
#include "gpu/compile/writer.h"

enum {
    LARGEST_BLOCK = 1024,
    ENTRY_WORDS = 2, /* a key and its origin, as u64s */
};

typedef struct sorting {
    pb_index rows, length;
    int32_t threads;
    pb_storage runs, merged;
} sorting;

static void write_launch(pb_gpu_writer *writer, const sorting *sort, int64_t run, bool is_last) {
    const pb_plan *plan = writer->plan;
    pb_term operand = plan->operands[0].term;
    pb_type key_type = pb_type_widened(pb_term_at(writer->terms, operand)->type);

    pb_gpu_begin(writer);
    pb_kernel *kernel = writer->kernel;
    pb_index row = pb_gpu_variable(writer, sort->rows);
    pb_index place = pb_gpu_variable(writer, sort->length);
    pb_hook hook = {.parameters = {2, {row, place}}};
    pb_hook_bind_flat(kernel, &hook, &plan->rows, row);
    pb_hook_bind_flat(kernel, &hook, &plan->inner, place);

    if (run == 1) {
        pb_hook load = hook;
        load.name = "load_key";
        load.result = pb_term_cast(writer->terms, operand, key_type);
        pb_kernel_hook(kernel, &load);
    } else {
        pb_kernel_pointer(kernel, "runs", sort->runs, PB_READS);
    }
    if (is_last) {
        hook.name = "store_sorted";
        hook.stores = plan->stores;
        PB_PUSH(writer->arena, hook.inputs,
                (pb_hook_input){pb_term_given(writer->terms, PB_I64, 0)});
        pb_kernel_hook(kernel, &hook);
    } else {
        pb_kernel_pointer(kernel, "merged", sort->merged, PB_WRITES);
    }

    pb_index row_blocks = pb_gpu_cover(writer, sort->length, sort->threads);
    pb_kernel_reach(kernel, pb_index_mul(writer->indices, sort->rows, sort->length));
    pb_kernel_define(kernel, "KEY", "%s", pb_type_name(key_type));
    pb_kernel_constant(kernel, "DESCENDING", plan->descending);
    pb_kernel_constant(kernel, "RUN", run);
    pb_kernel_constant(kernel, "IS_LAST", is_last);
    pb_kernel_size(kernel, "LENGTH", sort->length);
    pb_kernel_size(kernel, "ROW_BLOCKS", row_blocks);
    int64_t entry_bytes = ENTRY_WORDS * sizeof(uint64_t);
    pb_gpu_finish(writer, "gpu/kernels/sort.cu",
                  pb_index_mul(writer->indices, sort->rows, row_blocks),
                  (pb_kernel_traits){.threads = sort->threads,
                                     .scratch_bytes = run == 1 ? sort->threads * entry_bytes : 0});
}

void pb_gpu_sort(pb_emitter *emitter, const pb_plan *plan) {
    pb_gpu_writer writer = pb_gpu_writer_for(emitter, plan);
    pb_index_pool *indices = writer.indices;
    sorting sort = {.rows = pb_axes_size(indices, &plan->rows),
                    .length = pb_axes_size(indices, &plan->inner),
                    .threads = writer.gpu->warp_size};
    int64_t longest = pb_index_at(indices, sort.length)->high;
    while (sort.threads < longest && sort.threads < LARGEST_BLOCK) {
        sort.threads *= 2;
    }

    pb_index words =
        pb_index_times(indices, pb_index_mul(indices, sort.rows, sort.length), ENTRY_WORDS);
    int64_t run = 1;
    for (int64_t next = sort.threads; next < longest && next <= INT64_MAX / 2; next *= 2) {
        sort.merged = pb_storage_temporary(emitter->schedule, PB_U64, words);
        write_launch(&writer, &sort, run, false);
        sort.runs = sort.merged;
        run = next;
    }
    write_launch(&writer, &sort, run, true);
}
