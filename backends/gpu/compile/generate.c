#include "gpu/compile/gpu.h"

void pb_gpu_generate(pb_emitter *emitter, const pb_plan *plan) {
    switch (plan->skeleton) {
    case PB_SKELETON_MAP:
        pb_gpu_map(emitter, plan);
        break;
    case PB_SKELETON_REDUCE:
        pb_gpu_reduce(emitter, plan);
        break;
    case PB_SKELETON_CONTRACT:
        pb_gpu_contract(emitter, pb_gpu_in_words(emitter, plan));
        break;
    case PB_SKELETON_ATTENTION:
        pb_gpu_attend(emitter, plan);
        break;
    case PB_SKELETON_SORT:
        pb_gpu_sort(emitter, plan);
        break;
    }
}
