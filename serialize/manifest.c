/* The manifest's schema. Each function describes one structure, for writing and reading alike, so
 * the two cannot drift apart. What occurs thousands of times is a list; the rest has keys. */
#include "serialize/manifest.h"

#include <string.h>

#include "serialize/codec.h"

#define BINDING_FEATURE "weight_binding"
#define UNPACKED_FEATURE "unpacked_weights"
#define LOOPS_FEATURE "device_loops"
#define UPDATES_FEATURE "updated_inputs"
#define BROADCAST_FEATURE "broadcast_sizes"
#define GROWTH_FEATURE "growth"

/* An enumeration travels by name, so its numbers are free to change. */
#define TRANSFER_NAME(codec, key, names, field)                                                    \
    do {                                                                                           \
        int32_t position = pb_codec_name((codec), (key), (names), PB_COUNT(names), (field));       \
        if (!(codec)->is_writing) {                                                                \
            (field) = position;                                                                    \
        }                                                                                          \
    } while (0)

static const char *const formula_kinds[] = {
    [PB_FORMULA_CONSTANT] = "constant",
    [PB_FORMULA_SYMBOL] = "symbol",
    [PB_FORMULA_ADD] = "add",
    [PB_FORMULA_MUL] = "mul",
    [PB_FORMULA_DIV] = "div",
    [PB_FORMULA_MOD] = "mod",
    [PB_FORMULA_MIN] = "min",
    [PB_FORMULA_MAX] = "max",
    [PB_FORMULA_BROADCAST] = "broadcast",
};
static const char *const regions[] = {
    [PB_REGION_INPUT] = "input",         [PB_REGION_OUTPUT] = "output",
    [PB_REGION_VARIABLE] = "variable",   [PB_REGION_CONSTANT] = "constant",
    [PB_REGION_WORKSPACE] = "workspace", [PB_REGION_STATUS] = "status",
    [PB_REGION_COUNTERS] = "counters",
};
static const char *const argument_kinds[] = {
    [PB_ARGUMENT_POINTER] = "pointer",
    [PB_ARGUMENT_INTEGER] = "integer",
    [PB_ARGUMENT_TENSOR_MAP] = "tensor_map",
};
static const char *const step_kinds[] = {
    [PB_STEP_LAUNCH] = "launch", [PB_STEP_COPY] = "copy",     [PB_STEP_CHECK] = "check",
    [PB_STEP_READ] = "read",     [PB_STEP_BRANCH] = "branch", [PB_STEP_LOOP] = "loop",
    [PB_STEP_REPEAT] = "repeat",
};
static const char *const section_kinds[] = {
    [PB_SECTION_CODE] = "code",
    [PB_SECTION_WEIGHTS] = "weights",
    [PB_SECTION_ABSENT] = "absent",
};

/* A list whose length the schema fixes. */
static void transfer_numbers(pb_codec *codec, const char *key, int32_t *numbers, int32_t count) {
    pb_codec list = pb_codec_enter(codec, key, '[');
    for (int32_t i = 0; i < count; i++) {
        pb_codec_int32(&list, NULL, &numbers[i]);
    }
    pb_codec_end_list(&list);
}

static void transfer_section(pb_codec *codec, const char *key, pb_section *section) {
    pb_codec fields = pb_codec_enter(codec, key, '{');
    TRANSFER_NAME(&fields, "kind", section_kinds, section->kind);
    pb_codec_integer(&fields, "offset", &section->offset);
    pb_codec_integer(&fields, "stored_size", &section->stored_size);
    pb_codec_integer(&fields, "size", &section->size);
    pb_codec_integer(&fields, "crc", &section->checksum);
}

static void transfer_use(pb_codec *codec, const char *key, pb_section_use use) {
    pb_manifest *manifest = codec->user;
    if (codec->is_writing) {
        use.section = manifest->place(manifest, use);
    }
    pb_codec_int32(codec, key, &use.section);
    if (!codec->is_writing) {
        PB_PUSH(manifest->scratch, manifest->uses, use);
    }
}

static void transfer_module(pb_codec *codec, const char *key, pb_bytes *module) {
    transfer_use(codec, key, (pb_section_use){module, PB_SECTION_CODE});
}

