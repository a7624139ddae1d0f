/* Which transforms a PB_PLAN_FOURIER may have. pb_split_transforms leaves no others. */
#ifndef PB_PLAN_FOURIER_H
#define PB_PLAN_FOURIER_H

#include "graph/graph.h"

enum {
    /* A butterfly of this many f64 points is the largest that a GPU's thread has registers for. */
    PB_LARGEST_RADIX = 23
};

/* Whether every prime factor of a length is a radix. */
static inline bool pb_fourier_has_radices(int64_t length) {
    for (int64_t radix = 2; radix <= PB_LARGEST_RADIX; radix++) {
        while (length > 1 && length % radix == 0) {
            length /= radix;
        }
    }
    return length == 1;
}

/* The complex points that a kernel transforms. Where a real signal's length is even, each point
 * holds two neighbouring samples. A transform to a real signal is always of that kind, and
 * keeps an even number of them. */
static inline int64_t pb_fourier_points(pb_fourier_form form, int64_t length) {
    bool is_real = form == PB_FOURIER_FROM_REAL || form == PB_FOURIER_TO_REAL;
    return is_real && length % 2 == 0 && length > 2 ? length / 2 : length;
}

#endif
