/* Reads the options "target" and "precision". A target is BACKEND[:ARCHITECTURE][,KEY=VALUE]... */
#include "compile/compilation.h"

#include <string.h>

static const pb_backend *const backends[] = {&pb_cpu_backend, &pb_cuda_backend};

/* What "portable" stands for: every x86 level, and the first member of each GPU family. */
static const char *const portable_targets[] = {
    "cpu:x86-64-v2", "cpu:x86-64-v3", "cpu:x86-64-v4", "cuda:sm_75",
    "cuda:sm_80",    "cuda:sm_90",    "cuda:sm_100",   "cuda:sm_120",
};

static pb_type parse_precision(pb_arena *arena, const char *name) {
    pb_type type = pb_type_find(name);
    if (pb_type_widened(type) != PB_F32) {
        pb_fail(arena, PB_INVALID, "unknown precision \"%s\": use f32, f16 or bf16", name);
    }
    return type;
}

static const pb_backend *find_backend(pb_arena *arena, const char *name) {
    pb_text known = {.arena = arena};
    for (int32_t i = 0; i < PB_COUNT(backends); i++) {
        if (strcmp(backends[i]->name, name) == 0) {
            return backends[i];
        }
        pb_print(&known, "%s, ", backends[i]->name);
    }
    pb_fail(arena, PB_INVALID, "unknown target \"%s\": use %sor portable", name,
            pb_text_string(&known));
}

typedef struct request {
    pb_arena *arena;
    const pb_options *options;
    const char *name; /* BACKEND[:ARCHITECTURE] */
    pb_target target;
} request;

static void describe(void *data) {
    request *wanted = data;
    char *architecture = pb_duplicate_string(wanted->arena, wanted->name);
    wanted->target.backend = find_backend(wanted->arena, strsep(&architecture, ":"));
    wanted->target.backend->describe(wanted->arena, architecture, wanted->options, &wanted->target);
}

static void add_target(pb_arena *arena, pb_target_vector *targets, pb_target target) {
    PB_EACH (other, *targets) {
        if (strcmp(other->name, target.name) == 0) {
            if (other->precision != target.precision) {
                pb_fail(arena, PB_INVALID, "target %s is given with two precisions: choose one",
                        target.name);
            }
            return;
        }
    }
    PB_PUSH(arena, *targets, target);
}

static void add_portable(request wanted, pb_target_vector *targets) {
    for (int32_t i = 0; i < PB_COUNT(portable_targets); i++) {
        request member = wanted;
        member.name = portable_targets[i];
        pb_error *error = pb_try(wanted.arena, describe, &member);
        if (pb_error_code(error) == PB_UNAVAILABLE && member.target.backend != &pb_cpu_backend) {
            pb_error_free(error); /* by definition, it covers the GPU compilers that are present */
            continue;
        }
        pb_raise_if(wanted.arena, error);
        add_target(wanted.arena, targets, member.target);
    }
}

static void add_described(pb_arena *arena, const pb_options *options, const char *description,
                          pb_target_vector *targets) {
    char *rest = pb_duplicate_string(arena, description);
    request wanted = {arena, options, strsep(&rest, ",")};
    const char *precision = pb_options_get(options, "precision", "f32");
    while (rest) {
        char *value = strsep(&rest, ",");
        const char *key = strsep(&value, "=");
        if (!value || strcmp(key, "precision") != 0) {
            pb_fail(arena, PB_INVALID,
                    "target \"%s\": unknown option \"%s\"; a target takes precision=TYPE",
                    description, key);
        }
        precision = value;
    }
    wanted.target.precision = parse_precision(arena, precision);
    if (strcmp(wanted.name, "portable") == 0) {
        add_portable(wanted, targets);
    } else {
        describe(&wanted);
        add_target(arena, targets, wanted.target);
    }
}

pb_target_vector pb_targets_from_options(pb_arena *arena, const pb_options *options) {
    pb_target_vector targets = {0};
    const char *description;
    for (int32_t i = 0; (description = pb_options_get_nth(options, "target", i)); i++) {
        add_described(arena, options, description, &targets);
    }
    if (targets.count == 0) {
        add_described(arena, options, "cpu", &targets);
    }
    return targets;
}