static void transfer_constant(pb_codec *codec, const char *key, pb_bytes *constant) {
    transfer_use(codec, key, (pb_section_use){constant, PB_SECTION_WEIGHTS});
}

static void transfer_symbol(pb_codec *codec, const char *key, pb_program_symbol *symbol) {
    pb_codec fields = pb_codec_enter(codec, key, '{');
    pb_codec_string(&fields, "name", &symbol->name);
    pb_codec_flag(&fields, "is_dimension", &symbol->is_dimension);
    pb_codec_integer(&fields, "minimum", &symbol->minimum);
    pb_codec_integer(&fields, "typical", &symbol->typical);
    pb_codec_integer(&fields, "maximum", &symbol->maximum);
    if (fields.is_writing ? symbol->is_capacity : pb_codec_has(&fields, "is_capacity", 't')) {
        pb_codec_flag(&fields, "is_capacity", &symbol->is_capacity);
    }
}

static void transfer_formula(pb_codec *codec, const char *key, pb_formula *formula) {
    pb_codec list = pb_codec_enter(codec, key, '[');
    TRANSFER_NAME(&list, NULL, formula_kinds, formula->kind);
    pb_codec_integer(&list, NULL, &formula->left);
    if (formula->kind >= PB_FORMULA_ADD) {
        pb_codec_integer(&list, NULL, &formula->right);
    }
    pb_codec_end_list(&list);
}

/* Gives the codec of its fields. */
static pb_codec transfer_port(pb_codec *codec, const char *key, pb_port *port) {
    pb_codec fields = pb_codec_enter(codec, key, '{');
    const char *type = pb_type_name(port->type);
    pb_codec_string(&fields, "name", &port->name);
    pb_codec_string(&fields, "type", &type);
    pb_codec_int32(&fields, "rank", &port->rank);
    if (!fields.is_writing) {
        port->type = pb_type_find(type);
    }
    if (port->rank < 0 || port->rank > PB_MAX_RANK) {
        pb_fail(fields.arena, PB_CORRUPT, "'%s' has rank %d", port->name, port->rank);
    }
    transfer_numbers(&fields, "shape", port->shape, port->rank);
    transfer_numbers(&fields, "bounds", port->bounds, port->rank);
    return fields;
}

/* A variable or a weight. */
static void transfer_fixed_port(pb_codec *codec, const char *key, pb_port *port) {
    pb_codec fields = transfer_port(codec, key, port);
    pb_codec_int32(&fields, "initial", &port->initial);
}

static void transfer_update(pb_codec *codec, const char *key, pb_update *update) {
    pb_codec fields = pb_codec_enter(codec, key, '{');
    pb_codec_int32(&fields, "input", &update->input);
    pb_codec_int32(&fields, "output", &update->output);
}

static void transfer_signature(pb_codec *codec, const char *key, pb_signature *signature) {
    pb_codec fields = pb_codec_enter(codec, key, '{');
    pb_codec_string(&fields, "name", &signature->name);
    PB_CODEC_VECTOR(&fields, "inputs", signature->inputs, transfer_port);
    PB_CODEC_VECTOR(&fields, "outputs", signature->outputs, transfer_port);
    if (fields.is_writing ? signature->updates.count > 0 : pb_codec_has(&fields, "updates", '[')) {
        PB_CODEC_VECTOR(&fields, "updates", signature->updates, transfer_update);
    }
}

static void transfer_place(pb_codec *codec, const char *key, pb_place *place) {
    pb_codec list = pb_codec_enter(codec, key, '[');
    TRANSFER_NAME(&list, NULL, regions, place->region);
    pb_codec_int32(&list, NULL, &place->number);
    pb_codec_int32(&list, NULL, &place->offset);
    pb_codec_end_list(&list);
}

static void transfer_argument(pb_codec *codec, const char *key, pb_argument *argument) {
    pb_codec list = pb_codec_enter(codec, key, '[');
    TRANSFER_NAME(&list, NULL, argument_kinds, argument->kind);
    if (argument->kind != PB_ARGUMENT_INTEGER) {
        transfer_place(&list, NULL, &argument->place);
    }
    if (argument->kind != PB_ARGUMENT_POINTER) {
        PB_CODEC_VECTOR(&list, NULL, argument->slots, pb_codec_int32);
    }
    pb_codec_end_list(&list);
}

