/* The twins of backends/cuda/kernels/instructions.cuh, whose include guard this takes. AMD's
 * kernels get those that its own file has too. */
#define PB_CUDA_INSTRUCTIONS_CUH
#define INSTRUCTION static inline

INSTRUCTION int thread_id() {
    return emulator->thread;
}

INSTRUCTION int block_id(int axis) {
    return emulator->block[axis];
}

INSTRUCTION int block_count(int axis) {
    return emulator->grid[axis];
}

INSTRUCTION unsigned char *shared_memory() {
    return emulator->shared;
}

INSTRUCTION unsigned shared_address(const void *pointer) {
    return emulator->shared_address(pointer);
}

INSTRUCTION void sync_block() {
    emulator->sync_named(0, 0, true);
}

INSTRUCTION void sync_warp() {
    emulator->sync_warp();
}

INSTRUCTION void sync_named(int barrier, int threads) {
    emulator->sync_named(barrier, threads, true);
}

INSTRUCTION void arrive_named(int barrier, int threads) {
    emulator->sync_named(barrier, threads, false);
}

INSTRUCTION void keep_order(bool = false) {
}

template <typename T> INSTRUCTION void settle(T &) {
}

template <typename T> INSTRUCTION T shuffle_from(T value, int lane) {
    unsigned long long bits = 0;
    memcpy(&bits, &value, sizeof value);
    bits = emulator->shuffle(bits, lane);
    memcpy(&value, &bits, sizeof value);
    return value;
}

template <typename T> INSTRUCTION T shuffle_xor(T value, int lane_mask) {
    return shuffle_from(value, thread_id() ^ lane_mask);
}

INSTRUCTION unsigned long long lanes_where(bool condition) {
    return emulator->ballot(condition);
}

INSTRUCTION unsigned long long lanes_agreeing(unsigned value, unsigned bit) {
    unsigned long long set = lanes_where(value & bit);
    return value & bit ? set : ~set;
}

INSTRUCTION int count_bits(unsigned long long bits) {
    int count = 0;
    for (; bits != 0; bits &= bits - 1) {
        count++;
    }
    return count;
}

INSTRUCTION float f16_to_f32(unsigned short value) {
    return emulator->widen(EMULATED_F16, value);
}

INSTRUCTION unsigned short f32_to_f16(float value) {
    return emulator->narrow(EMULATED_F16, value);
}

INSTRUCTION float bf16_to_f32(unsigned short value) {
    return emulator->widen(EMULATED_BF16, value);
}

INSTRUCTION unsigned short f32_to_bf16(float value) {
    return emulator->narrow(EMULATED_BF16, value);
}

INSTRUCTION unsigned pack_f16(float low, float high) {
    return f32_to_f16(low) | (unsigned)f32_to_f16(high) << 16;
}

INSTRUCTION unsigned pack_bf16(float low, float high) {
    return f32_to_bf16(low) | (unsigned)f32_to_bf16(high) << 16;
}

static inline float without_subnormals(float value) {
    return fabsf(value) < __FLT_MIN__ ? copysignf(0, value) : value;
}

#if __CUDA_ARCH__ >= 800
INSTRUCTION float min_with_nan(float a, float b) {
    return a != a || b != b ? a + b : fminf(a, b);
}

INSTRUCTION float max_with_nan(float a, float b) {
    return a != a || b != b ? a + b : fmaxf(a, b);
}
#endif

template <typename T> INSTRUCTION T unfused_difference(T a, T b) {
    return a - b;
}

INSTRUCTION float approximate_exp2(float value) {
    return without_subnormals(exp2f(value));
}

INSTRUCTION float approximate_reciprocal(float value) {
    return without_subnormals(1 / without_subnormals(value));
}

template <int bytes> struct machine_word;
#define MACHINE_WORD(T)                                                                            \
    template <> struct machine_word<sizeof(T)> { typedef T type; };
MACHINE_WORD(unsigned char)
MACHINE_WORD(unsigned short)
MACHINE_WORD(unsigned)
MACHINE_WORD(uint2)
MACHINE_WORD(uint4)

template <typename T> INSTRUCTION T load_read_only(const T *pointer) {
    auto word = *(const typename machine_word<sizeof(T)>::type *)pointer;
    T value;
    memcpy(&value, &word, sizeof value);
    return value;
}

