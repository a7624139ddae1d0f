/* Instructions of a whole warp, and the 16-bit floats. The layouts of fragments are those of the
 * PTX manual, in its own terms: a lane has a group, lane / 4, and a place in it, lane % 4. */
#include <math.h>
#include <string.h>

#include "emulator/cluster.h"

/* ---- Conversions ---- */

static float from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static uint32_t to_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

float emulate_widen(emulated_type type, unsigned bits) {
    if (type != EMULATED_F16) {
        return from_bits(type == EMULATED_BF16 ? bits << 16 : bits & ~0x1fffu);
    }
    unsigned exponent = bits >> 10 & 31;
    unsigned fraction = bits & 1023;
    float size = exponent == 0
                     ? (float)fraction * 0x1p-24f
                     : from_bits((exponent == 31 ? 255 : exponent + 112) << 23 | fraction << 13);
    return bits & 0x8000 ? -size : size;
}

static uint32_t shift_to_nearest_even(uint32_t bits, int shift) {
    return (bits + (1u << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

unsigned short emulate_narrow(emulated_type type, float value) {
    if (isnan(value)) {
        return 0x7fff;
    }
    if (type == EMULATED_BF16) {
        return (unsigned short)shift_to_nearest_even(to_bits(value), 16);
    }
    float size = fabsf(value);
    uint32_t bits = size >= 65520     ? 0x7c00
                    : size < 0x1p-14f ? (uint32_t)rintf(size * 0x1p24f)
                                      : shift_to_nearest_even(to_bits(size) - (112u << 23), 13);
    return (unsigned short)(bits | (signbit(value) ? 0x8000 : 0));
}

/* ---- Exchanges ---- */

static void do_nothing(void *const *operands) {
    (void)operands;
}

void emulate_sync_warp(void) {
    join_warp(do_nothing, NULL, "its warp's barrier");
}

typedef struct exchange {
    unsigned long long value, result;
    int lane;
} exchange;

static void shuffle(void *const *operands) {
    for (int lane = 0; lane < active.warp_size; lane++) {
        exchange *own = operands[lane];
        if (own) {
            const exchange *other = operands[own->lane];
            own->result = other ? other->value : ~0ull;
        }
    }
}

unsigned long long emulate_shuffle(unsigned long long value, int lane) {
    exchange own = {value, .lane = lane & (active.warp_size - 1)};
    join_warp(shuffle, &own, "a shuffle");
    return own.result;
}

static void vote(void *const *operands) {
    unsigned long long votes = 0;
    for (int lane = 0; lane < active.warp_size; lane++) {
        const exchange *own = operands[lane];
        votes |= own ? own->value << lane : 0;
    }
    for (int lane = 0; lane < active.warp_size; lane++) {
        exchange *own = operands[lane];
        if (own) {
            own->result = votes;
        }
    }
}

unsigned long long emulate_ballot(int condition) {
    exchange own = {condition != 0};
    join_warp(vote, &own, "a ballot");
    return own.result;
}

/* ---- Matrices ---- */

void require_whole_warp(void *const *operands) {
    for (int lane = 0; lane < active.warp_size; lane++) {
        if (!operands[lane]) {
            fail_launch("a matrix instruction lacks lane %d", lane);
        }
    }
}

typedef struct matrix_load {
    unsigned *words;
    const void *row;
    int count, transposed;
} matrix_load;

static void load_matrices(void *const *operands) {
    require_whole_warp(operands);
    const matrix_load *first = operands[0];
    for (int matrix = 0; matrix < first->count; matrix++) {
        uint16_t elements[8][8];
        for (int row = 0; row < 8; row++) {
            const matrix_load *giver = operands[8 * matrix + row];
            unsigned address = emulate_shared_address(giver->row);
            if (address % sizeof elements[row] != 0) {
                fail_launch("a matrix's row is misaligned");
            }
            memcpy(elements[row], shared_bytes(address, sizeof elements[row]),
                   sizeof elements[row]);
        }
        for (int lane = 0; lane < WARP_SIZE; lane++) {
            int group = lane / 4;
            int pair = lane % 4 * 2;
            unsigned low = first->transposed ? elements[pair][group] : elements[group][pair];
            unsigned high =
                first->transposed ? elements[pair + 1][group] : elements[group][pair + 1];
            ((matrix_load *)operands[lane])->words[matrix] = low | high << 16;
        }
    }
}

void emulate_load_matrices(unsigned *words, const void *row, int count, int transposed) {
    join_warp(load_matrices, &(matrix_load){words, row, count, transposed}, "ldmatrix");
}

int elements_in_word(emulated_type type) {
    return type == EMULATED_TF32 ? 1 : type < EMULATED_TF32 ? 2 : 4;
}

static float widen_e4m3(uint8_t bits) {
    int exponent = bits >> 3 & 15;
    float size =
        ldexpf((float)(bits & 7) / 8 + (exponent ? 1.0f : 0), (exponent ? exponent : 1) - 7);
    return (bits & 0x7f) == 0x7f ? NAN : bits & 0x80 ? -size : size;
}

float element_of(emulated_type type, int side, const unsigned *words, int i) {
    if (elements_in_word(type) < 4) {
        return emulate_widen(type, type == EMULATED_TF32 ? words[i]
                                                         : words[i / 2] >> i % 2 * 16 & 0xffff);
    }
    uint8_t byte = (uint8_t)(words[i / 4] >> i % 4 * 8);
    bool is_unsigned = type == (side ? EMULATED_I8_BY_U8 : EMULATED_U8_BY_I8);
    return type == EMULATED_E4M3 ? widen_e4m3(byte) : (float)(is_unsigned ? byte : (int8_t)byte);
}

void add_to_sum(emulated_type type, void *sums, int i, float more) {
    if (type >= EMULATED_I8) {
        ((uint32_t *)sums)[i] += (uint32_t)(int32_t)more;
    } else {
        ((float *)sums)[i] += more;
    }
}

void unpack_left(emulated_type type, int depth, int lane, const unsigned *words,
                 float left[16][DEEPEST]) {
    int count = elements_in_word(type);
    int group = lane / 4;
    int place = lane % 4;
    for (int i = 0; i < depth / 2; i++) {
        int word = i / count;
        left[group + 8 * (word % 2)][(place + 4 * (word / 2)) * count + i % count] =
            element_of(type, 0, words, i);
    }
}

typedef struct multiplication {
    emulated_type type;
    int depth;
    void *d;
    const unsigned *a, *b;
} multiplication;

static void multiply(void *const *operands) {
    require_whole_warp(operands);
    emulated_type type = ((multiplication *)operands[0])->type;
    int depth = ((multiplication *)operands[0])->depth;
    int count = elements_in_word(type);
    float left[16][DEEPEST] = {0};
    float right[DEEPEST][8] = {0};
    for (int lane = 0; lane < WARP_SIZE; lane++) {
        const multiplication *own = operands[lane];
        unpack_left(type, depth, lane, own->a, left);
        for (int i = 0; i < depth / 4; i++) {
            int row = (lane % 4 + 4 * (i / count)) * count + i % count;
            right[row][lane / 4] = element_of(type, 1, own->b, i);
        }
    }
    float sums[16][8] = {0};
    for (int row = 0; row < 16; row++) {
        for (int k = 0; k < depth; k++) {
            for (int column = 0; column < 8; column++) {
                sums[row][column] += left[row][k] * right[k][column];
            }
        }
    }
    for (int lane = 0; lane < WARP_SIZE; lane++) {
        for (int i = 0; i < 4; i++) {
            add_to_sum(type, ((multiplication *)operands[lane])->d, i,
                       sums[lane / 4 + 8 * (i / 2)][lane % 4 * 2 + i % 2]);
        }
    }
}

void emulate_mma(emulated_type type, int depth, void *d, const unsigned *a, const unsigned *b) {
    join_warp(multiply, &(multiplication){type, depth, d, a, b}, "mma");
}
