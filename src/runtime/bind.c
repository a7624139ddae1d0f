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

typedef struct binder {
    pb_arena arena;
    const pb_program *program;
    const pb_options *options;
    bool ignores_extras;
    pb_map numbers; /* of the weights, by name */
    pb_supply *supplies;
    pb_map folded_numbers;
    const char **offered_digests; /* for each of the program's folded weights, or NULL */
    bool *is_offered_as_digest;   /* for each weight: the new model has it, but folded */
    bool is_offer_complete;       /* one of the files has all of some model's weights */
    pb_file_set files;            /* for the new program */
    pb_program *bound;
} binder;

typedef struct name_list {
    pb_text text;
    int32_t count;
} name_list;

static void list_name(name_list *list, const char *name) {
    if (list->count < NAMES_IN_A_MESSAGE) {
        pb_print(&list->text, "%s'%s'", list->count ? ", " : "", name);
    }
    list->count++;
}

static const char *finish_list(name_list *list) {
    if (list->count > NAMES_IN_A_MESSAGE) {
        pb_print(&list->text, " and %d more", list->count - NAMES_IN_A_MESSAGE);
    }
    return pb_text_string(&list->text);
}

/* Integers are nearly always shapes and axes, which come and go with the options of importing. */
static bool is_float(const pb_tensor_digest *digest) {
    return digest->text[0] == 'f' || strncmp(digest->text, "bf", 2) == 0;
}

/* A later offer of a weight takes the place of an earlier one. A weight may be folded too. */
static void accept_tensor(binder *state, const pb_stored_tensor *tensor, name_list *extras) {
    int64_t number = pb_map_get(&state->numbers, tensor->name, strlen(tensor->name), -1);
    int64_t folded = pb_map_get(&state->folded_numbers, tensor->name, strlen(tensor->name), -1);
    if (number >= 0) {
        pb_require_match(&state->arena, state->program, &state->program->weights.items[number],
                         "weight", tensor);
        state->supplies[number] = (pb_supply){tensor->source, tensor->offset};
    }
    if (folded >= 0) {
        state->offered_digests[folded] = pb_digest_of(&state->arena, tensor).text;
    }
    if (number < 0 && folded < 0) {
        list_name(extras, tensor->name);
    }
}

static void accept_digest(binder *state, const pb_tensor_digest *digest, name_list *extras) {
    size_t length = strlen(digest->name);
    int64_t folded = pb_map_get(&state->folded_numbers, digest->name, length, -1);
    int64_t number = pb_map_get(&state->numbers, digest->name, length, -1);
    if (folded >= 0) {
        state->offered_digests[folded] = digest->text;
    } else if (number >= 0) {
        state->is_offered_as_digest[number] = true;
    } else if (is_float(digest)) {
        list_name(extras, digest->name);
    }
}

static void accept_file(binder *state, const char *path, name_list *extras) {
    pb_checkpoint file = pb_safetensors_open(&state->arena, path);
    PB_EACH (digest, file.folded) {
        accept_digest(state, digest, extras);
    }
    PB_EACH (tensor, file.tensors) {
        accept_tensor(state, tensor, extras);
    }
    PB_EACH (use, file.files) {
        PB_PUSH(&state->arena, state->files, *use);
    }
    state->is_offer_complete |= file.is_complete;
}

static void gather_offers(binder *state) {
    pb_arena *arena = &state->arena;
    name_list extras = {{arena}};
    const char *path;
    for (int32_t i = 0; (path = pb_options_get_nth(state->options, "weights", i)); i++) {
        accept_file(state, path, &extras);
    }
    PB_EACH (given, state->options->weights) {
        pb_stored_tensor tensor = {
            given->input,         given->type,  pb_type_name(given->type),
            (int32_t)given->rank, given->shape, pb_source_in_memory(arena, given->data)};
        accept_tensor(state, &tensor, &extras);
    }
    if (extras.count > 0 && !state->ignores_extras) {
        pb_fail(arena, PB_INVALID,
                "the program has no weight named %s. `pb inspect --json` lists those that it has. "
                "If the model has changed, or an earlier pb compiled it, compile it again; to go "
                "on without these, set the option 'ignore_extra_weights'",
                finish_list(&extras));
    }
}

static void check_folded(binder *state) {
    name_list changed = {{&state->arena}};
    for (int32_t i = 0; i < state->program->folded.count; i++) {
        const pb_tensor_digest *folded = &state->program->folded.items[i];
        if (state->offered_digests[i] && strcmp(state->offered_digests[i], folded->text) != 0) {
            list_name(&changed, folded->name);
        }
    }
    if (changed.count > 0) {
        pb_fail(&state->arena, PB_INVALID,
                "the new weights change %s, which compiling builds into the code; "
                "compile the new model instead",
                finish_list(&changed));
    }
}

/* Whether a weight is folded can depend on its values, and on the sizes that were fixed. */
static void check_none_only_folded(binder *state) {
    name_list folded = {{&state->arena}};
    for (int32_t i = 0; i < state->program->weights.count; i++) {
        if (state->is_offered_as_digest[i] && !state->supplies[i].source) {
            list_name(&folded, state->program->weights.items[i].name);
        }
    }
    if (folded.count > 0) {
        pb_fail(&state->arena, PB_INVALID,
                "the new weights lack %s, which was built into the code when they were saved; give "
                "it too, or compile the new model instead",
                finish_list(&folded));
    }
}

