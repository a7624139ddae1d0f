/* AMD's instructions as functions, and the keywords that HIP's headers would define. Built-in
 * functions appear only here. They have the contracts of their namesakes in
 * cuda/kernels/instructions.cuh, and like those each has a twin in the emulator. */
#ifndef PB_HIP_INSTRUCTIONS_CUH
#define PB_HIP_INSTRUCTIONS_CUH

#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __forceinline__ inline __attribute__((always_inline))
#define __grid_constant__

/* A least number of resident blocks is left out: this compiler would spill to reach it. */
#define __launch_bounds__(threads, ...) __attribute__((amdgpu_flat_work_group_size(1, threads)))

#define INSTRUCTION static __device__ __forceinline__
#define memcpy __builtin_memcpy

template <typename T, int count> using packed = T __attribute__((ext_vector_type(count)));

template <int bytes> struct machine_word { typedef packed<unsigned, bytes / 4> type; };
template <> struct machine_word<1> { typedef unsigned char type; };
template <> struct machine_word<2> { typedef unsigned short type; };
template <> struct machine_word<4> { typedef unsigned type; };

/* ---- Threads ---- */

INSTRUCTION int thread_id() {
    return __builtin_amdgcn_workitem_id_x();
}

INSTRUCTION int block_id(int axis) {
    return axis == 0   ? __builtin_amdgcn_workgroup_id_x()
           : axis == 1 ? __builtin_amdgcn_workgroup_id_y()
                       : __builtin_amdgcn_workgroup_id_z();
}

INSTRUCTION unsigned char *shared_memory() {
    extern __attribute__((shared, aligned(128))) unsigned char dynamic_shared_memory[];
    return dynamic_shared_memory;
}

INSTRUCTION void sync_block() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

INSTRUCTION void sync_warp() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
    __builtin_amdgcn_wave_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

INSTRUCTION void keep_order(bool = false) {
    __builtin_amdgcn_sched_barrier(0);
}

template <typename T> INSTRUCTION void settle(T &value) {
    if constexpr (sizeof value >= sizeof(int)) {
        asm volatile("" : "+v"(value));
    }
}

template <typename T> INSTRUCTION T shuffle_from(T value, int lane) {
    int words[sizeof value / sizeof(int)];
    memcpy(words, &value, sizeof value);
    for (int &word : words) {
        word = __builtin_amdgcn_ds_bpermute(lane * sizeof word, word);
    }
    memcpy(&value, words, sizeof value);
    return value;
}

template <typename T> INSTRUCTION T shuffle_xor(T value, int lane_mask) {
    return shuffle_from(value, (unsigned)thread_id() % WARP_SIZE ^ lane_mask);
}

/* A template, since the other width's built-in function does not compile. */
template <int width = WARP_SIZE> INSTRUCTION unsigned long long lanes_where(bool condition) {
    if constexpr (width == 64) {
        return __builtin_amdgcn_ballot_w64(condition);
    } else {
        return __builtin_amdgcn_ballot_w32(condition);
    }
}

INSTRUCTION unsigned long long lanes_agreeing(unsigned value, unsigned bit) {
    return lanes_where(value & bit) ^ (value & bit ? 0 : ~0ull);
}

INSTRUCTION int count_bits(unsigned long long bits) {
    return __builtin_popcountll(bits);
}

INSTRUCTION void fence_device() {
    __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "agent");
}

