#include "support/postfix.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/type.h"

enum {
    TYPICAL_SIZE = 77,
    LARGEST_SIZE = 5000,
    INTEGER_RANGE = 9, /* small enough for an index into any test's tensor */
};

typedef struct builder {
    pb_arena *arena;
    postfix_graph built;
    PB_VECTOR(pb_value) stack;
    pb_dim symbols['z' + 1];
    uint64_t seed;
} builder;

typedef struct shape {
    pb_dim dims[PB_MAX_RANK];
    size_t rank;
    int64_t typical_size;
} shape;

/* Reads from just after the opening bracket. */
static shape read_shape(builder *state, const char *cursor) {
    shape result = {.typical_size = 1};
    while (*cursor != ']' && *cursor != ')') {
        pb_dim *dim = &result.dims[result.rank++];
        if (islower((unsigned char)*cursor)) {
            char name[] = {*cursor++, '\0'};
            pb_dim *symbol = &state->symbols[(int)name[0]];
            if (*symbol == 0) {
                *symbol = pb_graph_dim(state->built.graph, name, 1, TYPICAL_SIZE, LARGEST_SIZE);
            }
            *dim = *symbol;
            result.typical_size *= TYPICAL_SIZE;
        } else {
            PB_ASSERT(state->arena, pb_parse_integer(&cursor, dim));
            result.typical_size *= *dim;
        }
        cursor += *cursor == ',';
    }
    return result;
}

/* Floats lie in [-1, 1). */
static pb_bytes random_elements(builder *state, pb_type type, int64_t count) {
    size_t size = (size_t)count * pb_type_size(type);
    void *data = pb_allocate_tensor(state->arena, size);
    for (int64_t i = 0; i < count; i++) {
        state->seed = state->seed * 6364136223846793005U + 1442695040888963407U;
        double unit = (double)(state->seed >> 40) / (1 << 24);
        double value = pb_type_is(type, PB_FLOAT) ? 2 * unit - 1 : (int)(unit * INTEGER_RANGE);
        pb_bits_store(type, data, i, pb_bits_from_real(type, value));
    }
    return (pb_bytes){data, size};
}

static pb_value add_tensor(builder *state, char *word) {
    char *bracket = strchr(word, '[');
    char *colon = strchr(word, ':');
    *bracket = '\0';
    pb_type type = pb_type_find(colon ? colon + 1 : word);
    shape sizes = read_shape(state, bracket + 1);
    pb_bytes elements = random_elements(state, type, sizes.typical_size);
    const char *name = pb_format(state->arena, "tensor%llx", (unsigned long long)state->seed++);
    if (colon) {
        return pb_weight(state->built.graph, name, type, sizes.dims, sizes.rank, elements.data,
                         elements.size);
    }
    PB_PUSH(state->arena, state->built.inputs, elements);
    return pb_input(state->built.graph, name, type, sizes.dims, sizes.rank);
}

static pb_value add_op(builder *state, char *word) {
    char *slash = strchr(word, '/');
    *slash = '\0';
    char *attributes;
    int32_t count = (int32_t)strtol(slash + 1, &attributes, 10);
    attributes += *attributes == ':';
    for (char *space = attributes; (space = strchr(space, ';'));) {
        *space = ' ';
    }
    PB_ASSERT(state->arena, count <= state->stack.count);
    state->stack.count -= count;
    return pb_op(state->built.graph, word, state->stack.items + state->stack.count, (size_t)count,
                 attributes, NULL, 0);
}

static pb_value add_word(builder *state, char *word) {
    if (strcmp(word, "none") == 0) {
        return PB_NONE;
    }
    if (word[0] == '@') {
        long place = strtol(word + 1, NULL, 10);
        PB_ASSERT(state->arena, place >= 0 && place < state->stack.count && state->stack.items);
        return state->stack.items[place];
    }
    if (word[0] == '(') {
        shape sizes = read_shape(state, word + 1);
        return pb_dims(state->built.graph, sizes.dims, sizes.rank);
    }
    if (strchr(word, '/')) {
        return add_op(state, word);
    }
    if (strchr(word, '[')) {
        return add_tensor(state, word);
    }
    char *type;
    double value = strtod(word, &type);
    return pb_scalar(state->built.graph, pb_type_find(type + 1), value);
}

static void free_graph(void *graph) {
    pb_graph_free(graph);
}

postfix_graph build_postfix(pb_arena *arena, const char *text) {
    builder state = {arena, {pb_graph_create()}};
    pb_defer(arena, free_graph, state.built.graph);
    pb_value last = PB_NONE;
    char *rest = pb_duplicate_string(arena, text);
    for (char *word; (word = strsep(&rest, " "));) {
        last = add_word(&state, word);
        PB_PUSH(arena, state.stack, last);
    }
    pb_output(state.built.graph, "output", last);
    pb_raise_if(arena, pb_error_copy(pb_graph_error(state.built.graph)));
    return state.built;
}

typedef struct trial {
    pb_arena arena;
    const char *text, *target;
} trial;

static void check(void *data) {
    trial *work = data;
    postfix_graph built = build_postfix(&work->arena, work->text);
    pb_options *options = pb_options_create();
    pb_options_set(options, "target", work->target);
    int family = (int)strcspn(work->target, ":,");
    pb_options_set(options, "device", pb_format(&work->arena, "%.*s", family, work->target));
    char *report = NULL;
    pb_error *error =
        pb_check(built.graph, options, built.inputs.items, (size_t)built.inputs.count, &report);
    pb_string_free(report);
    pb_options_free(options);
    pb_raise_if(&work->arena, error);
}

pb_error *check_postfix(const char *text, const char *target) {
    trial work = {.text = text, .target = target};
    pb_error *error = pb_try(&work.arena, check, &work);
    pb_arena_release(&work.arena);
    return error;
}
