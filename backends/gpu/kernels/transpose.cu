/* The map skeleton for a load that runs down one axis while the stores run across another.
 *
 * A thread loads a square of elements by its columns, each in one access, and stores it by its
 * rows, so transposing is only a renaming of registers. A warp's squares make a patch that is
 * several wide and several high, and so both sides move whole sectors of memory. */

constexpr int PATCH_HEIGHT = WARP_SIZE / PATCH_WIDTH;

extern "C" __global__ void __launch_bounds__(THREADS)
    KERNEL(const __grid_constant__ arguments given) {
    const arguments held = given;
    const arguments *a = &held;
    index_t patch = (index_t)block_id(0) * (THREADS / WARP_SIZE) + thread_id() / WARP_SIZE;
    index_t band = quotient(patch, PATCHES_ACROSS);
    index_t plane = quotient(band, PATCHES_DOWN);
    index_t across = residue(patch, PATCHES_ACROSS) * PATCH_WIDTH + thread_id() % PATCH_WIDTH;
    index_t down =
        residue(band, PATCHES_DOWN) * PATCH_HEIGHT + thread_id() % WARP_SIZE / PATCH_WIDTH;

    start_in_order(IS_SMALL);
    if (plane >= PLANES || across >= SQUARES_ACROSS || down >= SQUARES_DOWN) {
        return;
    }

    lanes<ELEMENT, SQUARE_HEIGHT> columns[SQUARE_WIDTH];
    EACH_LANE (SQUARE_WIDTH) {
        columns[lane] = load_column(a, plane, across * SQUARE_WIDTH + lane, down);
    }
    UNROLL
    for (int row = 0; row < SQUARE_HEIGHT; row++) {
        lanes<ELEMENT, SQUARE_WIDTH> loaded;
        EACH_LANE (SQUARE_WIDTH) {
            loaded[lane] = columns[lane][row];
        }
        store_row(a, plane, down * SQUARE_HEIGHT + row, across, loaded);
    }
}
