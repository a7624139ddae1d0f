/* Binding: the tensors on offer are matched to the program's weights by name, and only when all is
 * found to be in order are the new program's constants made. */
#include <string.h>

#include "base/map.h"
#include "base/text.h"
#include "runtime/weights.h"
#include "serialize/safetensors.h"

enum {
    NAMES_IN_A_MESSAGE = 5
};

typedef PB_VECTOR(const char *) name_vector;

typedef struct binder {
    pb_arena *arena;
    const pb_program *program;
    bool ignores_extras;
    pb_map numbers; /* of the weights, by name */
    pb_supply *supplies;
    pb_map folded_numbers;
    const char **offered_digests; /* for each of the program's folded weights, or NULL */
    bool *is_offered_as_digest;   /* for each weight: the new model has it, but folded */
    bool is_offer_complete;       /* one of the files has all of some model's weights */
    name_vector extras;           /* on offer, but unknown to the program */
    pb_file_set files;            /* for the new program */
} binder;

/* Fails if there are any names, with the first few of them between the two parts of a message. */
static void refuse_any(binder *state, name_vector names, const char *before, const char *after) {
    pb_text list = {.arena = state->arena};
    for (int32_t i = 0; i < names.count && i < NAMES_IN_A_MESSAGE; i++) {
        pb_print(&list, "%s'%s'", i ? ", " : "", names.items[i]);
    }
    if (names.count > NAMES_IN_A_MESSAGE) {
        pb_print(&list, " and %d more", names.count - NAMES_IN_A_MESSAGE);
    }
    if (names.count > 0) {
        pb_fail(state->arena, PB_INVALID, "%s %s%s", before, pb_text_string(&list), after);
    }
}

/* Integers are nearly always shapes and axes, which come and go with the options of importing. */
static bool is_float(const pb_tensor_digest *digest) {
    return digest->text[0] == 'f' || strncmp(digest->text, "bf", 2) == 0;
}

/* A later offer of a weight takes the place of an earlier one. A weight may be folded too. */
static void accept_tensor(binder *state, const pb_stored_tensor *tensor) {
    int64_t number = pb_map_get(&state->numbers, tensor->name, strlen(tensor->name), -1);
    int64_t folded = pb_map_get(&state->folded_numbers, tensor->name, strlen(tensor->name), -1);
    if (number >= 0) {
        const pb_port *weight = &state->program->weights.items[number];
        int64_t shape[PB_MAX_RANK];
        pb_fixed_shape(state->program, weight, shape);
        pb_require_match(state->arena, weight, shape, "weight", tensor);
        state->supplies[number] = (pb_supply){tensor->source, tensor->offset};
    }
    if (folded >= 0) {
        state->offered_digests[folded] = pb_digest_of(state->arena, tensor).text;
    }
    if (number < 0 && folded < 0) {
        PB_PUSH(state->arena, state->extras, tensor->name);
    }
}

static void accept_digest(binder *state, const pb_tensor_digest *digest) {
    size_t length = strlen(digest->name);
    int64_t folded = pb_map_get(&state->folded_numbers, digest->name, length, -1);
    int64_t number = pb_map_get(&state->numbers, digest->name, length, -1);
    if (folded >= 0) {
        state->offered_digests[folded] = digest->text;
    } else if (number >= 0) {
        state->is_offered_as_digest[number] = true;
    } else if (is_float(digest)) {
        PB_PUSH(state->arena, state->extras, digest->name);
    }
}

static void accept_file(binder *state, const char *path) {
    pb_checkpoint file = pb_safetensors_open(state->arena, path);
    PB_EACH (digest, file.folded) {
        accept_digest(state, digest);
    }
    PB_EACH (tensor, file.tensors) {
        accept_tensor(state, tensor);
    }
    PB_EACH (use, file.files) {
        PB_PUSH(state->arena, state->files, *use);
    }
    state->is_offer_complete |= file.is_complete;
}

static void gather_offers(binder *state, const pb_options *options) {
    pb_arena *arena = state->arena;
    const char *path;
    for (int32_t i = 0; (path = pb_options_get_nth(options, "weights", i)); i++) {
        accept_file(state, path);
    }
    PB_EACH (given, options->weights) {
        pb_stored_tensor tensor = {
            given->input,         given->type,  pb_type_name(given->type),
            (int32_t)given->rank, given->shape, pb_source_in_memory(arena, given->data)};
        accept_tensor(state, &tensor);
    }
}