static void transfer_launch_fields(pb_codec *fields, pb_launch_step *launch) {
    pb_codec_int32(fields, "kernel", &launch->kernel);
    transfer_numbers(fields, "grid", launch->grid, PB_COUNT(launch->grid));
    PB_CODEC_VECTOR(fields, "arguments", launch->arguments, transfer_argument);
    pb_codec_int32(fields, "operations", &launch->operations);
    pb_codec_int32(fields, "bytes", &launch->bytes);
}

/* The keys that a branch or a loop has only where a device can decide it. */
static void transfer_decision_fields(pb_codec *fields, pb_step *step) {
    if (!fields->is_writing) {
        step->is_self_contained = pb_codec_has(fields, "decision", '{');
        step->stores_counter = step->kind == PB_STEP_LOOP && pb_codec_has(fields, "counter", '[');
    }
    if (step->is_self_contained) {
        pb_codec decision = pb_codec_enter(fields, "decision", '{');
        transfer_launch_fields(&decision, &step->launch);
    }
    if (step->stores_counter) {
        transfer_place(fields, "counter", &step->counter);
    }
}

static void transfer_growth(pb_codec *fields, pb_growth *growth) {
    if (!fields->is_writing) {
        growth->is_planned = pb_codec_has(fields, "growth", '{');
    }
    if (growth->is_planned) {
        pb_codec inner = pb_codec_enter(fields, "growth", '{');
        pb_codec_int32(&inner, "workspace_bytes", &growth->workspace_bytes);
        pb_codec_flag(&inner, "restarts", &growth->restarts);
    }
}

static void transfer_step(pb_codec *codec, const char *key, pb_step *step) {
    pb_codec fields = pb_codec_enter(codec, key, '{');
    TRANSFER_NAME(&fields, "kind", step_kinds, step->kind);
    pb_codec_string(&fields, "label", &step->label);
    switch (step->kind) {
    case PB_STEP_LAUNCH:
        transfer_launch_fields(&fields, &step->launch);
        PB_CODEC_VECTOR(&fields, "after", step->after, pb_codec_int32);
        break;
    case PB_STEP_COPY:
        transfer_place(&fields, "from", &step->from);
        transfer_place(&fields, "to", &step->to);
        pb_codec_int32(&fields, "bytes", &step->value);
        PB_CODEC_VECTOR(&fields, "after", step->after, pb_codec_int32);
        break;
    case PB_STEP_CHECK:
        pb_codec_int32(&fields, "value", &step->value);
        break;
    case PB_STEP_READ:
        transfer_place(&fields, "from", &step->from);
        pb_codec_int32(&fields, "symbol", &step->symbol);
        pb_codec_int32(&fields, "bound", &step->value);
        transfer_growth(&fields, &step->growth);
        break;
    case PB_STEP_BRANCH:
        transfer_place(&fields, "condition", &step->from);
        transfer_numbers(&fields, "lengths", step->lengths, PB_COUNT(step->lengths));
        transfer_decision_fields(&fields, step);
        break;
    case PB_STEP_LOOP:
        transfer_place(&fields, "condition", &step->from);
        transfer_place(&fields, "trips", &step->to);
        pb_codec_int32(&fields, "symbol", &step->symbol);
        pb_codec_int32(&fields, "length", &step->lengths[0]);
        transfer_decision_fields(&fields, step);
        break;
    case PB_STEP_REPEAT:
        pb_codec_int32(&fields, "trips", &step->value);
        pb_codec_int32(&fields, "symbol", &step->symbol);
        pb_codec_int32(&fields, "length", &step->lengths[0]);
        pb_codec_flag(&fields, "is_self_contained", &step->is_self_contained);
        break;
    }
}

static void transfer_routine(pb_codec *codec, const char *key, pb_routine *routine) {
    pb_codec fields = pb_codec_enter(codec, key, '{');
    pb_codec_int32(&fields, "workspace_bytes", &routine->workspace_bytes);
    PB_CODEC_VECTOR(&fields, "steps", routine->steps, transfer_step);
}

