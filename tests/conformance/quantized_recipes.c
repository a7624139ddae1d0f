/* Quantised operands, as published models and the option "quantize" have them. No case rounds a
 * computed float to a code, since the last bit of the float would then decide the result. */
#include "conformance/cases.h"

#define REAL(codes, zero) "dequantize_linear(" codes ", 0.02, " zero ")"
#define SCALES(shape) "mul(exp($f32[" shape "]), 0.002)"
#define CHANNELS(codes, count, axis)                                                               \
    "dequantize_linear(" codes ", " SCALES(#count) ", _ | axis=" #axis ")"
#define BLOCKS(rows, k, n, block, bytes, scales, zeros)                                            \
    "matmul_nbits(f32[" rows "," #k "], $u8[" #n "," #bytes                                        \
    "], " SCALES(#scales) ", " zeros ", _ | k=" #k " n=" #n " block_size=" #block

/* Each 16 of these reach 127, so rounding them to bytes changes nothing. */
#define WHOLE(shape) "clip(round(mul(f32[" shape "], 600)), -127, 127)"
/* Without that bit, any two bytes are an f16 below 2. */
#define GGUF_BYTES(shape) "bitwise_and($u8[" shape "], 191:u8)"
#define GGUF(x, shape, attributes) "matmul_blocks(" x ", " GGUF_BYTES(shape) " | " attributes ")"
#define ROUNDED(rows, shape, format)                                                               \
    GGUF(WHOLE(rows ",512"), shape, "accuracy_level=4 format=" #format)

/* clang-format off */
const written_case quantized_recipes[] = {
    {"bytes/matmul", "matmul_integer(u8[70,96], $i8[96,200], _, _)"},
    {"bytes/signed", "matmul_integer(i8[136,256], i8[256,264], _, _)"},
    {"bytes/unsigned", "matmul_integer(u8[33,64], $u8[64,40], 7:u8, 131:u8)"},
    {"bytes/odd", "matmul_integer(u8[67,45], u8[45,131], u8[1], $u8[131])"},
    {"bytes/one-row", "matmul_integer(u8[1,776], $i8[776,300], 128:u8, _)"},
    {"bytes/few-rows", "matmul_integer(i8[3,2048], $i8[2048,72], -5:i8, _)"},
    {"bytes/deep", "matmul_integer(u8[20,4104], $i8[4104,40], 3:u8, _)"},
    {"bytes/batched", "matmul_integer(u8[2,3,33,24], i8[2,3,24,40], 9:u8, -2:i8)"},
    {"bytes/symbolic", "matmul_integer(u8[m,n,64], $i8[64,72], 100:u8, _)"},
    {"bytes/symbolic-sums", "matmul_integer(u8[24,n], i8[n,40], 100:u8, _)"},
    {"bytes/saturating", "matmul_integer(max(u8[16,64], 250:u8), min(i8[64,32], -120:i8), _, _)"},
    {"bytes/conv", "conv_integer(u8[2,32,13,11], $i8[48,32,3,3], _, _ | pads=1,1,1,1)"},
    {"bytes/conv-zero-point", "conv_integer(u8[1,16,9,14], $u8[24,16,3,3], 77:u8, 120:u8 | pads=1,1,1,1 strides=2,2)"},
    {"bytes/conv-stem", "conv_integer(u8[1,3,30,30], $i8[32,3,7,7], u8[1], _ | pads=3,3,3,3 strides=2,2)"},
    {"bytes/conv-groups", "conv_integer(i8[1,24,8,8], $i8[24,1,3,3], 4:i8, _ | pads=1,1,1,1 group=24)"},
    {"bytes/dequantized", "gelu(matmul(" REAL("u8[70,128]", "119:u8") ", " CHANNELS("$i8[128,136]", 136, 1) "))"},
    {"bytes/dequantized-conv", "relu(conv(" REAL("u8[1,64,14,14]", "0:u8") ", " CHANNELS("$i8[64,64,3,3]", 64, 0) ", $f32[64] | pads=1,1,1,1))"},

    {"codes/int4-one-row", BLOCKS("1", 1024, 200, 64, 512, 3200, "$u8[1600]") ")"},
    {"codes/int4-few-rows", BLOCKS("3", 576, 72, 32, 288, 1296, "_") ")"},
    {"codes/int4-many-rows", BLOCKS("130", 256, 136, 128, 128, 272, "$u8[136]") ")"},
    {"codes/int4-symbolic", BLOCKS("n", 128, 48, 16, 64, 384, "_") ")"},
    {"codes/int4-ragged", BLOCKS("5", 100, 24, 32, 64, 96, "$u8[48]") ")"},
    {"codes/int4-deep", BLOCKS("1", 16512, 9, 128, 8256, 1161, "_") ")"},
    {"codes/int8-one-row", BLOCKS("1", 512, 264, 64, 512, 2112, "_") " bits=8)"},
    {"codes/int8-channels", "matmul(f32[9,320], " CHANNELS("$i8[320,88]", 88, 1) ")"},
    {"codes/int8-conv", "conv(f32[1,32,9,9], " CHANNELS("$i8[40,32,3,3]", 40, 0) ", _ | pads=1,1,1,1)"},
    {"codes/rounded-int8", "matmul_nbits(" WHOLE("7,256") ", $u8[75,256], " SCALES("1200") ", $u8[1200], _ | k=256 n=75 bits=8 block_size=16 accuracy_level=4)"},

    {"blocks/q5_1", GGUF("f32[5,512]", "64,384", "format=q5_1")},
    {"blocks/q4_k", ROUNDED("1", "72,288", q4_k)},
    {"blocks/q6_k", ROUNDED("m,3", "50,420", q6_k)},
    {"blocks/gated", "x = rms_normalization(f32[m,256], $f32[256]); mul(sigmoid(" GGUF("mul(x, 0.001)", "72,176", "format=q5_k") "), " GGUF("mul(x, 0.001)", "72,176", "format=q5_k") ")"},
    {"blocks/tied", "w = unpack_blocks(" GGUF_BYTES("130,144") " | format=q4_k); matmul(gather(w, i64[3]<130), transpose(w))"},
    {0},
};
/* clang-format on */
