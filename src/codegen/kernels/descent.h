/* One step down a decision tree. From a leaf it leads to that leaf. */
#ifndef PB_KERNELS_DESCENT_H
#define PB_KERNELS_DESCENT_H

HOOK index_t step_down(const arguments *a, index_t row, index_t slot) {
    u64 link = load_link(a, slot);
    bool passes = load_feature(a, row, (index_t)(u32)link) <= load_threshold(a, slot);
    return (index_t)(link >> LINK_SHIFT) - passes;
}

#endif
