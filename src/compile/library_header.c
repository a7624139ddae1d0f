/* The header of a model's library: a typed function for each entry point, on the public API. Users'
 * names reach it only as identifiers that are made from them. */
#include "compile/library.h"

#include <inttypes.h>
#include <string.h>

typedef struct writer {
    pb_text text;
    const char *name;
    const pb_program *program;
    pb_map taken;
    const char **dimensions; /* by symbol: its parameter in the function in hand, or NULL */
} writer;

static const char *const c_types[PB_TYPE_END] = {
    [PB_F32] = "float",    [PB_F16] = "uint16_t", [PB_BF16] = "uint16_t", [PB_F64] = "double",
    [PB_BOOL] = "uint8_t", [PB_I8] = "int8_t",    [PB_I16] = "int16_t",   [PB_I32] = "int32_t",
    [PB_I64] = "int64_t",  [PB_U8] = "uint8_t",   [PB_U16] = "uint16_t",  [PB_U32] = "uint32_t",
    [PB_U64] = "uint64_t",
};

/* The prefix keeps it from being a keyword. */
static const char *identifier(writer *state, pb_map *taken, const char *prefix, const char *name) {
    pb_arena *arena = state->text.arena;
    char *plain = pb_duplicate_string(arena, pb_format(arena, "%s_%s", prefix, name));
    for (char *letter = plain; *letter; letter++) {
        *letter = strchr(PB_IDENTIFIER_LETTERS, *letter) ? *letter : '_';
    }
    const char *unique = plain;
    for (int32_t number = 2; pb_map_get(taken, unique, strlen(unique), false); number++) {
        unique = pb_format(arena, "%s_%d", plain, number);
    }
    pb_map_set(arena, taken, unique, strlen(unique), true);
    return unique;
}

/* The parameter for a formula that is a symbol. Namesakes share one. */
static const char **parameter_of(const writer *state, const pb_formula *formula) {
    return &state->dimensions[pb_program_namesake(state->program, (int32_t)formula->left)];
}

/* A number or a parameter; NULL for an axis that is a formula. */
static const char *axis_text(const writer *state, pb_slot slot) {
    const pb_formula *formula = &state->program->formulas.items[slot];
    return formula->kind == PB_FORMULA_CONSTANT
               ? pb_format(state->text.arena, "%" PRId64, formula->left)
           : formula->kind == PB_FORMULA_SYMBOL ? *parameter_of(state, formula)
                                                : NULL;
}

/* *is_plain says whether it has no "?", which stands for a formula. */
static const char *shape_text(const writer *state, const pb_port *port, bool *is_plain) {
    pb_text text = {.arena = state->text.arena};
    *is_plain = true;
    for (int32_t axis = 0; axis < port->rank; axis++) {
        const char *size = axis_text(state, port->shape[axis]);
        pb_print(&text, "%s%s", axis > 0 ? ", " : "", size ? size : "?");
        *is_plain &= size != NULL;
    }
    return pb_text_string(&text);
}

static void write_dimensions(writer *state, const pb_signature *entry, pb_map *taken) {
    const pb_program *program = state->program;
    state->dimensions = PB_NEW(state->text.arena, const char *, program->symbols.count);
    PB_EACH (input, entry->inputs) {
        for (int32_t axis = 0; axis < input->rank; axis++) {
            const pb_formula *formula = &program->formulas.items[input->shape[axis]];
            if (formula->kind == PB_FORMULA_SYMBOL && !*parameter_of(state, formula)) {
                const pb_program_symbol *symbol = &program->symbols.items[formula->left];
                *parameter_of(state, formula) = identifier(state, taken, "n", symbol->name);
                pb_print(&state->text, "\n    , int64_t %s /* %" PRId64 " %s */",
                         *parameter_of(state, formula), symbol->minimum,
                         symbol->maximum == PB_UNBOUNDED
                             ? "or more"
                             : pb_format(state->text.arena, "to %" PRId64, symbol->maximum));
            }
        }
    }
}

