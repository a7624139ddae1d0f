/* A warpgroup's products. Each happens as late as is legal, at the wait for its group, so it sees
 * shared memory and registers as they are then. Each warp makes its own 16 rows. Descriptors and
 * layouts are those of the PTX manual's "Shared Memory Matrix Layout". */
#include <string.h>

#include "emulator/cluster.h"

enum {
    UNITS = 16, /* of 16 bits, in the depth of a product */
    MOST_COLUMNS = 256,
};

/* Unit (free, k) of an operand in shared memory, whose lines run along k unless `transposed`. */
static unsigned operand_unit(unsigned long long descriptor, bool transposed, unsigned free,
                             unsigned k) {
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
    return bits;
}

static int depth_of(emulated_type type) {
    return UNITS / 2 * elements_in_word(type);
}

static void read_line(const emulated_product *product, int side, unsigned free,
                      float line[DEEPEST]) {
    bool transposed = side ? product->right_transposed : product->left_transposed;
    if (transposed && elements_in_word(product->type) != 2) {
        fail_launch("wgmma transposes only 16-bit types");
    }
    unsigned words[UNITS / 2] = {0};
    for (unsigned k = 0; k < UNITS; k++) {
        words[k / 2] |= operand_unit(side ? product->right : product->left, transposed, free, k)
                        << k % 2 * 16;
    }
    for (int k = 0; k < depth_of(product->type); k++) {
        line[k] = element_of(product->type, side, words, k);
    }
}

static void run_product(const thread *lanes, size_t number) {
    const emulated_product *first = &lanes[0].products.items[number].product;
    unsigned first_row = (unsigned)lanes[0].id / WARP_SIZE % 4 * 16;
    int depth = depth_of(first->type);
    float left[16][DEEPEST] = {0};
    for (int lane = 0; lane < WARP_SIZE; lane++) {
        const emulated_product *own = &lanes[lane].products.items[number].product;
        if (own->left != first->left || own->right != first->right) {
            fail_launch("the lanes of a warp give wgmma different descriptors");
        }
        if (own->left_words) {
            unpack_left(own->type, depth, lane, own->left_words, left);
        }
    }
    for (unsigned row = 0; !first->left_words && row < 16; row++) {
        read_line(first, 0, first_row + row, left[row]);
    }

    for (int column = 0; column < first->columns; column++) {
        float sums[16] = {0};
        float right[DEEPEST] = {0};
        read_line(first, 1, (unsigned)column, right);
        for (int k = 0; k < depth; k++) {
            for (int row = 0; row < 16; row++) {
                sums[row] += left[row][k] * right[k];
            }
        }
        for (int row = 0; row < 16; row++) {
            const thread *holder = &lanes[row % 8 * 4 + column % 8 / 2];
            const emulated_product *own = &holder->products.items[number].product;
            int place = column / 8 * 4 + row / 8 * 2 + column % 2;
            if (!own->accumulates) {
                memset((uint32_t *)own->sums + place, 0, sizeof(uint32_t));
            }
            add_to_sum(own->type, own->sums, place, sums[row]);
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