/* Exporters merge equal tensors. What a whole model lacks may so have taken another's value. */
static void check_same_model(binder *state) {
    const pb_program *program = state->program;
    name_list lacking = {{&state->arena}};
    for (int32_t i = 0; i < program->weights.count; i++) {
        if (!pb_weight_is_literal(&program->weights.items[i]) && !state->supplies[i].source) {
            list_name(&lacking, program->weights.items[i].name);
        }
    }
    for (int32_t i = 0; i < program->folded.count; i++) {
        if (is_float(&program->folded.items[i]) && !state->offered_digests[i]) {
            list_name(&lacking, program->folded.items[i].name);
        }
    }
    if (lacking.count > 0) {
        pb_fail(
            &state->arena, PB_INVALID,
            "the new weights were saved from a model that has no %s. If the model has changed, "
            "compile it again; to keep the program's own, set the option 'ignore_extra_weights'",
            finish_list(&lacking));
    }
}

static void check_all_given(binder *state) {
    name_list missing = {{&state->arena}};
    for (int32_t i = 0; i < state->program->weights.count; i++) {
        const pb_port *weight = &state->program->weights.items[i];
        if (!pb_weight_is_literal(weight) && !state->supplies[i].source) {
            list_name(&missing, weight->name);
        }
    }
    if (missing.count > 0) {
        pb_fail(&state->arena, PB_INVALID,
                "the program was compiled without its weights, and these are not given: %s",
                finish_list(&missing));
    }
}

/* What a recipe has folded together cannot be taken apart again. */
static void check_recipe(binder *state, const pb_recipe *recipe) {
    name_list missing = {{&state->arena}};
    const char *given = NULL;
    PB_EACH (number, recipe->weights) {
        const pb_port *weight = &state->program->weights.items[*number];
        if (state->supplies[*number].source) {
            given = weight->name;
        }
    }
    for (int32_t i = 0; given && i < recipe->weights.count; i++) {
        const pb_port *weight = &state->program->weights.items[recipe->weights.items[i]];
        if (!state->supplies[recipe->weights.items[i]].source && weight->initial < 0) {
            list_name(&missing, weight->name);
        }
    }
    if (missing.count > 0) {
        pb_fail(&state->arena, PB_INVALID,
                "the weight '%s' is stored combined with others, so give these too: %s", given,
                finish_list(&missing));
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

static void bind_weights(void *data) {
    binder *state = data;
    pb_arena *arena = &state->arena;
    const pb_program *program = state->program;
    state->supplies = PB_NEW(arena, pb_supply, program->weights.count);
    for (int32_t i = 0; i < program->weights.count; i++) {
        const pb_port *weight = &program->weights.items[i];
        if (!pb_weight_is_literal(weight)) {
            pb_map_set(arena, &state->numbers, weight->name, strlen(weight->name), i);
        }
    }
    state->is_offered_as_digest = PB_NEW(arena, bool, program->weights.count);
    state->offered_digests = PB_NEW(arena, const char *, program->folded.count);
    for (int32_t i = 0; i < program->folded.count; i++) {
        const char *name = program->folded.items[i].name;
        pb_map_set(arena, &state->folded_numbers, name, strlen(name), i);
    }
    state->files = pb_file_set_copy(arena, program->files);
    gather_offers(state);
    check_folded(state);
    check_none_only_folded(state);
    if (pb_program_lacks_weights(program)) {
        check_all_given(state);
    }
    if (state->is_offer_complete && !state->ignores_extras) {
        check_same_model(state);
    }
    PB_EACH (recipe, program->recipes) {
        check_recipe(state, recipe);
    }

    pb_program *bound = state->bound = pb_program_derive(program);
    if (!bound) {
        pb_raise(arena, pb_out_of_memory());
    }
    bound->arena.outer = arena;
    bound->files = pb_file_set_copy(&bound->arena, state->files);
    bound->constants.items = pb_duplicate(&bound->arena, program->constants.items,
                                          (size_t)program->constants.count, sizeof(pb_bytes));
    bound->constants.capacity = bound->constants.count;
    pb_constants_make(arena, bound, state->supplies, state->options);
    inherit_constants(program, bound);
    bound->arena.outer = NULL;
}

pb_error *pb_weights_bind(const pb_program *program, const pb_options *options,
                          pb_program **bound) {
    *bound = NULL;
    if (!program->is_bindable) {
        return pb_error_new(PB_INVALID,
                            "this program's weights cannot be replaced; compile it with "
                            "the option weights=replaceable or weights=external");
    }
    if (!pb_options_give_weights(options)) {
        return pb_error_new(PB_INVALID, "no weights are given: set the option 'weights' to a "
                                        "safetensors file, or call pb_options_set_weight");
    }
    binder state = {.program = program, .options = options};
    PB_RETURN_IF_ERROR(pb_options_get_flag(options, "ignore_extra_weights", &state.ignores_extras));
    pb_error *error = pb_try(&state.arena, bind_weights, &state);
    pb_arena_release(&state.arena);
    if (error) {
        pb_program_free(state.bound);
        return error;
    }
    *bound = state.bound;
    return NULL;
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
    return pb_weights_bind(program, options, bound);
}