/* Adds the tensors' parameters to the text, and to `body` what fills in their records. */
static void write_tensors(writer *state, int32_t entry, pb_role role, pb_map *taken,
                          pb_text *shapes, pb_text *records) {
    const pb_port_vector *ports = pb_program_ports(state->program, entry, role);
    bool is_input = role == PB_INPUT;
    const char *list = is_input ? "inputs" : "outputs";
    for (int32_t i = 0; i < ports->count; i++) {
        const pb_port *port = &ports->items[i];
        const char *name = identifier(state, taken, is_input ? "in" : "out", port->name);
        bool is_plain;
        const char *shape = shape_text(state, port, &is_plain);
        pb_print(&state->text, "\n    , %s%s *%s /* %s[%s] */", is_input ? "const " : "",
                 c_types[port->type], name, pb_type_name(port->type), shape);
        if (is_input && is_plain && port->rank > 0) {
            pb_print(shapes,
                     "    const int64_t shape%d[] = {%s};\n"
                     "    error = error ? error : pb_set_shape(context, %d, %d, shape%d, %d);\n",
                     i, shape, entry, i, i, port->rank);
        }
        pb_print(records,
                 "    %s[%d].data = %s;\n"
                 "    error = error ? error : pb_get_size(context, %d, %s, %d, &%s[%d].size);\n",
                 list, i, name, entry, is_input ? "PB_INPUT" : "PB_OUTPUT", i, list, i);
    }
}

static void write_entry(writer *state, int32_t number) {
    pb_arena *arena = state->text.arena;
    const pb_signature *entry = &state->program->entries.items[number];
    const char *name = strcmp(entry->name, "main") == 0 ? "run" : entry->name;
    pb_print(&state->text, "static inline pb_error *%s(pb_context *context",
             identifier(state, &state->taken, state->name, name));
    pb_map parameters = {0};
    pb_text shapes = {.arena = arena};
    pb_text records = {.arena = arena};
    write_dimensions(state, entry, &parameters);
    write_tensors(state, number, PB_INPUT, &parameters, &shapes, &records);
    write_tensors(state, number, PB_OUTPUT, &parameters, &shapes, &records);
    pb_print(
        &state->text,
        ") {\n    pb_error *error = NULL;\n"
        "    pb_bytes inputs[%d] = {{NULL, 0}};\n    pb_buffer outputs[%d] = {{NULL, 0}};\n%s%s"
        "    return error ? error : pb_run(context, %d, inputs, %d, outputs, %d);\n}\n\n",
        entry->inputs.count + 1, entry->outputs.count + 1, pb_text_string(&shapes),
        pb_text_string(&records), number, entry->inputs.count, entry->outputs.count);
}

const char *pb_library_header(pb_arena *arena, const char *name, const pb_program *program) {
    writer state = {{.arena = arena}, name, program};
    const char *load = identifier(&state, &state.taken, name, "load");
    pb_print(
        &state.text,
        PB_HEADER_SIGNATURE PB_VERSION
        ". Link with lib%s.a, and then pb's runtime. */\n"
        "#ifndef PB_MODEL_%s_H\n#define PB_MODEL_%s_H\n\n#include <pb.h>\n\n"
        "#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n"
        "/* As pb_load. The weights are used where they are linked. */\n"
        "pb_error *%s(const pb_options *options, pb_program **program);\n\n"
        "/* Loads the model, and does as pb_context_create. */\n"
        "static inline pb_error *%s(const pb_options *options, pb_context **context) {\n"
        "    pb_program *program = NULL;\n    pb_error *error = %s(NULL, &program);\n"
        "    *context = NULL;\n"
        "    error = error ? error : pb_context_create(program, options, context);\n"
        "    pb_program_free(program);\n    return error;\n}\n\n"
        "/* The entry points. For an axis marked ?, pb_get_shape gives the size. An output must\n"
        " * have the bytes that pb_get_size gives, which are more after PB_TOO_SMALL. */\n\n",
        name, name, name, load, identifier(&state, &state.taken, name, "open"), load);
    for (int32_t entry = 0; entry < program->entries.count; entry++) {
        write_entry(&state, entry);
    }
    pb_print(&state.text, "#ifdef __cplusplus\n}\n#endif\n\n#endif\n");
    return pb_text_string(&state.text);
}
