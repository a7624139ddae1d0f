/* Guesses what a symbolic dimension counts, and so which sizes to tune for. It takes any size. */
#include "import/onnx/inputs_outputs.h"

static const pb_size_range batch = {0, 1, PB_UNBOUNDED, 1, 256};
static const pb_size_range channels = {0, 3, PB_UNBOUNDED, 1, 4096};
static const pb_size_range pixels = {0, 224, PB_UNBOUNDED, 128, 4096};
static const pb_size_range tokens = {0, 128, PB_UNBOUNDED, 1, 4096};
static const pb_size_range past_tokens = {0, 128, PB_UNBOUNDED, 0, 32768};
/* A second of speech, and from a quarter of one to four minutes. */
static const pb_size_range samples = {0, 16000, PB_UNBOUNDED, 4000, 1 << 22};

pb_size_range pb_dimension_default(const char *name, pb_type type, int32_t axis, int32_t rank) {
    static const struct {
        const char *word;
        const pb_size_range *range;
    } words[] = {{"batch", &batch},
                 {"past", &past_tokens},
                 {"channel", &channels},
                 {"height", &pixels},
                 {"width", &pixels}};
    for (int32_t i = 0; i < PB_COUNT(words); i++) {
        if (pb_contains_in_any_case(name, words[i].word)) {
            return *words[i].range;
        }
    }
    if (axis == rank - 1 && rank <= 2 && pb_type_is(type, PB_FLOAT)) {
        return samples;
    }
    if (pb_contains_in_any_case(name, "seq") || pb_contains_in_any_case(name, "len") || rank == 1) {
        return tokens;
    }
    if (axis == 0) {
        return batch;
    }
    if (rank >= 4) {
        return axis == 1 ? channels : pixels;
    }
    return tokens;
}