static void transfer_kernel(pb_codec *codec, const char *key, pb_program_kernel *kernel) {
    pb_codec fields = pb_codec_enter(codec, key, '{');
    pb_codec_string(&fields, "symbol", &kernel->symbol);
    pb_codec_int32(&fields, "module", &kernel->module);
    pb_codec_int32(&fields, "threads", &kernel->traits.threads);
    pb_codec_int32(&fields, "cluster", &kernel->traits.cluster);
    pb_codec_integer(&fields, "scratch_bytes", &kernel->traits.scratch_bytes);
    pb_codec_flag(&fields, "starts_early", &kernel->traits.starts_early);
}

static void transfer_target(pb_codec *codec, const char *key, pb_program_target *target) {
    pb_codec fields = pb_codec_enter(codec, key, '{');
    pb_codec_string(&fields, "name", &target->name);
    pb_codec_string(&fields, "backend", &target->backend);
    pb_codec_string(&fields, "architecture", &target->architecture);
    pb_codec_string(&fields, "toolchain", &target->toolchain);
    pb_codec_int32(&fields, "minimum_driver", &target->minimum_driver);
    pb_codec_integer(&fields, "counter_bytes", &target->counter_bytes);
    PB_CODEC_VECTOR(&fields, "modules", target->modules, transfer_module);
    PB_CODEC_VECTOR(&fields, "kernels", target->kernels, transfer_kernel);
    PB_CODEC_VECTOR(&fields, "routines", target->routines, transfer_routine);
    PB_CODEC_VECTOR(&fields, "faults", target->faults, pb_codec_string);
}

static void transfer_program_fields(pb_codec *fields, pb_program *program) {
    PB_CODEC_VECTOR(fields, "symbols", program->symbols, transfer_symbol);
    PB_CODEC_VECTOR(fields, "formulas", program->formulas, transfer_formula);
    PB_CODEC_VECTOR(fields, "entries", program->entries, transfer_signature);
    PB_CODEC_VECTOR(fields, "variables", program->variables, transfer_fixed_port);
    PB_CODEC_VECTOR(fields, "targets", program->targets, transfer_target);
    PB_CODEC_VECTOR(fields, "constants", program->constants, transfer_constant);
}

static void transfer_recipe(pb_codec *codec, const char *key, pb_recipe *recipe) {
    pb_codec fields = pb_codec_enter(codec, key, '{');
    pb_codec_int32(&fields, "entry", &recipe->entry);
    PB_CODEC_VECTOR(&fields, "weights", recipe->weights, pb_codec_int32);
    PB_CODEC_VECTOR(&fields, "constants", recipe->constants, pb_codec_int32);
}

static void transfer_digest(pb_codec *codec, const char *key, pb_tensor_digest *digest) {
    pb_codec list = pb_codec_enter(codec, key, '[');
    pb_codec_string(&list, NULL, &digest->name);
    pb_codec_string(&list, NULL, &digest->text);
    pb_codec_end_list(&list);
}

static void transfer_binding_fields(pb_codec *fields, pb_program *program) {
    PB_CODEC_VECTOR(fields, "weights", program->weights, transfer_fixed_port);
    PB_CODEC_VECTOR(fields, "recipes", program->recipes, transfer_recipe);
    if (fields->is_writing ? program->is_bindable : pb_codec_has(fields, "folded", '[')) {
        PB_CODEC_VECTOR(fields, "folded", program->folded, transfer_digest);
    }
    if (program->recipes.count == 0) {
        return;
    }
    if (!fields->is_writing) {
        program->preparer = pb_program_new(&program->arena);
    }
    pb_codec preparer = pb_codec_enter(fields, "preparer", '{');
    transfer_program_fields(&preparer, program->preparer);
}

static bool has_step(const pb_program *program, bool (*is_wanted)(const pb_step *step)) {
    bool found = false;
    PB_EACH (target, program->targets) {
        PB_EACH (routine, target->routines) {
            PB_EACH (step, routine->steps) {
                found |= is_wanted(step);
            }
        }
    }
    return found;
}

static bool is_device_loop(const pb_step *step) {
    return step->kind == PB_STEP_REPEAT || step->is_self_contained || step->stores_counter;
}

