/* Options are kept as the caller gave them, in order. The call that takes them checks the keys
 * against one table, and reads the values. */
#include "base/options.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

static const struct {
    const char *key;
    pb_option_use use;
} keys[] = {
    {"model_format", PB_FOR_IMPORT},
    {"data_folder", PB_FOR_IMPORT},
    {"constant", PB_FOR_IMPORT},
    {"shape", PB_FOR_IMPORT},
    {"dim", PB_FOR_IMPORT},
    {"layout", PB_FOR_IMPORT},
    {"state", PB_FOR_IMPORT},
    {"ops", PB_FOR_IMPORT},
    {"trainable", PB_FOR_IMPORT},
    {"output", PB_FOR_IMPORT},
    {"seed", PB_FOR_IMPORT},
    {"kv_cache", PB_FOR_IMPORT},
    {"optimizer", PB_FOR_MINIMIZE},
    {"momentum", PB_FOR_MINIMIZE},
    {"beta1", PB_FOR_MINIMIZE},
    {"beta2", PB_FOR_MINIMIZE},
    {"epsilon", PB_FOR_MINIMIZE},
    {"weight_decay", PB_FOR_MINIMIZE},
    {"clip_norm", PB_FOR_MINIMIZE},
    {"target", PB_FOR_COMPILE},
    {"precision", PB_FOR_COMPILE},
    {"accumulate", PB_FOR_COMPILE},
    {"keep", PB_FOR_COMPILE},
    {"in_place", PB_FOR_COMPILE},
    {"quantize", PB_FOR_COMPILE},
    {"group_size", PB_FOR_COMPILE},
    {"cc", PB_FOR_COMPILE},
    {"cache", PB_FOR_COMPILE},
    {"dump", PB_FOR_COMPILE},
    {"jobs", PB_FOR_COMPILE},
    {"tune", PB_FOR_COMPILE},
    {"map", PB_FOR_IMPORT | PB_FOR_LOAD},
    {"check_weights", PB_FOR_LOAD},
    {"device", PB_FOR_CONTEXT},
    {"threads", PB_FOR_LOAD | PB_FOR_BIND | PB_FOR_CONTEXT},
    {"weights", PB_FOR_COMPILE | PB_FOR_LOAD | PB_FOR_BIND},
    {"save_weights", PB_FOR_COMPILE},
    {"ignore_extra_weights", PB_FOR_LOAD | PB_FOR_BIND},
    {"cache_tokens", PB_FOR_GENERATOR},
    {"chunk_tokens", PB_FOR_GENERATOR},
    {"sequences", PB_FOR_GENERATOR},
};

enum {
    LONGEST_KEY = 32 /* with a separator */
};

/* Stands in for options that could not be allocated. Nothing writes to it. */
static pb_options unallocated;

const char *pb_version(void) {
    return PB_VERSION;
}

pb_options *pb_options_create(void) {
    pb_options *options = calloc(1, sizeof *options);
    return options ? options : &unallocated;
}

void pb_options_free(pb_options *options) {
    if (options && options != &unallocated) {
        pb_arena_release(&options->arena);
        pb_error_free(options->error);
        free(options);
    }
}

static bool is_settable(const pb_options *options) {
    return options && options != &unallocated && !options->error;
}

void pb_options_set(pb_options *options, const char *key, const char *value) {
    if (!is_settable(options)) {
        return;
    }
    pb_arena *arena = &options->arena;
    PB_CATCH(arena, error) {
        options->error = error;
        return;
    }
    if (!key) {
        pb_fail(arena, PB_INVALID, "an option's key is NULL");
    }
    if (!value) {
        pb_fail(arena, PB_INVALID, "the value of the option '%s' is NULL", key);
    }
    PB_PUSH(arena, options->settings,
            {pb_duplicate_string(arena, key), pb_duplicate_string(arena, value)});
}

