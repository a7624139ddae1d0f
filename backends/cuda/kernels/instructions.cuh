/* NVIDIA's instructions as functions, one instruction each. Inline PTX, built-in variables and
 * intrinsics appear only here and in hopper_instructions.cuh; all other kernel source is plain
 * C++17 with C's math functions. The emulator (docs/emulator.md) runs kernels on the host by
 * replacing these two files, so each function here has a twin there. */
#ifndef PB_CUDA_INSTRUCTIONS_CUH
#define PB_CUDA_INSTRUCTIONS_CUH

#define INSTRUCTION static __device__ __forceinline__

/* ---- Where a thread is. Blocks are one-dimensional. ---- */

INSTRUCTION int thread_id() {
    return threadIdx.x;
}

/* `axis` is a constant: 0, 1 or 2. */
INSTRUCTION int block_id(int axis) {
    return axis == 0 ? blockIdx.x : axis == 1 ? blockIdx.y : blockIdx.z;
}

INSTRUCTION int block_count(int axis) {
    return axis == 0 ? gridDim.x : axis == 1 ? gridDim.y : gridDim.z;
}

/* All of a block's shared memory: its launch's `scratch_bytes`. The alignment is the period of the
 * widest swizzle. */
INSTRUCTION unsigned char *shared_memory() {
    extern __shared__ __align__(1024) unsigned char dynamic_shared_memory[];
    return dynamic_shared_memory;
}

INSTRUCTION unsigned shared_address(const void *pointer) {
    return (unsigned)__cvta_generic_to_shared(pointer);
}

/* ---- Barriers. Threads that have returned count as arrived at the first two. ---- */

INSTRUCTION void sync_block() {
    __syncthreads();
}

INSTRUCTION void sync_warp() {
    __syncwarp();
}

/* Barriers 1 to 15, each for a number of threads that make whole warps. */
INSTRUCTION void sync_named(int barrier, int threads) {
    asm volatile("bar.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

INSTRUCTION void arrive_named(int barrier, int threads) {
    asm volatile("bar.arrive %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

/* ---- For compilers that would make all of a step's loads before its products, and so run out of
 * registers. NVIDIA's does so only where they are very short. ---- */

/* No load is scheduled across this. A whole warp calls it. */
INSTRUCTION void keep_order(bool is_cramped = false) {
    if (is_cramped) {
        sync_warp();
    }
}

/* The value is computed by here, and not where it is next used. */
template <typename T> INSTRUCTION void settle(T &) {
}

/* ---- Exchanges, which all 32 lanes of a warp must call. T is a number of 4 or 8 bytes. ---- */

template <typename T> INSTRUCTION T shuffle_xor(T value, int lane_mask) {
    return __shfl_xor_sync(~0u, value, lane_mask);
}

template <typename T> INSTRUCTION T shuffle_from(T value, int lane) {
    return __shfl_sync(~0u, value, lane);
}

/* A ballot: a bit for each lane, which is set if the condition holds there. */
INSTRUCTION unsigned long long lanes_where(bool condition) {
    return __ballot_sync(~0u, condition);
}

/* The lanes whose `value` agrees with this one's in the one bit of `bit`, and any bits past the
 * last lane. From the same in C++, the compiler makes twice the instructions. */
INSTRUCTION unsigned long long lanes_agreeing(unsigned value, unsigned bit) {
    unsigned lanes;
    asm volatile("{ .reg .pred is_set;\n"
                 "and.b32 %0, %1, %2;\n"
                 "setp.ne.u32 is_set, %0, 0;\n"
                 "vote.sync.ballot.b32 %0, is_set, 0xffffffff;\n"
                 "@!is_set not.b32 %0, %0; }"
                 : "=r"(lanes)
                 : "r"(value), "r"(bit));
    return lanes;
}

/* How many are set. */
INSTRUCTION int count_bits(unsigned long long bits) {
    return __popc((unsigned)bits) + __popc((unsigned)(bits >> 32));
}

/* ---- Conversions, to nearest even. A 16-bit float is held as its bits. ---- */

INSTRUCTION float f16_to_f32(unsigned short value) {
    float result;
    asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(value));
    return result;
}

INSTRUCTION unsigned short f32_to_f16(float value) {
    unsigned short result;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result) : "f"(value));
    return result;
}

INSTRUCTION float bf16_to_f32(unsigned short value) {
    return __uint_as_float((unsigned)value << 16);
}

INSTRUCTION unsigned short f32_to_bf16(float value) {
#if __CUDA_ARCH__ >= 800
    unsigned short result;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(result) : "f"(value));
    return result;
#else
    unsigned bits = __float_as_uint(value);
    return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
}