template <typename T> INSTRUCTION T load_bypassing(const T *pointer) {
    return load_read_only(pointer);
}

template <typename T> INSTRUCTION T load_streaming(const T *pointer) {
    return load_read_only(pointer);
}

INSTRUCTION void prefetch_range(const void *, unsigned) {
}

INSTRUCTION void fence_device() {
}

INSTRUCTION unsigned atomic_add(unsigned *counter, unsigned amount) {
    return (*counter += amount) - amount;
}

INSTRUCTION void atomic_add(unsigned long long *sum, unsigned long long amount) {
    *sum += amount;
}

template <typename T> INSTRUCTION void atomic_max(T *element, T value) {
    *element = *element > value ? *element : value;
}

template <typename T> INSTRUCTION void atomic_min(T *element, T value) {
    *element = *element < value ? *element : value;
}

template <int bytes> INSTRUCTION void copy_async(void *shared, const void *global, bool valid) {
    emulator->copy_async(shared, global, bytes, valid);
}

INSTRUCTION void commit_copies() {
    emulator->commit_copies();
}

template <int pending> INSTRUCTION void wait_for_copies() {
    emulator->wait_for_copies(pending);
}

template <int count, bool transposed>
INSTRUCTION void load_matrices(unsigned *words, const void *row) {
    emulator->load_matrices(words, row, count, transposed);
}

#define MULTIPLY(name, type, depth)                                                                \
    INSTRUCTION void name(void *d, const unsigned *a, const unsigned *b) {                         \
        emulator->mma(type, depth, d, a, b);                                                       \
    }

MULTIPLY(mma_f16_k16, EMULATED_F16, 16)
MULTIPLY(mma_bf16_k16, EMULATED_BF16, 16)
MULTIPLY(mma_tf32_k8, EMULATED_TF32, 8)
MULTIPLY(mma_e4m3_k32, EMULATED_E4M3, 32)
MULTIPLY(mma_i8_k32, EMULATED_I8, 32)
MULTIPLY(mma_u8_by_i8_k32, EMULATED_U8_BY_I8, 32)
MULTIPLY(mma_i8_by_u8_k32, EMULATED_I8_BY_U8, 32)
MULTIPLY(mma_f16_k8, EMULATED_F16, 8)

INSTRUCTION void mma_into_f16_k16(unsigned *d, const unsigned *a, const unsigned *b) {
    float sums[4];
    for (int i = 0; i < 4; i++) {
        sums[i] = f16_to_f32(d[i / 2] >> i % 2 * 16);
    }
    mma_f16_k16(sums, a, b);
    d[0] = pack_f16(sums[0], sums[1]);
    d[1] = pack_f16(sums[2], sums[3]);
}

INSTRUCTION unsigned masked_or(unsigned bits, unsigned mask, unsigned more) {
    return (bits & mask) | more;
}

#define MULTIPLY_ADD(type)                                                                         \
    INSTRUCTION unsigned multiply_add_##type##x2(unsigned a, unsigned b, unsigned c) {             \
        auto half = [&](int shift) {                                                               \
            return type##_to_f32(a >> shift) * type##_to_f32(b >> shift) +                         \
                   type##_to_f32(c >> shift);                                                      \
        };                                                                                         \
        return pack_##type(half(0), half(16));                                                     \
    }

MULTIPLY_ADD(f16)
MULTIPLY_ADD(bf16)

INSTRUCTION unsigned repeat_half(unsigned word, bool is_upper) {
    return (is_upper ? word >> 16 : word & 0xffff) * 0x00010001;
}

INSTRUCTION void launch_dependents() {
}

INSTRUCTION void set_condition(unsigned long long handle, bool value) {
    emulator->set_condition(handle, value);
}

INSTRUCTION void wait_for_predecessors() {
    emulator->wait_for_predecessors();
}

#if __CUDA_ARCH__ >= 900
INSTRUCTION void arrive_cluster() {
    emulator->arrive_cluster();
}

INSTRUCTION void arrive_cluster_relaxed() {
    emulator->arrive_cluster();
}

INSTRUCTION void wait_cluster() {
    emulator->wait_cluster();
}

template <typename T> INSTRUCTION const T *cluster_shared(const T *own, int rank) {
    return (const T *)emulator->cluster_shared(own, rank);
}
#endif
