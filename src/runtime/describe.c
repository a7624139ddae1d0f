/* A program's summary as JSON, which docs/running.md lists. Sizes are those at the typical
 * dimensions. An axis is a number where it is fixed, and otherwise its formula as text. */
#include <inttypes.h>

#include "base/integer.h"
#include "base/json.h"
#include "base/map.h"
#include "runtime/program.h"

enum {
    /* Rows share their operands, so a formula's text could be exponentially long. */
    DEEPEST_FORMULA = 8
};

typedef struct summary {
    pb_json *json;
    const pb_program *program;
    const int64_t *typical; /* each formula's value */
} summary;

static void print_formula(pb_text *text, const pb_program *program, int64_t slot, int32_t depth) {
    static const char *const spellings[][2] = {
        [PB_FORMULA_ADD] = {"", " + "},   [PB_FORMULA_MUL] = {"", " * "},
        [PB_FORMULA_DIV] = {"", " / "},   [PB_FORMULA_MOD] = {"", " % "},
        [PB_FORMULA_MIN] = {"min", ", "}, [PB_FORMULA_MAX] = {"max", ", "},
    };
    const pb_formula *row = &program->formulas.items[slot];
    if (row->kind == PB_FORMULA_CONSTANT) {
        pb_print(text, "%" PRId64, row->left);
    } else if (row->kind == PB_FORMULA_SYMBOL) {
        pb_print(text, "%s", program->symbols.items[row->left].name);
    } else if (depth == DEEPEST_FORMULA) {
        pb_print(text, "...");
    } else {
        const char *function = spellings[row->kind][0];
        bool is_bracketed = depth > 0 || *function;
        pb_print(text, "%s%s", function, is_bracketed ? "(" : "");
        print_formula(text, program, row->left, depth + 1);
        pb_print(text, "%s", spellings[row->kind][1]);
        print_formula(text, program, row->right, depth + 1);
        pb_print(text, "%s", is_bracketed ? ")" : "");
    }
}

static void write_axis(const summary *state, pb_slot slot) {
    if (state->program->formulas.items[slot].kind == PB_FORMULA_CONSTANT) {
        pb_json_integer(state->json, NULL, state->typical[slot]);
        return;
    }
    pb_text text = {.arena = state->json->text.arena};
    print_formula(&text, state->program, slot, 0);
    pb_json_string(state->json, NULL, pb_text_string(&text));
}

static void write_ports(const summary *state, const char *key, const pb_port_vector *ports) {
    pb_json *json = state->json;
    pb_json_open(json, key, '[');
    PB_EACH (port, *ports) {
        pb_json_open(json, NULL, '{');
        pb_json_string(json, "name", port->name);
        pb_json_string(json, "type", pb_type_name(port->type));
        pb_json_open(json, "shape", '[');
        for (int32_t axis = 0; axis < port->rank; axis++) {
            write_axis(state, port->shape[axis]);
        }
        pb_json_close(json, ']');
        pb_json_close(json, '}');
    }
    pb_json_close(json, ']');
}

static bool has_loop(const pb_program *program, ptrdiff_t entry) {
    PB_EACH (target, program->targets) {
        PB_EACH (step, target->routines.items[entry].steps) {
            if (step->kind == PB_STEP_LOOP) {
                return true;
            }
        }
    }
    return false;
}

static void write_interface(const summary *state) {
    pb_json *json = state->json;
    pb_json_open(json, "dimensions", '[');
    PB_EACH (symbol, state->program->symbols) {
        if (symbol->is_dimension) {
            pb_json_dimension(json, symbol->name, symbol->minimum, symbol->typical,
                              symbol->maximum);
        }
    }
    pb_json_close(json, ']');

    pb_json_open(json, "entries", '[');
    PB_EACH (entry, state->program->entries) {
        pb_json_open(json, NULL, '{');
        pb_json_string(json, "name", entry->name);
        write_ports(state, "inputs", &entry->inputs);
        write_ports(state, "outputs", &entry->outputs);
        bool loops = has_loop(state->program, entry - state->program->entries.items);
        pb_json_literal(json, "has_loop", loops ? "true" : "false");
        pb_json_close(json, '}');
    }
    pb_json_close(json, ']');
    write_ports(state, "variables", &state->program->variables);
}