INSTRUCTION unsigned pack_f16(float low, float high) {
#if __CUDA_ARCH__ >= 800
    unsigned result;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(result) : "f"(high), "f"(low));
    return result;
#else
    return f32_to_f16(low) | (unsigned)f32_to_f16(high) << 16;
#endif
}

INSTRUCTION unsigned pack_bf16(float low, float high) {
#if __CUDA_ARCH__ >= 800
    unsigned result;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(result) : "f"(high), "f"(low));
    return result;
#else
    return f32_to_bf16(low) | (unsigned)f32_to_bf16(high) << 16;
#endif
}

/* ---- Comparisons that give NaN if either operand is. ---- */

#if __CUDA_ARCH__ >= 800
INSTRUCTION float min_with_nan(float a, float b) {
    float result;
    asm("min.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
    return result;
}

INSTRUCTION float max_with_nan(float a, float b) {
    float result;
    asm("max.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
    return result;
}
#endif

/* ---- Differences that the compiler never fuses with a product. ---- */

INSTRUCTION float unfused_difference(float a, float b) {
    return __fsub_rn(a, b);
}

INSTRUCTION double unfused_difference(double a, double b) {
    return __dsub_rn(a, b);
}

/* ---- The special function unit: good to about 2^-22, with subnormal numbers taken as 0. ---- */

INSTRUCTION float approximate_exp2(float value) {
    float result;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(value));
    return result;
}

INSTRUCTION float approximate_reciprocal(float value) {
    float result;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(value));
    return result;
}

/* ---- Global memory. T is any type of 1, 2, 4, 8 or 16 bytes, at an address aligned to that. */

template <int bytes> struct machine_word;
#define MACHINE_WORD(T)                                                                            \
    template <> struct machine_word<sizeof(T)> { typedef T type; };
MACHINE_WORD(unsigned char)
MACHINE_WORD(unsigned short)
MACHINE_WORD(unsigned)
MACHINE_WORD(uint2)
MACHINE_WORD(uint4)

#define LOAD_WITH(name, intrinsic)                                                                 \
    template <typename T> INSTRUCTION T name(const T *pointer) {                                   \
        auto word = intrinsic((const typename machine_word<sizeof(T)>::type *)pointer);            \
        T value;                                                                                   \
        memcpy(&value, &word, sizeof value);                                                       \
        return value;                                                                              \
    }

/* For memory that nothing writes while this kernel runs. In a kernel that starts early, that is
 * only weights: the compiler may move this load above wait_for_predecessors. */
LOAD_WITH(load_read_only, __ldg)

/* Reads L2, where other blocks' stores are visible, and leaves L1 alone. */
LOAD_WITH(load_bypassing, __ldcg)

/* For data that is read once, and so is the first to be evicted. */
LOAD_WITH(load_streaming, __ldcs)

/* Fetches a range of memory, whose ends are aligned to 16. Before sm_90 it does nothing. */
INSTRUCTION void prefetch_range(const void *start, unsigned bytes) {
#if __CUDA_ARCH__ >= 900
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(start), "r"(bytes));
#endif
}

/* Orders this thread's earlier accesses before its later ones, for all blocks. */
INSTRUCTION void fence_device() {
    asm volatile("fence.acq_rel.gpu;" ::: "memory");
}

/* Gives the old value. */
INSTRUCTION unsigned atomic_add(unsigned *counter, unsigned amount) {
    return atomicAdd(counter, amount);
}

INSTRUCTION void atomic_add(unsigned long long *sum, unsigned long long amount) {
    atomicAdd(sum, amount);
}