INSTRUCTION unsigned atomic_add(unsigned *counter, unsigned amount) {
    return __hip_atomic_fetch_add(counter, amount, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

INSTRUCTION void atomic_add(unsigned long long *sum, unsigned long long amount) {
    __hip_atomic_fetch_add(sum, amount, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

template <typename T> INSTRUCTION void atomic_max(T *element, T value) {
    __hip_atomic_fetch_max(element, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

template <typename T> INSTRUCTION void atomic_min(T *element, T value) {
    __hip_atomic_fetch_min(element, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

/* ---- Conversions ---- */

INSTRUCTION float f16_to_f32(unsigned short value) {
    return __builtin_bit_cast(_Float16, value);
}

INSTRUCTION unsigned short f32_to_f16(float value) {
    return __builtin_bit_cast(unsigned short, (_Float16)value);
}

INSTRUCTION float bf16_to_f32(unsigned short value) {
    return __builtin_bit_cast(float, (unsigned)value << 16);
}

INSTRUCTION unsigned short f32_to_bf16(float value) {
    unsigned bits = __builtin_bit_cast(unsigned, value);
    return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

/* The one instruction that converts a pair rounds towards zero, and so is of no use. */
INSTRUCTION unsigned pack_f16(float low, float high) {
    return f32_to_f16(low) | (unsigned)f32_to_f16(high) << 16;
}

INSTRUCTION unsigned pack_bf16(float low, float high) {
    return f32_to_bf16(low) | (unsigned)f32_to_bf16(high) << 16;
}

/* ---- C's math functions, from the device library that hiprtc links in. ---- */

#define MATH_UNARY(name)                                                                           \
    extern "C" __device__ __attribute__((const)) float __ocml_##name##_f32(float);                 \
    extern "C" __device__ __attribute__((const)) double __ocml_##name##_f64(double);               \
    INSTRUCTION float name##f(float a) {                                                           \
        return __ocml_##name##_f32(a);                                                             \
    }                                                                                              \
    INSTRUCTION double name(double a) {                                                            \
        return __ocml_##name##_f64(a);                                                             \
    }
#define MATH_BINARY(name)                                                                          \
    extern "C" __device__ __attribute__((const)) float __ocml_##name##_f32(float, float);          \
    extern "C" __device__ __attribute__((const)) double __ocml_##name##_f64(double, double);       \
    INSTRUCTION float name##f(float a, float b) {                                                  \
        return __ocml_##name##_f32(a, b);                                                          \
    }                                                                                              \
    INSTRUCTION double name(double a, double b) {                                                  \
        return __ocml_##name##_f64(a, b);                                                          \
    }
MATH_UNARY(fabs)
MATH_UNARY(floor)
MATH_UNARY(ceil)
MATH_UNARY(rint)
MATH_UNARY(sqrt)
MATH_UNARY(exp)
MATH_UNARY(exp2)
MATH_UNARY(expm1)
MATH_UNARY(log)
MATH_UNARY(log1p)
MATH_UNARY(tanh)
MATH_UNARY(erf)
MATH_UNARY(sin)
MATH_UNARY(cos)
MATH_UNARY(tan)
MATH_UNARY(atan)
MATH_BINARY(fmod)
MATH_BINARY(pow)
MATH_BINARY(fmax)

template <typename T> INSTRUCTION T unfused_difference(T a, T b) {
#pragma clang fp contract(off)
    return a - b;
}

INSTRUCTION float approximate_exp2(float value) {
    return __builtin_amdgcn_exp2f(value);
}

INSTRUCTION float approximate_reciprocal(float value) {
    return __builtin_amdgcn_rcpf(value);
}

/* ---- Matrices: d += a b, each 16 x 16, by a whole wave. The file of each family of GPUs says
 * which elements a lane holds. ---- */

#define MULTIPLY(name, builtin, Element, elements, sums, ...)                                      \
    INSTRUCTION void name(float *d, const unsigned *a, const unsigned *b) {                        \
        packed<Element, elements> first, second;                                                   \
        packed<float, sums> total;                                                                 \
        memcpy(&first, a, sizeof first);                                                           \
        memcpy(&second, b, sizeof second);                                                         \
        memcpy(&total, d, sizeof total);                                                           \
        total = __builtin_amdgcn_##builtin(first, second, total, ##__VA_ARGS__);                   \
        if constexpr (WARP_SIZE == 32) { /* the others have registers of their own for sums */     \
            settle(total);                                                                         \
        }                                                                                          \
        memcpy(d, &total, sizeof total);                                                           \
    }

MULTIPLY(cdna_f16, mfma_f32_16x16x16f16, _Float16, 4, 4, 0, 0, 0)
MULTIPLY(cdna_bf16, mfma_f32_16x16x16bf16_1k, short, 4, 4, 0, 0, 0)
MULTIPLY(rdna3_f16, wmma_f32_16x16x16_f16_w32, _Float16, 16, 8)
MULTIPLY(rdna3_bf16, wmma_f32_16x16x16_bf16_w32, short, 16, 8)

/* The same for bytes, 16 deep, and 32 on gfx942. */
#define MULTIPLY_IN_BYTES(name, builtin, Operand, sums, signs, ...)                                \
    template <bool a_is_signed, bool b_is_signed>                                                  \
    INSTRUCTION void name(int *d, const unsigned *a, const unsigned *b) {                          \
        static_assert(signs);                                                                      \
        Operand first, second;                                                                     \
        packed<int, sums> total;                                                                   \
        memcpy(&first, a, sizeof first);                                                           \
        memcpy(&second, b, sizeof second);                                                         \
        memcpy(&total, d, sizeof total);                                                           \
        total = __builtin_amdgcn_##builtin(__VA_ARGS__);                                           \
        if constexpr (WARP_SIZE == 32) {                                                           \
            settle(total);                                                                         \
        }                                                                                          \
        memcpy(d, &total, sizeof total);                                                           \
    }
#define MFMA_BYTES(name, builtin, Operand)                                                         \
    MULTIPLY_IN_BYTES(name, builtin, Operand, 4, a_is_signed &&b_is_signed, first, second, total,  \
                      0, 0, 0)
#define WMMA_BYTES(name, builtin, words)                                                           \
    typedef packed<int, words> name##_operand;                                                     \
    MULTIPLY_IN_BYTES(name, builtin, name##_operand, 8, true, a_is_signed, first, b_is_signed,     \
                      second, total, false)

MFMA_BYTES(cdna_bytes, mfma_i32_16x16x16i8, int)
MFMA_BYTES(cdna3_bytes, mfma_i32_16x16x32_i8, long)
WMMA_BYTES(rdna3_bytes, wmma_i32_16x16x16_iu8_w32, 4)

#ifdef __GFX12__ /* the compilers of ROCm 6.0 and 6.1 do not know these */
MULTIPLY(rdna4_f16, wmma_f32_16x16x16_f16_w32_gfx12, _Float16, 8, 8)
MULTIPLY(rdna4_bf16, wmma_f32_16x16x16_bf16_w32_gfx12, short, 8, 8)
WMMA_BYTES(rdna4_bytes, wmma_i32_16x16x16_iu8_w32_gfx12, 2)
#endif

/* ---- These GPUs have no asynchronous copies and no early starts. ---- */

template <int bytes> __device__ void copy_async(void *shared, const void *global, bool valid);

INSTRUCTION void commit_copies() {
}

template <int pending> INSTRUCTION void wait_for_copies() {
}

INSTRUCTION void launch_dependents() {
}

INSTRUCTION void wait_for_predecessors() {
}

#endif