static void write_weights(const summary *state) {
    const pb_program *program = state->program;
    pb_map counted = {0}; /* constants may share their memory */
    int64_t bytes = 0;
    PB_EACH (constant, program->constants) {
        if (constant->data && !pb_map_get(&counted, constant, sizeof *constant, false)) {
            pb_map_set(state->json->text.arena, &counted, constant, sizeof *constant, true);
            bytes += (int64_t)constant->size;
        }
    }
    pb_json_integer(state->json, "weight_bytes", bytes);
    pb_json_literal(state->json, "needs_weights",
                    pb_program_lacks_weights(program) ? "true" : "false");
    pb_port_vector named = {0};
    PB_EACH (weight, program->weights) {
        if (program->is_bindable && !pb_weight_is_literal(weight)) {
            PB_PUSH(state->json->text.arena, named, *weight);
        }
    }
    write_ports(state, "weights", &named);
}

/* Gives how many launches it wrote. */
static int64_t write_launches(const summary *state, const pb_program_target *target,
                              int32_t entry) {
    pb_json *json = state->json;
    int64_t count = 0;
    PB_EACH (step, target->routines.items[entry].steps) {
        if (step->kind != PB_STEP_LAUNCH) {
            continue;
        }
        pb_json_open(json, NULL, '{');
        pb_json_string(json, "entry", state->program->entries.items[entry].name);
        pb_json_string(json, "label", step->label);
        pb_json_string(json, "kernel", target->kernels.items[step->launch.kernel].symbol);
        pb_json_integer(json, "bytes", state->typical[step->launch.bytes]);
        pb_json_integer(json, "operations", state->typical[step->launch.operations]);
        pb_json_close(json, '}');
        count++;
    }
    return count;
}

static void write_target(const summary *state, const pb_program_target *target) {
    pb_json *json = state->json;
    pb_json_open(json, NULL, '{');
    pb_json_string(json, "name", target->name);
    pb_json_string(json, "toolchain", target->toolchain);
    pb_json_integer(json, "minimum_driver", target->minimum_driver);

    int64_t launches = 0;
    int64_t workspace_bytes = 0;
    pb_json_open(json, "kernels", '[');
    for (int32_t entry = 0; entry < target->routines.count; entry++) {
        pb_slot workspace = target->routines.items[entry].workspace_bytes;
        workspace_bytes = pb_larger(workspace_bytes, state->typical[workspace]);
        launches += write_launches(state, target, entry);
    }
    pb_json_close(json, ']');

    int64_t code_bytes = 0;
    PB_EACH (module, target->modules) {
        code_bytes += (int64_t)module->size;
    }
    pb_json_integer(json, "launches", launches);
    pb_json_integer(json, "distinct_kernels", target->kernels.count);
    pb_json_integer(json, "workspace_bytes", workspace_bytes);
    pb_json_integer(json, "code_bytes", code_bytes);
    pb_json_close(json, '}');
}

static void write_program(pb_json *json, const void *subject) {
    const pb_program *program = subject;
    if (!program) {
        pb_fail(json->text.arena, PB_INVALID, "the program is NULL");
    }
    summary state = {json, program, pb_program_typical_values(json->text.arena, program)};
    pb_json_open(json, NULL, '{');
    write_interface(&state);

    write_weights(&state);
    if (program->quantization) {
        pb_json_string(json, "quantization", program->quantization);
    }

    pb_json_open(json, "targets", '[');
    PB_EACH (target, program->targets) {
        write_target(&state, target);
    }
    pb_json_close(json, ']');
    pb_json_close(json, '}');
}

pb_error *pb_program_describe(const pb_program *program, char **json) {
    return pb_json_export(write_program, program, json);
}
