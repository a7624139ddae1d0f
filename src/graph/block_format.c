#include "graph/block_format.h"

/* clang-format off */
const pb_block_format pb_block_formats[] = {
    /*     GGUF, weights, bytes, group, codes, zero, low bits, high bits, scale, offset, factors */
    {"q4_0",  2,  32,  18, 32, PB_FORMAT_U4,  8, { 2, 4, 16}, {0},            0},
    {"q4_1",  3,  32,  20, 32, PB_FORMAT_U4,  0, { 4, 4, 16}, {0},            0, 2},
    {"q5_0",  6,  32,  22, 32, PB_FORMAT_U5, 16, { 6, 4, 16}, {  2, 1,  1},   0},
    {"q5_1",  7,  32,  24, 32, PB_FORMAT_U5,  0, { 8, 4, 16}, {  4, 1,  1},   0, 2},
    {"q8_0",  8,  32,  34, 32, PB_FORMAT_I8,  0, { 2, 8, 32}, {0},            0},
    {"q4_k", 12, 256, 144, 32, PB_FORMAT_U4,  0, {16, 4, 32}, {0},            0, 2, PB_SIX_BIT_FACTORS, 4},
    {"q5_k", 13, 256, 176, 32, PB_FORMAT_U5,  0, {48, 4, 32}, { 16, 1, 32},   0, 2, PB_SIX_BIT_FACTORS, 4},
    {"q6_k", 14, 256, 210, 16, PB_FORMAT_U6, 32, { 0, 4, 64}, {128, 2, 32}, 208, 0, PB_BYTE_FACTORS, 192},
    {0},
};
/* clang-format on */

const pb_block_format *pb_block_format_of_gguf(int64_t type) {
    const pb_block_format *row = pb_block_formats;
    while (row->name && row->gguf_type != type) {
        row++;
    }
    return row->name ? row : NULL;
}
