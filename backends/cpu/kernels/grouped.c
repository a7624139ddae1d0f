/* A channels-last convolution whose groups have as many OUTPUTS as PLANES, and fit a vector several
 * times. Lanes run along the channels of neighbouring groups, as they lie in memory.
 *
 * A tile is a RUN of pixels of one line, for one chunk of channels. For each plane, a shuffle gives
 * every lane that plane of its own group, and all the taps across use the result. A task is a line.
 */
#define SPAN ((RUN - 1) * STRIDE + (TAPS_ACROSS - 1) * DILATION_ACROSS + 1)
#define LINE_IS_WHOLE (LINE_LENGTH % RUN == 0)
_Static_assert(PLANES == OUTPUTS && WIDTH % PLANES == 0, "a vector holds whole groups");

typedef struct place {
    index_t image, line, pixel, chunk;
} place;

/* Through memory, a whole vector's plane takes a load and no shuffle. */
HOOK floats plane_of(const floats *channels, int plane) {
    if (PLANES == WIDTH) {
        return splat(((const f32 *)channels)[plane]);
    }
    return SHUFFLE(*channels, *channels, (lane_numbers() & -PLANES) + plane);
}

HOOK void add_plane(const arguments *a, floats *sums, const floats *pixels, place at, index_t down,
                    int plane) {
    floats factors[TAPS_ACROSS];
    UNROLLED for (int across = 0; across < TAPS_ACROSS; across++) {
        factors[across] = weights_whole(a, down, plane, across, at.chunk);
    }
    UNROLLED for (int position = 0; position < SPAN; position++) {
        floats values = plane_of(&pixels[position], plane);
        UNROLLED for (int across = 0; across < TAPS_ACROSS; across++) {
            int start = position - across * DILATION_ACROSS;
            if (start >= 0 && start % STRIDE == 0 && start / STRIDE < RUN) {
                sums[start / STRIDE] = accumulate(sums[start / STRIDE], values, factors[across]);
            }
        }
    }
}

/* A function of its own, so that the hooks' values do not compete with the tile for registers. */
OUT_OF_LINE void multiply_tile(const arguments *a, floats *result, const floats (*pixels)[SPAN],
                               place at) {
    floats sums[RUN];
    UNROLLED for (int pixel = 0; pixel < RUN; pixel++) {
        sums[pixel] = splat(0);
    }
    UNROLL(1) for (index_t down = 0; down < TAPS_DOWN; down++) {
        UNROLLED for (int plane = 0; plane < PLANES; plane++) {
            /* A compiler that saw the planes share their loads would spill sums to keep them. */
            const floats *line = pixels[down];
            __asm__ volatile("" : "+r"(line));
            add_plane(a, sums, line, at, down, plane);
        }
    }
    UNROLLED for (int pixel = 0; pixel < RUN; pixel++) {
        result[pixel] = sums[pixel];
    }
}

HOOK void run_tile(const arguments *a, place at) {
    floats pixels[TAPS_DOWN][SPAN];
    for (index_t down = 0; down < TAPS_DOWN; down++) {
        UNROLLED for (int i = 0; i < SPAN; i++) {
            index_t position = at.pixel * STRIDE + i;
            pixels[down][i] = source_whole(
                a, at.image, at.line * LINE_STEP + down * DILATION_DOWN,
                LINE_IS_WHOLE ? position : smaller(position, SOURCE_LENGTH - 1), at.chunk);
        }
    }
    floats sums[RUN];
    multiply_tile(a, sums, pixels, at);
    for (index_t i = 0; i < RUN && (LINE_IS_WHOLE || at.pixel + i < LINE_LENGTH); i++) {
        store_whole(a, at.image, at.line, at.pixel + i, at.chunk, sums[i]);
    }
}

KERNEL_FUNCTION {
    for (index_t number = first_task; number < end_task; number++) {
        for (index_t pixel = 0; pixel < LINE_LENGTH; pixel += RUN) {
            for (index_t chunk = 0; chunk < CHUNKS; chunk++) {
                run_tile(a, (place){quotient(number, LINES), residue(number, LINES), pixel, chunk});
            }
        }
    }
}
