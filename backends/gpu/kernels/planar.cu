/* A convolution with few outputs in a group, which would leave the matrix units mostly empty.
 *
 * A thread makes a RUN of neighbouring pixels of one line, for all OUTPUTS of GROUP_LANES groups.
 * For each plane and each tap down, it loads the pixels under the run once, and all the taps across
 * slide over them in registers.
 *
 * Hooks have lanes along whichever axis memory runs: the source's are one of GROUP_LANES,
 * PLANE_LANES and LINE_LANES, and the stores' are CHANNEL_LANES or RUN_LANES. The others are 1. The
 * source's chunks start SHIFT pixels early, where they are aligned. */
constexpr int SPAN = SHIFT + (RUN - 1) * STRIDE + (TAPS_ACROSS - 1) * DILATION_ACROSS + 1;
constexpr int SPAN_CHUNKS = (SPAN + LINE_LANES - 1) / LINE_LANES;
constexpr int CHANNELS = GROUP_LANES * OUTPUTS; /* of a thread's pixels */
constexpr int SOURCE_LANES = GROUP_LANES * PLANE_LANES * LINE_LANES;
static_assert(RUN * STRIDE % LINE_LANES == 0 && RUN % RUN_LANES == 0);
static_assert(GROUP_LANES == 1 || OUTPUTS == 1);

struct worker {
    const arguments *a;
    index_t group, image, line, run;
    f32 sums[RUN][CHANNELS] = {};

    HOOK worker(const arguments *given, index_t number)
        : a(given), group(own_group(a, number)), image(own_image(a, number)),
          line(own_line(a, number)), run(own_run(a, number)) {
    }

    HOOK void add_line(index_t planes, index_t down) {
        lanes<f32, SOURCE_LANES> pixels[SPAN_CHUNKS];
        EACH_LANE (SPAN_CHUNKS) {
            pixels[lane] = source(a, group, image, planes, line * LINE_STEP + down * DILATION_DOWN,
                                  run * (RUN * STRIDE / LINE_LANES) + lane);
        }
        UNROLL
        for (int across = 0; across < TAPS_ACROSS; across++) {
            UNROLL
            for (int plane = 0; plane < PLANE_LANES; plane++) {
                auto factors = weights(a, group, planes * PLANE_LANES + plane, down, across, 0);
                UNROLL
                for (int pixel = 0; pixel < RUN; pixel++) {
                    int at = SHIFT + pixel * STRIDE + across * DILATION_ACROSS;
                    EACH_LANE (GROUP_LANES *OUTPUTS) {
                        f32 value =
                            pixels[at / LINE_LANES][at % LINE_LANES + plane + lane % GROUP_LANES];
                        sums[pixel][lane] =
                            add_f32(sums[pixel][lane], mul_f32(value, factors[lane]));
                    }
                }
            }
        }
    }

    HOOK void store() const {
        UNROLL
        for (int chunk = 0; chunk < RUN / RUN_LANES; chunk++) {
            index_t in_line = run * (RUN / RUN_LANES) + chunk;
            UNROLL
            for (int channels = 0; channels < CHANNELS / CHANNEL_LANES; channels++) {
                lanes<f32, CHANNEL_LANES * RUN_LANES> part;
                EACH_LANE (CHANNEL_LANES *RUN_LANES) {
                    part[lane] = sums[chunk * RUN_LANES + lane % RUN_LANES]
                                     [channels * CHANNEL_LANES + lane / RUN_LANES];
                }
                if (LINE_CHUNKS % (RUN / RUN_LANES) == 0 || in_line < LINE_CHUNKS) {
                    store_chunk(a, group * (CHANNELS / CHANNEL_LANES) + channels, image, line,
                                in_line, part);
                }
            }
        }
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    KERNEL(const __grid_constant__ arguments given) {
    const arguments held = given;
    const arguments *a = &held;
    index_t number = (index_t)block_id(0) * THREADS + thread_id();
    start_in_order();
    if (number >= WORKERS) {
        return;
    }
    worker self(a, number);
#pragma unroll 1
    for (index_t down = 0; down < TAPS_DOWN; down++) {
#pragma unroll 1
        for (index_t planes = 0; planes < PLANES / PLANE_LANES; planes++) {
            self.add_line(planes, down);
        }
    }
    self.store();
}
