/* Guesses what a symbolic dimension counts. The typical size is what kernels are tuned for. The
 * maximum costs no memory, because workspaces fit the sizes that are seen; it only decides how wide
 * indices are, so each is generous, but small enough that products of several stay far from 2^63.
 */
#include "import/onnx/inputs_outputs.h"

static const pb_size_range batch = {1, 1, 256};
static const pb_size_range channels = {1, 3, 4096};
static const pb_size_range pixels = {1, 224, 4096};
static const pb_size_range tokens = {1, 128, 4096};
static const pb_size_range past_tokens = {0, 128, 4096};
static const pb_size_range samples = {1, 16000,
                                      1 << 22}; /* a second, and four minutes, of speech */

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
