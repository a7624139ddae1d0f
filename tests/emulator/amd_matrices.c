/* AMD's 16 x 16 matrix instructions. The layouts are those of AMD's matrix instruction
 * calculator. A lane has a group, lane / 16, and lane % 16 is its row of A and its column of B and
 * D. */
#include <string.h>

#include "emulator/cluster.h"

enum {
    SIDE = 16
};

typedef struct multiplication {
    emulated_family family;
    emulated_type type;
    int depth;
    void *d;
    const unsigned *a, *b;
} multiplication;

static int operand_elements(const multiplication *own) {
    return own->depth / (own->family == EMULATED_CDNA ? 4 : own->family == EMULATED_RDNA3 ? 1 : 2);
}

/* The k of an element of A or B. */
static int depth_of(const multiplication *own, int group, int element) {
    if (own->family == EMULATED_RDNA4 && elements_in_word(own->type) == 2) {
        return element / 4 * 8 + 4 * group + element % 4;
    }
    return own->family == EMULATED_RDNA3 ? element : operand_elements(own) * group + element;
}

/* The row of an element of D. */
static int row_of(emulated_family family, int group, int element) {
    return family == EMULATED_CDNA    ? 4 * group + element
           : family == EMULATED_RDNA3 ? 2 * element + group
                                      : 8 * group + element;
}

static void require_equal_halves(void *const *operands) {
    for (int lane = 0; lane < SIDE; lane++) {
        const multiplication *low = operands[lane];
        const multiplication *high = operands[lane + SIDE];
        size_t size = (size_t)(SIDE / elements_in_word(low->type)) * sizeof *low->a;
        if (memcmp(low->a, high->a, size) != 0 || memcmp(low->b, high->b, size) != 0) {
            fail_launch("lanes %d and %d give WMMA different operands", lane, lane + SIDE);
        }
    }
}

static void multiply(void *const *operands) {
    require_whole_warp(operands);
    emulated_family family = ((multiplication *)operands[0])->family;
    if (family != active.family) {
        fail_launch("this GPU has no such matrix instruction");
    }
    if (family == EMULATED_RDNA3) {
        require_equal_halves(operands);
    }
    const multiplication *first = operands[0];
    float a[SIDE][DEEPEST] = {0};
    float b[DEEPEST][SIDE] = {0};
    for (int lane = 0; lane < active.warp_size; lane++) {
        const multiplication *own = operands[lane];
        for (int i = 0; i < operand_elements(own); i++) {
            int k = depth_of(own, lane / SIDE, i);
            a[lane % SIDE][k] = element_of(own->type, 0, own->a, i);
            b[k][lane % SIDE] = element_of(own->type, 1, own->b, i);
        }
    }
    float d[SIDE][SIDE] = {0};
    for (int row = 0; row < SIDE; row++) {
        for (int k = 0; k < first->depth; k++) {
            for (int column = 0; column < SIDE; column++) {
                d[row][column] += a[row][k] * b[k][column];
            }
        }
    }
    for (int lane = 0; lane < active.warp_size; lane++) {
        for (int i = 0; i < SIDE * SIDE / active.warp_size; i++) {
            add_to_sum(first->type, ((multiplication *)operands[lane])->d, i,
                       d[row_of(family, lane / SIDE, i)][lane % SIDE]);
        }
    }
}

void emulate_amd_multiply(emulated_family family, emulated_type type, int depth, void *d,
                          const unsigned *a, const unsigned *b) {
    join_warp(multiply, &(multiplication){family, type, depth, d, a, b}, "a matrix instruction");
}