/* T is an integer of 4 or 8 bytes. */
template <typename T> INSTRUCTION void atomic_max(T *element, T value) {
    atomicMax(element, value);
}

template <typename T> INSTRUCTION void atomic_min(T *element, T value) {
    atomicMin(element, value);
}

/* ---- Asynchronous copies from global to shared memory. Before sm_80 they are plain ones. ---- */

/* Copies 4, 8 or 16 aligned bytes; if not `valid`, it writes zeros and reads nothing. */
template <int bytes> INSTRUCTION void copy_async(void *shared, const void *global, bool valid) {
#if __CUDA_ARCH__ >= 800
    if constexpr (bytes == 16) {
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(shared)),
                     "l"(global), "r"(valid ? 16 : 0)
                     : "memory");
    } else {
        asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(shared_address(shared)),
                     "l"(global), "n"(bytes), "r"(valid ? bytes : 0)
                     : "memory");
    }
#else
    typedef typename machine_word<bytes>::type word;
    *(word *)shared = valid ? *(const word *)global : word{};
#endif
}

/* Closes a group of this thread's copies, which may be empty. */
INSTRUCTION void commit_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

/* Waits for all but the latest `pending` groups. Other threads need a barrier after it. */
template <int pending> INSTRUCTION void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory");
#endif
}

/* ---- Matrices, which all 32 lanes of a warp must call. Below, g = lane / 4, t = lane % 4. ---- */

/* Loads 1, 2 or 4 matrices of 8x8 16-bit elements from shared memory. Lane 8m + r gives the address
 * of row r of matrix m, aligned to 16. words[m] gets elements 2t and 2t + 1 of row g of that
 * matrix, or of its transpose. */
template <int count, bool transposed>
INSTRUCTION void load_matrices(unsigned *words, const void *row) {
#define LOAD_MATRICES(form, registers, ...)                                                        \
    if constexpr (transposed) {                                                                    \
        asm volatile("ldmatrix.sync.aligned.m8n8." form ".trans.shared.b16 " registers ";"         \
                     : __VA_ARGS__                                                                 \
                     : "r"(shared_address(row))                                                    \
                     : "memory");                                                                  \
    } else {                                                                                       \
        asm volatile("ldmatrix.sync.aligned.m8n8." form ".shared.b16 " registers ";"               \
                     : __VA_ARGS__                                                                 \
                     : "r"(shared_address(row))                                                    \
                     : "memory");                                                                  \
    }
    if constexpr (count == 1) {
        LOAD_MATRICES("x1", "{%0}, [%1]", "=r"(words[0]))
    } else if constexpr (count == 2) {
        LOAD_MATRICES("x2", "{%0, %1}, [%2]", "=r"(words[0]), "=r"(words[1]))
    } else {
        LOAD_MATRICES("x4", "{%0, %1, %2, %3}, [%4]", "=r"(words[0]), "=r"(words[1]),
                      "=r"(words[2]), "=r"(words[3]))
    }
}

/* d += a b, for a 16 x k and b k x 8. d[i] is at row g + 8 (i / 2), column 2t + i % 2. With 16-bit
 * types, a[i] is the pair at row g + 8 (i % 2), column 2t + 8 (i / 2), and b[i] the pair at row
 * 2t + 8i, column g. Other types lie in the same words. */
#define MULTIPLY(name, Sum, place, form)                                                           \
    INSTRUCTION void name(Sum *d, const unsigned *a, const unsigned *b) {                          \
        asm("mma.sync.aligned." form " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "             \
            "{%0, %1, %2, %3};"                                                                    \
            : place(d[0]), place(d[1]), place(d[2]), place(d[3])                                   \
            : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));                   \
    }