static bool plans_growth(const pb_step *step) {
    return step->growth.is_planned;
}

static bool has_updates(const pb_program *program) {
    bool found = false;
    PB_EACH (entry, program->entries) {
        found |= entry->updates.count > 0;
    }
    return found;
}

static bool has_broadcast_sizes(const pb_program *program) {
    bool found = false;
    PB_EACH (formula, program->formulas) {
        found |= formula->kind == PB_FORMULA_BROADCAST;
    }
    return found;
}

/* What a reader must understand beyond the format's version. */
static void transfer_requirements(pb_codec *fields, pb_program *program) {
    const char *producer = "pb " PB_VERSION;
    const char *system = "linux";
    PB_VECTOR(const char *)
    features = {(const char *[5]){program->is_unpacked ? UNPACKED_FEATURE : BINDING_FEATURE},
                program->is_bindable || program->is_unpacked};
    if (has_step(program, is_device_loop)) {
        features.items[features.count++] = LOOPS_FEATURE;
    }
    if (has_updates(program)) {
        features.items[features.count++] = UPDATES_FEATURE;
    }
    if (has_step(program, plans_growth)) {
        features.items[features.count++] = GROWTH_FEATURE;
    }
    if (has_broadcast_sizes(program)) {
        features.items[features.count++] = BROADCAST_FEATURE;
    }
    pb_codec_string(fields, "producer", &producer);
    PB_CODEC_VECTOR(fields, "required_features", features, pb_codec_string);
    for (int32_t i = 0; !fields->is_writing && i < features.count; i++) {
        if (strcmp(features.items[i], LOOPS_FEATURE) == 0 ||
            strcmp(features.items[i], UPDATES_FEATURE) == 0 ||
            strcmp(features.items[i], BROADCAST_FEATURE) == 0 ||
            strcmp(features.items[i], GROWTH_FEATURE) == 0) {
            continue;
        }
        program->is_bindable = strcmp(features.items[i], BINDING_FEATURE) == 0;
        program->is_unpacked = strcmp(features.items[i], UNPACKED_FEATURE) == 0;
        if (!program->is_bindable && !program->is_unpacked) {
            pb_fail(fields->arena, PB_UNSUPPORTED,
                    "it needs the feature '%s', which pb " PB_VERSION
                    " lacks; use %s or later, or compile the model again",
                    features.items[i], producer);
        }
    }
    pb_codec_string(fields, "system", &system);
    if (strcmp(system, "linux") != 0) {
        pb_fail(fields->arena, PB_UNSUPPORTED, "it was compiled for %s, not for Linux", system);
    }
}

static void transfer_metadata(pb_codec *codec, const char *key, pb_metadata_entry *entry) {
    pb_codec list = pb_codec_enter(codec, key, '[');
    pb_codec_string(&list, NULL, &entry->key);
    pb_codec_string(&list, NULL, &entry->value);
    pb_codec_end_list(&list);
}

static void transfer_manifest(pb_codec *codec, pb_manifest *manifest) {
    pb_program *program = manifest->program;
    pb_codec fields = pb_codec_enter(codec, NULL, '{');
    transfer_requirements(&fields, program);
    transfer_program_fields(&fields, program);
    if (program->is_bindable || program->is_unpacked) {
        transfer_binding_fields(&fields, program);
    }
    if (fields.is_writing ? program->metadata.count > 0 : pb_codec_has(&fields, "metadata", '[')) {
        PB_CODEC_VECTOR(&fields, "metadata", program->metadata, transfer_metadata);
    }
    PB_CODEC_VECTOR(&fields, "sections", manifest->sections, transfer_section);
}

pb_bytes pb_manifest_write(pb_manifest *manifest) {
    pb_json document = pb_json_document(manifest->scratch);
    transfer_manifest(&(pb_codec){document.arena, .is_writing = true, manifest, document.node},
                      manifest);
    const char *text = pb_json_print(document);
    return (pb_bytes){text, strlen(text)};
}

void pb_manifest_read(pb_manifest *manifest, pb_bytes text) {
    pb_codec codec = pb_codec_parse(&manifest->program->arena, manifest->scratch, text);
    codec.user = manifest;
    transfer_manifest(&codec, manifest);
}