static void check_offers(binder *state) {
    pb_arena *arena = state->arena;
    const pb_program *program = state->program;
    name_vector missing = {0};
    /* Whether a weight is folded can depend on its values, and on the sizes that were fixed. */
    name_vector only_folded = {0};
    for (int32_t i = 0; i < program->weights.count; i++) {
        const pb_port *weight = &program->weights.items[i];
        if (!pb_weight_is_literal(weight) && !state->supplies[i].source) {
            PB_PUSH(arena, missing, weight->name);
            if (state->is_offered_as_digest[i]) {
                PB_PUSH(arena, only_folded, weight->name);
            }
        }
    }
    name_vector changed = {0};
    name_vector lacking = missing; /* and then the folded weights that are missing too */
    for (int32_t i = 0; i < program->folded.count; i++) {
        const pb_tensor_digest *folded = &program->folded.items[i];
        const char *offered = state->offered_digests[i];
        if (offered && strcmp(offered, folded->text) != 0) {
            PB_PUSH(arena, changed, folded->name);
        } else if (!offered && is_float(folded)) {
            PB_PUSH(arena, lacking, folded->name);
        }
    }

    if (!state->ignores_extras) {
        refuse_any(state, state->extras, "the program has no weight named",
                   ". `pb inspect --json` lists those that it has. If the model has changed, or an "
                   "earlier pb compiled it, compile it again; to go on without these, set the "
                   "option 'ignore_extra_weights'");
    }
    refuse_any(state, changed, "the new weights change",
               ", which compiling builds into the code; compile the new model instead");
    refuse_any(state, only_folded, "the new weights lack",
               ", which was built into the code when they were saved; give it too, or compile the "
               "new model instead");
    if (pb_program_lacks_weights(program)) {
        refuse_any(state, missing,
                   "the program was compiled without its weights, and these are not given:", "");
    }
    /* Exporters merge equal tensors. What a whole model lacks may so have taken another's value. */
    if (state->is_offer_complete && !state->ignores_extras) {
        refuse_any(state, lacking, "the new weights were saved from a model that has no",
                   ". If the model has changed, compile it again; to keep the program's own, set "
                   "the option 'ignore_extra_weights'");
    }
}

/* What a recipe has folded together cannot be taken apart again. */
static void check_recipe(binder *state, const pb_recipe *recipe) {
    name_vector missing = {0};
    const char *given = NULL;
    PB_EACH (number, recipe->weights) {
        const pb_port *weight = &state->program->weights.items[*number];
        if (state->supplies[*number].source) {
            given = weight->name;
        } else if (weight->initial < 0) {
            PB_PUSH(state->arena, missing, weight->name);
        }
    }
    if (given) {
        const char *reason =
            pb_format(state->arena,
                      "the weight '%s' is stored combined with others, so give these too:", given);
        refuse_any(state, missing, reason, "");
    }
}

/* The new program may share the constants of the original, which it keeps alive, but not those of
 * one bound in between: else a series of bindings would keep them all. */
static void inherit_constants(const pb_program *from, pb_program *to) {
    const pb_program *original = pb_program_original(from);
    for (int32_t i = 0; i < to->constants.count; i++) {
        pb_bytes *constant = &to->constants.items[i];
        if (constant->data == from->constants.items[i].data &&
            constant->data != original->constants.items[i].data) {
            void *copy = pb_program_allocate_constant(to, constant->size);
            constant->data = memcpy(copy, constant->data, constant->size);
        }
    }
}

static binder start_binding(pb_arena *arena, const pb_program *program) {
    binder state = {arena,
                    program,
                    .supplies = PB_NEW(arena, pb_supply, program->weights.count),
                    .offered_digests = PB_NEW(arena, const char *, program->folded.count),
                    .is_offered_as_digest = PB_NEW(arena, bool, program->weights.count),
                    .files = pb_file_set_copy(arena, program->files)};
    for (int32_t i = 0; i < program->weights.count; i++) {
        const pb_port *weight = &program->weights.items[i];
        if (!pb_weight_is_literal(weight)) {
            pb_map_set(arena, &state.numbers, weight->name, strlen(weight->name), i);
        }
    }
    for (int32_t i = 0; i < program->folded.count; i++) {
        const char *name = program->folded.items[i].name;
        pb_map_set(arena, &state.folded_numbers, name, strlen(name), i);
    }
    return state;
}

pb_program *pb_weights_bind(pb_arena *arena, const pb_program *program, const pb_options *options) {
    if (!program->is_bindable) {
        pb_fail(arena, PB_INVALID,
                "this program's weights cannot be replaced; compile it with the option "
                "weights=replaceable or weights=external");
    }
    if (!pb_options_give_weights(options)) {
        pb_fail(arena, PB_INVALID,
                "no weights are given: set the option 'weights' to a safetensors file, or call "
                "pb_options_set_weight");
    }
    binder state = start_binding(arena, program);
    pb_raise_if(arena, pb_options_get_flag(options, "ignore_extra_weights", &state.ignores_extras));
    gather_offers(&state, options);
    check_offers(&state);
    PB_EACH (recipe, program->recipes) {
        check_recipe(&state, recipe);
    }

    pb_program *bound = pb_program_derive(arena, program);
    bound->files = pb_file_set_copy(&bound->arena, state.files);
    pb_constants_make(arena, bound, state.supplies, options);
    inherit_constants(program, bound);
    return bound;
}

pb_error *pb_program_bind(const pb_program *program, const pb_options *options,
                          pb_program **bound) {
    if (!bound) {
        return pb_error_new(PB_INVALID, "the place for the new program is NULL");
    }
    *bound = NULL;
    if (!program) {
        return pb_error_new(PB_INVALID, "the program is NULL");
    }
    PB_RETURN_IF_ERROR(pb_options_verify(options, PB_FOR_BIND));
    PB_LOCAL_ARENA(arena);
    PB_CATCH(&arena, error) {
        return error;
    }
    *bound = pb_program_retain(pb_weights_bind(&arena, program, options));
    return NULL;
}
