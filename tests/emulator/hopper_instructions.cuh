/* The twins of backends/cuda/kernels/hopper_instructions.cuh, whose include guard this takes. */
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define PB_CUDA_HOPPER_INSTRUCTIONS_CUH

struct alignas(64) tensor_map {
    unsigned long long words[16];
};

INSTRUCTION bool elect_one() {
    sync_warp();
    return thread_id() % 32 == 0;
}

INSTRUCTION bool any_lane(bool condition) {
    unsigned found = condition;
    for (int distance = 1; distance < 32; distance *= 2) {
        found |= shuffle_xor(found, distance);
    }
    return found;
}

template <int count> INSTRUCTION void raise_registers() {
}

template <int count> INSTRUCTION void lower_registers() {
}

INSTRUCTION unsigned cluster_address(unsigned address, int rank) {
    return address % (1u << EMULATED_RANK_SHIFT) + (rank << EMULATED_RANK_SHIFT);
}

INSTRUCTION void barrier_init(unsigned barrier, int arrivals) {
    emulator->barrier_init(barrier, arrivals);
}

INSTRUCTION void fence_barrier_init() {
}

INSTRUCTION void barrier_arrive(unsigned barrier) {
    emulator->barrier_arrive(barrier, 0);
}

INSTRUCTION void barrier_arrive_remote(unsigned barrier) {
    emulator->barrier_arrive(barrier, 0);
}

INSTRUCTION void barrier_expect(unsigned barrier, int bytes) {
    emulator->barrier_arrive(barrier, bytes);
}

INSTRUCTION void barrier_wait(unsigned barrier, int parity) {
    emulator->barrier_wait(barrier, parity);
}

INSTRUCTION void prefetch_tensor_map(const tensor_map *) {
}

template <int rank, bool multicast>
INSTRUCTION void load_pixels(unsigned to, const tensor_map *map, const int *corner,
                             const int *offsets, unsigned barrier, unsigned short blocks) {
    emulated_box_load load = {to, barrier, map, rank, corner, offsets, multicast ? blocks : 0u};
    emulator->load_box(&load);
}

template <int rank, bool multicast>
INSTRUCTION void load_box(unsigned to, const tensor_map *map, const int *corner, unsigned barrier,
                          unsigned short blocks) {
    load_pixels<rank, multicast>(to, map, corner, nullptr, barrier, blocks);
}

INSTRUCTION void store_remote(unsigned to, const void *words, unsigned barrier) {
    emulator->store_remote(to, words, 4 * sizeof(unsigned), barrier);
}

INSTRUCTION void wgmma_fence() {
}

INSTRUCTION void wgmma_commit() {
    emulator->wgmma_commit();
}

template <int pending> INSTRUCTION void wgmma_wait() {
    emulator->wgmma_wait(pending);
}

template <typename Word> INSTRUCTION void pin(Word &) {
}

INSTRUCTION unsigned separate_copy(unsigned word) {
    return word;
}

template <int columns, auto kind, bool left_transposed, bool right_transposed>
INSTRUCTION void wgmma(void *d, unsigned long long left, unsigned long long right,
                       bool accumulates) {
    emulated_product product = {d,    columns, (emulated_type)kind, accumulates,     nullptr,
                                left, right,   left_transposed,     right_transposed};
    emulator->wgmma(&product);
}

template <int columns, auto kind, bool right_transposed>
INSTRUCTION void wgmma_from_registers(float *d, const unsigned *left, unsigned long long right,
                                      bool accumulates) {
    emulated_product product = {d,     columns, (emulated_type)kind, accumulates, left, 0,
                                right, false,   right_transposed};
    emulator->wgmma(&product);
}

#endif
