/* Graphs, in support/postfix.h's form, that between them take every path of the GPU skeletons. */
#ifndef PB_TESTS_GPU_CASES_H
#define PB_TESTS_GPU_CASES_H

#include "support/postfix.h"

typedef struct gpu_case {
    const char *name;
    const char *graph;
    const char *sign; /* text that one of its kernels must have on sm_80, which shows the path */
} gpu_case;

/* Into the first nine rows of the data. */
#define SCATTER(data, indices, updates, reduction)                                                 \
    data " " indices " 9:i64 mod/2 " updates " scatter_nd/3:reduction=" reduction

static const gpu_case gpu_cases[] = {
    {"map in wide chunks", "f16[40,64] weight:f16[64] add/2 gelu/1", "LOAD_LANES(f16, 8"},
    {"map of an odd size", "f32[n,3] f32[n,1] mul/2", "ITERATIONS 1"},
    {"map of interleaved pairs", "f32[n,8,1] exp/1 @0 neg/1 concat/2:axis=2", "STORE_LANES(f32, 2"},
    {"transpose in squares", "f16[3,72,40] transpose/1:perm=0,2,1 relu/1", "SQUARE_HEIGHT 8"},
    {"transpose of odd sizes", "f32[n,35] transpose/1", "SQUARE_HEIGHT 1"},

    {"scan", "f32[70,n] 1:i64 cum_sum/2", "SPLITS 1"},
    {"scan of short rows", "i8[300,6] 1:i64 cum_sum/2", "GROUP_THREADS 4"},
    {"scan in splits", "f16[2,90000] abs/1 1:i64 cum_sum/2 sqrt/1", "FINDS_TOTALS 1"},
    {"scan down columns", "i64[300,40] 0:i64 cum_sum/2:reverse=1", "ACROSS_ROWS 1"},
    {"scan down columns in splits", "i32[9000,12] 0:i64 cum_sum/2", "FINDS_TOTALS 1"},

    {"scatter in order", SCATTER("f32[9,40]", "i64[3,1]", "f32[3,40]", "mul"), "store_step"},
    {"scatter with atomics", SCATTER("f32[9,3]", "i64[99,1]", "f32[99,3]", "max"), "IS_GREATEST 1"},
    {"scatter with several atomics each",
     SCATTER("i32[9,700]", "i64[801,1]", "i32[801,700]", "add"), "ITEMS 4"},
    {"scatter of the last updates", SCATTER("f16[9,80]", "i64[n,1]", "f16[n,80]", "none"),
     "IS_GREATEST 1"},
    {"scatter in segments", SCATTER("bf16[9,160]", "i64[70,1]", "bf16[70,160]", "add"), "LEVELS 0"},
    {"scatter in long segments", SCATTER("f64[9,2]", "i64[30000,1]", "f64[30000,2]", "add"),
     "LEVEL 2"},
    {"scatter in bins", SCATTER("bf16[9,16]", "i64[70,1]", "bf16[70,16]", "add"), "MAY_CUT 0"},
    {"scatter in short rows",
     "f32[37,20] i64[37,30] 20:i64 mod/2 f32[37,30] scatter_elements/3:axis=1;reduction=add",
     "GROUP_THREADS 8"},
    {"scatter in pieces", SCATTER("i64[9]", "i64[9001,1]", "i64[9001]", "add"), "FOLDS 1"},
    {"scatter in buckets",
     "f32[6000] i64[3000] 97:i64 mul/2 6000:i64 mod/2 f32[3000] scatter_elements/3:reduction=add",
     "CARRIES_UPDATES 1"},
    {"scatter in a bucket that is cut", SCATTER("f32[4000,6]", "i64[9000,1]", "f32[9000,6]", "add"),
     "FOLDS 1"},
    {"scatter of the last updates in buckets",
     SCATTER("i8[20000]", "i64[30000,1]", "i8[30000]", "none"), "REPLACES 1"},

    {"layer norm", "f16[9,384] weight:f16[384] weight:f16[384] layer_normalization/3",
     "KEEPS_LOADS 1"},
    {"softmax of any length", "f32[5,n] softmax/1", "ACROSS_ROWS 0"},
    {"softmax down columns", "f32[50,24] softmax/1:axis=0", "ACROSS_ROWS 1"},
    {"softmax in splits", "f32[1,140000] softmax/1", "PASS 1"},
    {"log softmax of long rows", "f32[2,50257] log_softmax/1",
     "1, f32, operand_1, add_f32, 0x0ull, 0>, reduction<2"},
    {"softmax of rows that no block holds", "f16[3,70000] softmax/1", "PASS 2"},
    {"softmax of one very long row", "f32[1,1200000] softmax/1", "PASS 1"},
    {"softmax down long columns", "f32[5001,24] softmax/1:axis=0", "PASS 1"},
    {"softmax in batches", "f32[70,9001] softmax/1", "BATCH 8"},
    {"group norm of channels-last images",
     "f16[2,30,31,60] transpose/1:perm=0,3,1,2 weight:f16[60] weight:f16[60] "
     "group_normalization/3:num_groups=6 transpose/1:perm=0,2,3,1",
     "INTERLEAVES 1"},
    {"column sums in splits", "i32[9000,8] (0) reduce_sum/2", "PASS 0"},
    {"greatest of bytes", "i8[7,100] arg_max/1:axis=1", "max_i64, 0x8"},
    {"depthwise convolution",
     "f16[1,9,9,16] transpose/1:perm=0,3,1,2 weight:f16[16,1,3,3] conv/2:group=16;pads=1,1,1,1 "
     "transpose/1:perm=0,2,3,1",
     "ACROSS_ROWS 1"},
    {"large pooling",
     "f16[1,70,70,128] transpose/1:perm=0,3,1,2 max_pool/1:kernel_shape=3,3;pads=1,1,1,1 "
     "transpose/1:perm=0,2,3,1",
     "REDUCTIONS"},

    {"factors of matrices that share a warp",
     "f32[n,6,6] 0.01:f32 mul/2 f32[6,6] eye_like/1 add/2 cholesky/1", "MATRIX_THREADS 8"},
    {"factors of a tall matrix", "f32[200,9] lu/1", "MATRIX_THREADS 256"},
    {"factors beyond shared memory", "f64[n,8] lu/1", "IN_SHARED 0"},
    {"substitution", "f32[3,32,32] f32[3,32,5] triangular_solve/2:unit_diagonal=1", "SIZE 32"},

    {"suppression", "f32[1,600,4] f32[1,2,600] (600) 0.5:f32 non_max_suppression/4",
     "MOST_BATCHES 32"},
    {"sort by a network", "i32[3,100] (100) top_k/2", "GROUP_THREADS 32"},
    {"sort of many short rows", "f16[9000,13] (4) top_k/2", "GROUP_THREADS 4"},
    {"sort in a block", "f16[2,2500] (2500) top_k/2:largest=0", "ITEMS 10"},
    {"sort by digits", "f32[2,9000] (9000) top_k/2", "DIGIT 3"},
    {"sort with scanned counts", "i8[70000] (70000) top_k/2", "IS_SCANNED 1"},
    {"sort selects in a block", "f64[3,1000] (20) top_k/2", "IS_ONE_TILE 1"},
    {"sort selects by a tournament", "f32[2,30000] (200) top_k/2", "IS_ONE_TILE 1"},
    {"sort selects by counting together", "f16[20000] (3000) top_k/2:largest=0", "PASS 2"},

    {"transform of a real signal", "f32[n,1024,1] dft/1:onesided=1 abs/1", "FROM_REAL 1"},
    {"transform to a real signal", "f64[5,201,2] dft/1:inverse=1;onesided=1", "TO_REAL 1"},
    {"short transforms", "f32[70,12,2] dft/1:inverse=1", "STAGES_INPUT 1"},
    {"transform of the largest radix", "f64[3,345,1] dft/1:onesided=1", "LARGEST_RADIX 23"},
    {"transform in two steps", "f32[1,32768,2] dft/1", "LOADS_ACROSS 1"},
    {"the longest transform of a block", "f32[2,8192,2] dft/1", "POINTS"},

    {"exact product", "f32[70,50] weight:f32[50,36] matmul/2 relu/1", "THREAD_ROWS"},
    {"exact product in splits", "f64[16,n] f64[n,16] matmul/2", "THREAD_ROWS"},
    {"exact integers", "i32[2,9,300] i32[2,300,11] matmul/2", "THREAD_ROWS"},
    {"exact product of one row", "f32[1,200] weight:f32[200,48] matmul/2", "REDUCTIONS"},

    {"gates in tiles",
     "f16[3,20,8] weight:f16[2,96,8] weight:f16[2,96,24] lstm/3:direction=bidirectional",
     "HAS_GATES"},
    {"gates in exact tiles",
     "f32[3,9,8] weight:f32[1,63,8] weight:f32[1,63,21] weight:f32[1,126] "
     "gru/4:linear_before_reset=1",
     "HAS_GATES"},
    {"two gates of unpacked weights", "f16[3,17,8] f16[1,96,8] f16[1,96,32] gru/3", "WARP_ROWS"},
    {"gates of one row",
     "f32[3,1,8] weight:f32[2,120,8] weight:f32[2,120,40] "
     "gru/3:linear_before_reset=1;direction=bidirectional",
     "operand_2"},

    {"recurrence in a block",
     "f32[13,3,8] weight:f32[2,84,8] weight:f32[2,84,21] weight:f32[2,168] "
     "lstm/4:direction=bidirectional",
     "within_block"},
    {"recurrence of any batch", "f16[6,n,8] weight:f16[1,40,8] f16[1,40,40] rnn/3", "within_block"},
    {"recurrence of many units",
     "f16[7,2,8] weight:f16[1,600,8] weight:f16[1,600,200] 0.05:f16 mul/2 "
     "gru/3:linear_before_reset=1",
     "HAS_GATES"},

    {"packed weights", "f16[130,72] weight:f16[72,40] matmul/2 weight:f16[40] add/2 gelu/1",
     "RIGHT copied<right_tile<true>, EARLY"},
    {"operands along their free axes", "bf16[96,48] transpose/1 bf16[96,80] matmul/2",
     "LEFT copied<left_tile<false>"},
    {"odd sizes", "f16[33,45] f16[45,27] matmul/2", "LEFT computed"},
    {"one fragment", "f16[12,8] f16[8,16] matmul/2", "WARP_ROWS"},
    {"large odd sizes", "f16[515,509] f16[509,517] matmul/2", "LEFT copied"},
    {"symbolic sizes", "f16[2,m,k] f16[2,k,n] matmul/2", "WARP_ROWS"},
    {"transposed result", "f16[48,64] weight:f16[64,24] matmul/2 transpose/1",
     "LEFT copied<left_tile<true>, EARLY"},
    {"few rows", "f16[2,1024] weight:f16[1024,200] matmul/2", "KEPT_ROWS 2"},
    {"a long sum", "f16[16,16384] f16[16384,16] matmul/2", "arrivals"},
    {"large tiles", "f16[1500,128] weight:f16[128,1024] matmul/2 f16[1500,1024] add/2",
     "WARP_ROWS"},
    {"convolution with groups",
     "f16[2,32,9,9] weight:f16[48,16,3,3] weight:f16[48] conv/3:group=2;pads=1,1,1,1;strides=2,2",
     "LEFT copied"},
    {"planar groups",
     "f16[2,32,9,13] weight:f16[24,4,3,3] weight:f16[24] conv/3:group=8;pads=1,1,1,1",
     "PLANE_LANES 1"},
    {"planar groups, channels last",
     "f16[1,80,110,64] transpose/1:perm=0,3,1,2 weight:f16[64,8,1,3] conv/2:group=8;pads=0,1,0,1 "
     "transpose/1:perm=0,2,3,1",
     "PLANE_LANES 4"},
    {"planar depthwise, to planes",
     "f16[1,40,64,256] transpose/1:perm=0,3,1,2 weight:f16[256,1,2,5] "
     "conv/2:group=256;pads=1,2,0,2",
     "RUN_LANES 4"},
    {"planar long filters", "f16[4,40,2000] weight:f16[40,1,11] conv/2:group=40;pads=5,5",
     "LINE_LANES 8"},
    {"planar depthwise, channels last",
     "f32[1,72,71,128] transpose/1:perm=0,3,1,2 weight:f32[128,1,2,5] "
     "conv/2:group=128;pads=1,2,0,2;strides=1,2 transpose/1:perm=0,2,3,1",
     "GROUP_LANES 4"},
    {"scattered results", "f16[1,8,2100] weight:f16[8,32,8] conv_transpose/2:strides=4;pads=2,2",
     "SQUARE_HEIGHT"},
    {"stem",
     "f16[1,3,30,30] weight:f16[32,3,7,7] conv/2:pads=3,3,3,3;strides=2,2 transpose/1:perm=0,2,3,1",
     "gathered"},

    {"attention", ATTEND("f16[2,128,32]", "f16[2,128,32]", "f16[2,128,32]", "0.2:f16 mul/2 "),
     "TILE_KEYS"},
    {"attention of any length",
     ATTEND("bf16[2,m,40]", "bf16[2,n,40]", "bf16[2,n,24]", "bf16[2,1,n] add/2 "), "TILE_KEYS"},
    {"attention with odd heads", ATTEND("f16[1,20,13]", "f16[1,300,13]", "f16[1,300,7]", ""),
     "KEY computed"},
    {"attention with the largest heads",
     ATTEND("f16[1,20,256]", "f16[1,70,256]", "f16[1,70,256]", "0.1:f16 mul/2 "),
     "TILE_COLUMNS 256"},
    {"attention with the largest heads and many queries",
     ATTEND("f16[1,100,256]", "f16[1,70,256]", "f16[1,70,256]", "0.1:f16 mul/2 "),
     "TILE_COLUMNS 256"},
    {"causal attention",
     ATTEND("f16[24,190,16]", "f16[24,190,16]", "f16[24,190,16]",
            "(190,190) -inf:f16 constant_of_shape/2 1:i64 trilu/2 add/2 "),
     "TILE_KEYS"},
    {"decoding", ATTEND("f16[2,4,64]", "f16[2,1000,64]", "f16[2,1000,64]", "0.1:f16 mul/2 "),
     "SPLITS 4"},
    {"f32 attention",
     ATTEND("f32[24,190,32]", "f32[24,190,32]", "f32[24,190,16]",
            "0.2:f32 mul/2 (190,190) -inf:f32 constant_of_shape/2 1:i64 trilu/2 add/2 "),
     "PRODUCTS split_products"},
    {"f32 attention of any length",
     ATTEND("f32[2,m,40]", "f32[2,n,40]", "f32[2,n,24]", "f32[2,1,n] add/2 "), "TILE_KEYS"},
    {"f32 attention with odd heads", ATTEND("f32[1,20,13]", "f32[1,300,13]", "f32[1,300,7]", ""),
     "TILE_KEYS"},
    {"f32 attention of transposed operands",
     ATTEND("f32[2,32,48] transpose/1:perm=0,2,1", "f32[2,32,80] transpose/1:perm=0,2,1",
            "f32[2,16,80] transpose/1:perm=0,2,1", ""),
     "query_tile<false>"},
    {"f32 attention with many queries",
     ATTEND("f32[270,100,8]", "f32[270,40,8]", "f32[270,40,8]", ""), "TILE_ROWS 128"},
    {"f32 decoding", ATTEND("f32[2,4,64]", "f32[2,1000,64]", "f32[2,1000,64]", "0.1:f32 mul/2 "),
     "SPLITS 4"},
};

#endif
