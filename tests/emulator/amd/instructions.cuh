/* The twins of those in backends/hip/kernels/instructions.cuh that NVIDIA has no namesakes of. This
 * takes that file's include guard. */
#define PB_HIP_INSTRUCTIONS_CUH

#define AMD_MULTIPLY(name, family, type)                                                           \
    INSTRUCTION void name(float *d, const unsigned *a, const unsigned *b) {                        \
        emulator->amd_multiply(family, type, 16, d, a, b);                                         \
    }

#define AMD_MULTIPLY_BYTES(name, family, depth)                                                    \
    template <bool a_is_signed, bool b_is_signed>                                                  \
    INSTRUCTION void name(int *d, const unsigned *a, const unsigned *b) {                          \
        emulator->amd_multiply(family,                                                             \
                               !a_is_signed  ? EMULATED_U8_BY_I8                                   \
                               : b_is_signed ? EMULATED_I8                                         \
                                             : EMULATED_I8_BY_U8,                                  \
                               depth, d, a, b);                                                    \
    }

AMD_MULTIPLY_BYTES(cdna_bytes, EMULATED_CDNA, 16)
AMD_MULTIPLY_BYTES(cdna3_bytes, EMULATED_CDNA, 32)
AMD_MULTIPLY_BYTES(rdna3_bytes, EMULATED_RDNA3, 16)
AMD_MULTIPLY_BYTES(rdna4_bytes, EMULATED_RDNA4, 16)
AMD_MULTIPLY(cdna_f16, EMULATED_CDNA, EMULATED_F16)
AMD_MULTIPLY(cdna_bf16, EMULATED_CDNA, EMULATED_BF16)
AMD_MULTIPLY(rdna3_f16, EMULATED_RDNA3, EMULATED_F16)
AMD_MULTIPLY(rdna3_bf16, EMULATED_RDNA3, EMULATED_BF16)
AMD_MULTIPLY(rdna4_f16, EMULATED_RDNA4, EMULATED_F16)
AMD_MULTIPLY(rdna4_bf16, EMULATED_RDNA4, EMULATED_BF16)
