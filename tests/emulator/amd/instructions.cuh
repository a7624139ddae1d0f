/* The twins of those in backends/hip/kernels/instructions.cuh that NVIDIA has no namesakes of. This
 * takes that file's include guard. */
#define PB_HIP_INSTRUCTIONS_CUH

#define AMD_MULTIPLY(name, family, type)                                                           \
    INSTRUCTION void name(float *d, const unsigned *a, const unsigned *b) {                        \
        emulator->amd_multiply(family, type, d, a, b);                                             \
    }

AMD_MULTIPLY(cdna_f16, EMULATED_CDNA, EMULATED_F16)
AMD_MULTIPLY(cdna_bf16, EMULATED_CDNA, EMULATED_BF16)
AMD_MULTIPLY(rdna3_f16, EMULATED_RDNA3, EMULATED_F16)
AMD_MULTIPLY(rdna3_bf16, EMULATED_RDNA3, EMULATED_BF16)
AMD_MULTIPLY(rdna4_f16, EMULATED_RDNA4, EMULATED_F16)
AMD_MULTIPLY(rdna4_bf16, EMULATED_RDNA4, EMULATED_BF16)
