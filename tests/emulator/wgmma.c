/* A warpgroup's products. Each happens as late as is legal, at the wait for its group, so it sees
 * shared memory and registers as they are then. Each warp makes its own 16 rows. Descriptors and
 * layouts are those of the PTX manual's "Shared Memory Matrix Layout". */
#include <string.h>

#include "emulator/cluster.h"

enum {
    DEPTH = 16,
    MOST_COLUMNS = 256,
};

/* Element (free, k) of an operand in shared memory, whose lines run along k unless `transposed`. */
static float operand_element(unsigned long long descriptor, bool transposed, emulated_type type,
                             unsigned free, unsigned k) {
    static const unsigned spans[] = {16, 128, 64, 32};
    unsigned start = (descriptor & 0x3fff) << 4;
    unsigned leading = (descriptor >> 16 & 0x3fff) << 4;
    unsigned stride = (descriptor >> 32 & 0x3fff) << 4;
    unsigned span = spans[descriptor >> 62];
    unsigned offset;
    if (!transposed) {
        offset =
            free / 8 * stride + free % 8 * span + k / 8 * (span == 16 ? leading : 16) + k % 8 * 2;
    } else if (span == 16) {
        offset = free / 8 * stride + free % 8 * 2 + k / 8 * leading + k % 8 * span;
    } else {
        offset = free * 2 / span * leading + free * 2 % span + k / 8 * stride + k % 8 * span;
    }
    unsigned rank = (unsigned)active.running->block->rank << EMULATED_RANK_SHIFT;
    uint16_t bits;
    memcpy(&bits, shared_bytes(rank | swizzled(start + offset, span), sizeof bits), sizeof bits);
    return emulate_widen(type, bits);
}

static void run_product(const thread *lanes, size_t number) {
    const emulated_product *first = &lanes[0].products.items[number].product;
    unsigned first_row = (unsigned)lanes[0].id / WARP_SIZE % 4 * 16;
    float left[16][DEPTH] = {0};
    for (int lane = 0; lane < WARP_SIZE; lane++) {
        const emulated_product *own = &lanes[lane].products.items[number].product;
        if (own->left != first->left || own->right != first->right) {
            fail_launch("the lanes of a warp give wgmma different descriptors");
        }
        if (own->left_words) {
            unpack_left(own->type, DEPTH, lane, own->left_words, left);
        }
    }
    for (unsigned i = 0; !first->left_words && i < 16 * DEPTH; i++) {
        left[i / DEPTH][i % DEPTH] = operand_element(first->left, first->left_transposed,
                                                     first->type, first_row + i / DEPTH, i % DEPTH);
    }

    for (int column = 0; column < first->columns; column++) {
        float sums[16] = {0};
        for (unsigned k = 0; k < DEPTH; k++) {
            float right = operand_element(first->right, first->right_transposed, first->type,
                                          (unsigned)column, k);
            for (int row = 0; row < 16; row++) {
                sums[row] += left[row][k] * right;
            }
        }
        for (int row = 0; row < 16; row++) {
            const thread *holder = &lanes[row % 8 * 4 + column % 8 / 2];
            const emulated_product *own = &holder->products.items[number].product;
            float *sum = &own->sums[column / 8 * 4 + row / 8 * 2 + column % 2];
            *sum = own->accumulates ? *sum + sums[row] : sums[row];
        }
    }
}

static void finish_products(void *const *operands) {
    require_whole_warp(operands);
    thread *lanes = active.running->warp->lanes;
    int end_group = lanes[0].product_groups - *(int *)operands[0];
    size_t count = lanes[0].products.count;
    for (int lane = 0; lane < WARP_SIZE; lane++) {
        if (lanes[lane].products.count != count) {
            fail_launch("only some lanes of a warp ran a wgmma");
        }
    }
    size_t done = 0;
    for (; done < count && lanes[0].products.items[done].group < end_group; done++) {
        run_product(lanes, done);
    }
    for (int lane = 0; done > 0 && lane < WARP_SIZE; lane++) {
        async_product *items = lanes[lane].products.items;
        memmove(items, items + done, (count - done) * sizeof *items);
        lanes[lane].products.count -= done;
    }
}

void emulate_wgmma(const emulated_product *product) {
    if (product->columns % 8 != 0 || product->columns > MOST_COLUMNS) {
        fail_launch("wgmma cannot have %d columns", product->columns);
    }
    thread *self = active.running;
    APPEND(self->products, (async_product){*product, self->product_groups});
}

void emulate_wgmma_commit(void) {
    active.running->product_groups++;
}

void emulate_wgmma_wait(int pending) {
    join_warp(finish_products, &pending, "the wait for wgmma");
}