/* From sm_80, and e4m3 from sm_89. */
MULTIPLY(mma_f16_k16, float, "+f", "m16n8k16.row.col.f32.f16.f16.f32")
MULTIPLY(mma_bf16_k16, float, "+f", "m16n8k16.row.col.f32.bf16.bf16.f32")
MULTIPLY(mma_tf32_k8, float, "+f", "m16n8k8.row.col.f32.tf32.tf32.f32")
MULTIPLY(mma_e4m3_k32, float, "+f", "m16n8k32.row.col.f32.e4m3.e4m3.f32")
MULTIPLY(mma_i8_k32, int, "+r", "m16n8k32.row.col.s32.s8.s8.s32")
MULTIPLY(mma_u8_by_i8_k32, int, "+r", "m16n8k32.row.col.s32.u8.s8.s32")
MULTIPLY(mma_i8_by_u8_k32, int, "+r", "m16n8k32.row.col.s32.s8.u8.s32")

/* Its sums are pairs of f16. */
INSTRUCTION void mma_into_f16_k16(unsigned *d, const unsigned *a, const unsigned *b) {
    asm("mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%0, %1}, {%2, %3, %4, %5}, {%6, %7}, "
        "{%0, %1};"
        : "+r"(d[0]), "+r"(d[1])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

/* (bits & mask) | more. The compiler would make two instructions of it, for two constants. */
INSTRUCTION unsigned masked_or(unsigned bits, unsigned mask, unsigned more) {
    asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(bits) : "r"(mask), "r"(more));
    return bits;
}

/* a * b + c, on pairs. That of bf16 is from sm_80. */
#define MULTIPLY_ADD(type)                                                                         \
    INSTRUCTION unsigned multiply_add_##type(unsigned a, unsigned b, unsigned c) {                 \
        asm("fma.rn." #type " %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));                        \
        return a;                                                                                  \
    }

MULTIPLY_ADD(f16x2)
MULTIPLY_ADD(bf16x2)

/* One half of a word, twice. Arithmetic on pairs takes that as an operand at no cost. */
INSTRUCTION unsigned repeat_half(unsigned word, bool is_upper) {
    unsigned short halves[2];
    asm("mov.b32 {%0, %1}, %2;" : "=h"(halves[0]), "=h"(halves[1]) : "r"(word));
    asm("mov.b32 %0, {%1, %1};" : "=r"(word) : "h"(halves[is_upper]));
    return word;
}

INSTRUCTION void mma_f16_k8(float *d, const unsigned *a, const unsigned *b) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
        "{%0, %1, %2, %3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "r"(a[0]), "r"(a[1]), "r"(b[0]));
}

/* ---- Clusters, from sm_90. A block's rank is block_id(0) modulo the cluster's size. ---- */

#if __CUDA_ARCH__ >= 900
/* All threads of the cluster arrive, and then wait. A block's accesses to its own shared memory
 * before the arrival come before all accesses after the wait, unless the arrival is relaxed. A full
 * release, which older compilers must use, also waits for global memory. */
INSTRUCTION void arrive_cluster() {
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
    asm volatile("fence.release.sync_restrict::shared::cta.cluster;"
                 "barrier.cluster.arrive.relaxed;" ::
                     : "memory");
#else
    asm volatile("barrier.cluster.arrive.release;" ::: "memory");
#endif
}

INSTRUCTION void arrive_cluster_relaxed() {
    asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
}

INSTRUCTION void wait_cluster() {
    asm volatile("barrier.cluster.wait.acquire;" ::: "memory");
}

/* The same place in another block's shared memory. That block must not end while it is in use. */
template <typename T> INSTRUCTION T *cluster_shared(T *own, int rank) {
    T *other;
    asm("mapa.u64 %0, %1, %2;" : "=l"(other) : "l"(own), "r"(rank));
    return other;
}
#endif

/* ---- Conditional nodes of graphs. The driver links this function, from CUDA 12.3. ---- */

extern "C" __device__ void cudaGraphSetConditional(unsigned long long handle, unsigned value);

INSTRUCTION void set_condition(unsigned long long handle, bool value) {
    cudaGraphSetConditional(handle, value);
}

/* ---- Starting early. Before sm_90 no kernel does, and these do nothing. ---- */

/* Once every block has called this or returned, kernels that start early may follow this one. */
INSTRUCTION void launch_dependents() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

/* Waits until the kernels before this one have ended and their stores are visible. Every block of
 * a kernel that starts early must call it: its successors rely on it to have waited. */
INSTRUCTION void wait_for_predecessors() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

#endif
