/* The method of gpu/kernels/sort/network.cu. */
#include "gpu/compile/emit.h"
#include "gpu/compile/machine.h"
#include "gpu/compile/sort/sort.h"

enum {
    THREADS = 128,
    LARGEST_GROUP = 32,
    USUAL_ITEMS = 8,    /* a step between threads costs twice one within a thread */
    BUSY_THREADS = 256, /* on each processor; with fewer, a row is better spread more thinly */
};

PB_SETTINGS(network, group, items);

static void emit(pb_kernel *kernel, const void *settings) {
    const network *chosen = settings;
    pb_sort sort = pb_kernel_sort(kernel);
    pb_kernel_constant(kernel, "GROUP_THREADS", chosen->group);
    pb_kernel_constant(kernel, "ITEMS", chosen->items);
    pb_gpu_finish(kernel, "gpu/kernels/sort/network.cu",
                  pb_kernel_cover(kernel, sort.rows, THREADS / chosen->group),
                  (pb_gpu_block){THREADS, THREADS * chosen->items * (int64_t)sizeof(uint16_t)});
}

static const pb_method method = {"sorting-network", PB_WITH_SETTINGS(network), .emit = emit};

bool pb_gpu_offer_network(pb_candidates *list, const pb_plan *plan, pb_gpu_lengths lengths) {
    pb_index_pool *indices = list->schedule->indices;
    int64_t busy = (int64_t)pb_gpu_of(list->schedule)->processors * BUSY_THREADS;
    int64_t rows = pb_axes_typical(indices, &plan->rows);
    network chosen = {1, 1};
    while (chosen.group * chosen.items < lengths.longest) {
        bool spreads = chosen.group < LARGEST_GROUP &&
                       (chosen.items >= USUAL_ITEMS || rows < busy / chosen.group);
        *(spreads ? &chosen.group : &chosen.items) *= 2;
    }
    return pb_offer(list, &method, plan, &chosen, 0);
}
