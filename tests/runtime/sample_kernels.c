/* The kernels of the program in sample.h. */
#include <stdint.h>

#define KERNEL(name)                                                                               \
    __attribute__((visibility("default"))) void name(const void *, int64_t, int64_t, void *);      \
    void name(const void *arguments, int64_t first, int64_t end,                                   \
              __attribute__((unused)) void *scratch)

#define EACH_TASK(task) for (int64_t task = first; (task) < end; (task)++)

KERNEL(add) {
    const struct {
        const float *x, *y, *bias;
        float *sum;
    } *a = arguments;
    EACH_TASK(i) {
        volatile float *partial = scratch;
        *partial = a->x[i] + a->y[i];
        a->sum[i] = *partial + *a->bias;
    }
}

KERNEL(subtract) {
    const struct {
        const float *x, *y;
        float *difference;
    } *a = arguments;
    EACH_TASK(i) {
        a->difference[i] = a->x[i] - a->y[i];
    }
}

KERNEL(gather) {
    const struct {
        const float *x;
        const int64_t *index;
        int64_t size;
        float *element;
        int32_t *status;
    } *a = arguments;
    EACH_TASK(i) {
        if (a->index[i] >= 0 && a->index[i] < a->size) {
            a->element[i] = a->x[a->index[i]];
        } else {
            *a->status = 1;
        }
    }
}

KERNEL(accumulate) {
    const struct {
        int64_t *total;
        int64_t amount;
    } *a = arguments;
    EACH_TASK(i) {
        a->total[i] += a->amount;
    }
}