static void verify_constant(pb_arena *arena, const pb_constant_option *constant) {
    const char *input = constant->input;
    if (!input || (constant->rank && !constant->shape) ||
        (constant->data.size && !constant->data.data)) {
        pb_fail(arena, PB_INVALID, "a tensor's name, shape or data is NULL");
    }
    if (!pb_type_name(constant->type)) {
        pb_fail(arena, PB_INVALID, "the tensor '%s' has the unknown type %d", input,
                constant->type);
    }
    if (constant->rank > PB_MAX_RANK) {
        pb_fail(arena, PB_LIMIT, "the tensor '%s' has rank %zu, and the limit is %d", input,
                constant->rank, PB_MAX_RANK);
    }
    size_t size = pb_type_size(constant->type);
    for (size_t axis = 0; axis < constant->rank; axis++) {
        int64_t extent = constant->shape[axis];
        if (extent < 0 || __builtin_mul_overflow(size, extent, &size)) {
            pb_fail(arena, PB_INVALID, "the tensor '%s' cannot have %" PRId64 " on axis %zu", input,
                    extent, axis);
        }
    }
    if (size != constant->data.size) {
        pb_fail(arena, PB_INVALID, "the tensor '%s' has %zu bytes, but its shape needs %zu", input,
                constant->data.size, size);
    }
}

static void add_tensor(pb_options *options, pb_option_use use, pb_constant_option constant) {
    if (!is_settable(options)) {
        return;
    }
    pb_arena *arena = &options->arena;
    PB_CATCH(arena, error) {
        options->error = error;
        return;
    }
    verify_constant(arena, &constant);
    constant.input = pb_duplicate_string(arena, constant.input);
    constant.shape = pb_duplicate(arena, constant.shape, constant.rank, sizeof(int64_t));
    if (use == PB_FOR_LOAD) {
        PB_PUSH(arena, options->weights, constant);
    } else if (use == PB_FOR_COMPILE) {
        PB_PUSH(arena, options->samples, constant);
    } else {
        constant.data.data = pb_duplicate(arena, constant.data.data, constant.data.size, 1);
        PB_PUSH(arena, options->constants, constant);
    }
}

void pb_options_set_constant(pb_options *options, const char *input, pb_type type,
                             const int64_t *shape, size_t rank, const void *data, size_t size) {
    add_tensor(options, PB_FOR_IMPORT,
               (pb_constant_option){input, type, rank, shape, {data, size}});
}

void pb_options_set_weight(pb_options *options, const char *name, pb_type type,
                           const int64_t *shape, size_t rank, const void *data, size_t size) {
    add_tensor(options, PB_FOR_LOAD, (pb_constant_option){name, type, rank, shape, {data, size}});
}

void pb_options_add_sample(pb_options *options, const char *input, pb_type type,
                           const int64_t *shape, size_t rank, const void *data, size_t size) {
    add_tensor(options, PB_FOR_COMPILE,
               (pb_constant_option){input, type, rank, shape, {data, size}});
}

void pb_options_set_parallel(pb_options *options, pb_parallel_callback callback, void *user) {
    if (is_settable(options)) {
        options->external_pool = (pb_external_pool){callback, user};
    }
}

void pb_options_set_allocator(pb_options *options, pb_allocate_callback allocate,
                              pb_release_callback release, void *user) {
    if (is_settable(options) && !allocate != !release) {
        options->error = pb_error_new(PB_INVALID, "an allocator needs both of its callbacks");
    } else if (is_settable(options)) {
        options->allocator = (pb_allocator){allocate, release, user};
    }
}

void pb_options_set_progress(pb_options *options, pb_progress_callback callback, void *user) {
    if (is_settable(options)) {
        options->progress = callback;
        options->progress_user = user;
    }
}

static pb_error *misplaced(const char *key, pb_option_use uses) {
    const char *call = uses & PB_FOR_IMPORT      ? "pb_import"
                       : uses & PB_FOR_CONTEXT   ? "pb_context_create"
                       : uses & PB_FOR_MINIMIZE  ? "pb_minimize"
                       : uses & PB_FOR_GENERATOR ? "pb_generator_create"
                       : uses & PB_FOR_LOAD      ? "pb_load"
                                                 : "pb_compile";
    return pb_error_new(PB_INVALID, "the option '%s' does not apply here: give it to %s", key,
                        call);
}

static pb_error *verify_key(const char *key, pb_option_use uses) {
    const char *known[PB_COUNT(keys)];
    int32_t count = 0;
    char list[PB_COUNT(keys) * LONGEST_KEY] = "";
    char *end = list;
    for (int32_t i = 0; i < PB_COUNT(keys); i++) {
        if (strcmp(keys[i].key, key) == 0) {
            return keys[i].use & uses ? NULL : misplaced(key, keys[i].use);
        }
        if (keys[i].use & uses) {
            end += sprintf(end, "%s%s", count ? ", " : "", keys[i].key);
            known[count++] = keys[i].key;
        }
    }
    const char *nearest = count ? pb_nearest_word(key, known, count) : NULL;
    if (nearest) {
        return pb_error_new(PB_INVALID, "unknown option '%s'; did you mean '%s'?", key, nearest);
    }
    return pb_error_new(PB_INVALID, "unknown option '%s'; this call takes: %s", key, list);
}

