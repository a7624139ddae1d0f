/* Reads the options "target", "precision", "accumulate" and "keep". A target is
 * BACKEND[:ARCHITECTURE][,KEY=VALUE]... */
#include "compile/compilation.h"

#include <string.h>

static const pb_backend *const backends[] = {&pb_cpu_backend, &pb_cuda_backend, &pb_hip_backend};

/* A target with only its numbers set. */
static pb_target parse_numbers(pb_arena *arena, const char *precision, const char *accumulate) {
    bool is_tf32 = strcmp(precision, "tf32") == 0;
    pb_type type = is_tf32 ? PB_F32 : pb_type_find(precision);
    if (pb_type_widened(type) != PB_F32) {
        pb_fail(arena, PB_INVALID, "unknown precision \"%s\": use f32, tf32, f16 or bf16",
                precision);
    }
    pb_type sums = pb_type_find(accumulate);
    if (sums != PB_F32 && sums != PB_F16) {
        pb_fail(arena, PB_INVALID, "the option 'accumulate' is f32 or f16, not \"%s\"", accumulate);
    }
    return (pb_target){
        .precision = type, .allows_tf32 = is_tf32, .allows_f16_sums = sums == PB_F16};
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

/* `target` has its numbers and its back end. */
static void add_target(pb_arena *arena, const pb_options *options, pb_target target,
                       const char *architecture, pb_target_vector *targets) {
    target.backend->describe(arena, architecture, options, &target);
    PB_EACH (other, *targets) {
        if (strcmp(other->name, target.name) == 0) {
            if (other->precision != target.precision || other->allows_tf32 != target.allows_tf32) {
                pb_fail(arena, PB_INVALID, "target %s is given with two precisions: choose one",
                        target.name);
            }
            return;
        }
    }
    PB_PUSH(arena, *targets, target);
}

/* One back end's part of "portable", which covers the GPU compilers that are present. */
static void add_family(pb_arena *arena, const pb_options *options, const pb_target *target,
                       pb_target_vector *targets) {
    PB_CATCH(arena, error) {
        if (pb_error_code(error) != PB_UNAVAILABLE || target->backend == &pb_cpu_backend) {
            pb_raise(arena, error);
        }
        pb_error_free(error);
        return;
    }
    for (const char *const *each = target->backend->list_portable(arena); *each; each++) {
        add_target(arena, options, *target, *each, targets);
    }
}

static void add_described(pb_arena *arena, const pb_options *options, const char *description,
                          pb_target_vector *targets) {
    char *rest = pb_duplicate_string(arena, description);
    char *name = pb_next_field(&rest, ",");
    const char *precision = pb_options_get(options, "precision", "f32");
    const char *accumulate = pb_options_get(options, "accumulate", "f32");
    while (rest) {
        char *value = pb_next_field(&rest, ",");
        const char *key = pb_next_field(&value, "=");
        if (!value || (strcmp(key, "precision") != 0 && strcmp(key, "accumulate") != 0)) {
            pb_fail(arena, PB_INVALID,
                    "target \"%s\": unknown option \"%s\"; a target takes precision=TYPE and "
                    "accumulate=TYPE",
                    description, key);
        }
        *(strcmp(key, "precision") == 0 ? &precision : &accumulate) = value;
    }
    pb_target target = parse_numbers(arena, precision, accumulate);
    if (strcmp(name, "portable") == 0) {
        for (int32_t i = 0; i < PB_COUNT(backends); i++) {
            target.backend = backends[i];
            add_family(arena, options, &target, targets);
        }
    } else {
        target.backend = find_backend(arena, pb_next_field(&name, ":"));
        add_target(arena, options, target, name, targets);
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

const char *const *pb_kept_layers(pb_graph *graph, const pb_options *options) {
    PB_VECTOR(const char *) patterns = {0};
    const char *pattern;
    while ((pattern = pb_options_get_nth(options, "keep", patterns.count))) {
        pb_graph asking = {.kept = (const char *[]){pattern, NULL}};
        bool matches = false;
        for (pb_value value = 1; value < graph->nodes.count && !matches; value++) {
            matches = pb_is_kept(&asking, pb_node_at(graph, value));
        }
        if (!matches) {
            pb_fail(graph->arena, PB_INVALID,
                    "the option 'keep': no layer is named '%s'; a pattern may have *, as in "
                    "'*attention*'",
                    pattern);
        }
        PB_PUSH(graph->arena, patterns, pattern);
    }
    PB_PUSH(graph->arena, patterns, NULL);
    return patterns.items;
}