pb_error *pb_options_verify(const pb_options *options, pb_option_use uses) {
    if (!options) {
        return NULL;
    }
    if (options == &unallocated) {
        return pb_out_of_memory();
    }
    PB_RETURN_IF_ERROR(pb_error_copy(options->error));
    for (int32_t i = 0; i < options->settings.count; i++) {
        PB_RETURN_IF_ERROR(verify_key(options->settings.items[i].key, uses));
    }
    if (options->constants.count > 0 && !(uses & PB_FOR_IMPORT)) {
        return misplaced("constant", PB_FOR_IMPORT);
    }
    if (options->weights.count > 0 && !(uses & (PB_FOR_LOAD | PB_FOR_BIND))) {
        return misplaced("weight", PB_FOR_LOAD);
    }
    if (options->samples.count > 0 && !(uses & PB_FOR_COMPILE)) {
        return misplaced("sample", PB_FOR_COMPILE);
    }
    return NULL;
}

pb_options pb_options_only(pb_arena *arena, const pb_options *options, pb_option_use uses) {
    pb_options kept = options ? *options : (pb_options){0};
    kept.settings = (__typeof__(kept.settings)){0};
    for (int32_t i = 0; options && i < options->settings.count; i++) {
        for (int32_t k = 0; k < PB_COUNT(keys); k++) {
            if (keys[k].use & uses && strcmp(keys[k].key, options->settings.items[i].key) == 0) {
                PB_PUSH(arena, kept.settings, options->settings.items[i]);
            }
        }
    }
    return kept;
}

const char *pb_options_get(const pb_options *options, const char *key, const char *fallback) {
    for (int32_t i = options ? options->settings.count : 0; i-- > 0;) {
        if (strcmp(options->settings.items[i].key, key) == 0) {
            return options->settings.items[i].value;
        }
    }
    return fallback;
}

const char *pb_options_get_nth(const pb_options *options, const char *key, int32_t position) {
    for (int32_t i = 0; options && i < options->settings.count; i++) {
        if (strcmp(options->settings.items[i].key, key) == 0 && position-- == 0) {
            return options->settings.items[i].value;
        }
    }
    return NULL;
}

pb_error *pb_options_get_integer(const pb_options *options, const char *key, int64_t minimum,
                                 int64_t maximum, int64_t *value) {
    const char *text = pb_options_get(options, key, NULL);
    if (!text) {
        return NULL;
    }
    const char *cursor = text;
    int64_t number;
    if (!pb_parse_integer(&cursor, &number) || *cursor || number < minimum || number > maximum) {
        return pb_error_new(PB_INVALID,
                            "the option '%s' must be a whole number from %" PRId64 " to %" PRId64
                            ", not '%s'",
                            key, minimum, maximum, text);
    }
    *value = number;
    return NULL;
}

pb_error *pb_options_get_flag(const pb_options *options, const char *key, bool *value) {
    static const char *const words[] = {"off", "on", "false", "true", "0", "1", "no", "yes"};
    const char *text = pb_options_get(options, key, NULL);
    if (!text) {
        return NULL;
    }
    for (int32_t i = 0; i < PB_COUNT(words); i++) {
        if (strcmp(words[i], text) == 0) {
            *value = i % 2 == 1;
            return NULL;
        }
    }
    return pb_error_new(PB_INVALID, "the option '%s' must be 'on' or 'off', not '%s'", key, text);
}

bool pb_options_give_weights(const pb_options *options) {
    return options && (options->weights.count > 0 || pb_options_get(options, "weights", NULL));
}

pb_error *pb_options_report(const pb_options *options, const char *phase, int64_t done,
                            int64_t total) {
    if (options && options->progress &&
        options->progress(options->progress_user, phase, done, total) != 0) {
        return pb_error_new(PB_CANCELLED, "cancelled by the progress callback (%s)", phase);
    }
    return NULL;
}
