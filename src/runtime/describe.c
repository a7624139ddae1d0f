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
    const pb_program *program;
    const int64_t *typical; /* each formula's value */
    const bool *varies;     /* whether that can change during a run */
} summary;

/* The dimension that a formula is to users, which a broadcast of namesakes is too; or -1. */
static int32_t dimension_named(const pb_program *program, int64_t slot, int32_t depth) {
    const pb_formula *row = &program->formulas.items[slot];
    if (row->kind == PB_FORMULA_SYMBOL) {
        return pb_program_namesake(program, (int32_t)row->left);
    }
    if (row->kind != PB_FORMULA_BROADCAST || depth == DEEPEST_FORMULA) {
        return -1;
    }
    int32_t left = dimension_named(program, row->left, depth + 1);
    return left == dimension_named(program, row->right, depth + 1) ? left : -1;
}

static void print_formula(pb_text *text, const pb_program *program, int64_t slot, int32_t depth) {
    static const char *const spellings[][2] = {
        [PB_FORMULA_ADD] = {"", " + "},
        [PB_FORMULA_MUL] = {"", " * "},
        [PB_FORMULA_DIV] = {"", " / "},
        [PB_FORMULA_MOD] = {"", " % "},
        [PB_FORMULA_MIN] = {"min", ", "},
        [PB_FORMULA_MAX] = {"max", ", "},
        [PB_FORMULA_BROADCAST] = {"broadcast", ", "},
    };
    const pb_formula *row = &program->formulas.items[slot];
    int32_t named = dimension_named(program, slot, 0);
    if (row->kind == PB_FORMULA_CONSTANT) {
        pb_print(text, "%" PRId64, row->left);
    } else if (named >= 0) {
        pb_print(text, "%s", program->symbols.items[named].name);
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

static void write_axis(pb_json json, const summary *state, pb_slot slot) {
    if (state->program->formulas.items[slot].kind == PB_FORMULA_CONSTANT) {
        pb_json_integer(json, NULL, state->typical[slot]);
        return;
    }
    pb_text text = {.arena = json.arena};
    print_formula(&text, state->program, slot, 0);
    pb_json_string(json, NULL, pb_text_string(&text));
}

static void write_ports(pb_json json, const summary *state, const char *key,
                        const pb_port_vector *ports) {
    pb_json list = pb_json_list(json, key);
    PB_EACH (port, *ports) {
        pb_json fields = pb_json_object(list, NULL);
        pb_json_string(fields, "name", port->name);
        pb_json_string(fields, "type", pb_type_name(port->type));
        pb_json shape = pb_json_list(fields, "shape");
        for (int32_t axis = 0; axis < port->rank; axis++) {
            write_axis(shape, state, port->shape[axis]);
        }
    }
}

static bool has_loop(const pb_program *program, ptrdiff_t entry) {
    PB_EACH (target, program->targets) {
        PB_EACH (step, target->routines.items[entry].steps) {
            if (pb_step_iterates(step->kind) && step->symbol != PB_NO_SYMBOL) {
                return true;
            }
        }
    }
    return false;
}

static void write_interface(pb_json json, const summary *state) {
    pb_json dimensions = pb_json_list(json, "dimensions");
    PB_EACH (symbol, state->program->symbols) {
        int32_t number = (int32_t)(symbol - state->program->symbols.items);
        if (symbol->is_dimension && !symbol->is_capacity &&
            pb_program_namesake(state->program, number) == number) {
            pb_json_dimension(dimensions, symbol->name, symbol->minimum, symbol->typical,
                              symbol->maximum);
        }
    }

    pb_json entries = pb_json_list(json, "entries");
    PB_EACH (entry, state->program->entries) {
        pb_json fields = pb_json_object(entries, NULL);
        pb_json_string(fields, "name", entry->name);
        write_ports(fields, state, "inputs", &entry->inputs);
        write_ports(fields, state, "outputs", &entry->outputs);
        bool loops = has_loop(state->program, entry - state->program->entries.items);
        pb_json_flag(fields, "has_loop", loops);
    }
    write_ports(json, state, "variables", &state->program->variables);
}

static void write_weights(pb_json json, const summary *state) {
    const pb_program *program = state->program;
    pb_map counted = {0}; /* constants may share their memory */
    int64_t bytes = 0;
    PB_EACH (constant, program->constants) {
        if (constant->data && !pb_map_get(&counted, constant, sizeof *constant, false)) {
            pb_map_set(json.arena, &counted, constant, sizeof *constant, true);
            bytes += (int64_t)constant->size;
        }
    }
    pb_json_integer(json, "weight_bytes", bytes);
    pb_json_flag(json, "needs_weights", pb_program_lacks_weights(program));
    pb_port_vector named = {0};
    PB_EACH (weight, program->weights) {
        if (program->is_bindable && !pb_weight_is_literal(weight)) {
            PB_PUSH(json.arena, named, *weight);
        }
    }
    write_ports(json, state, "weights", &named);
}

static const bool *find_varying_formulas(pb_arena *arena, const pb_program *program) {
    bool *varies = PB_NEW(arena, bool, program->formulas.count);
    for (int32_t slot = 0; slot < program->formulas.count; slot++) {
        const pb_formula *row = &program->formulas.items[slot];
        if (row->kind == PB_FORMULA_SYMBOL) {
            varies[slot] = !program->symbols.items[row->left].is_dimension;
        } else if (row->kind != PB_FORMULA_CONSTANT) {
            varies[slot] = varies[row->left] || varies[row->right];
        }
    }
    return varies;
}

/* A kernel's variant for other sizes has an empty grid, whatever the data. */
static bool is_skipped(const summary *state, const pb_launch_step *launch) {
    for (int32_t axis = 0; axis < PB_COUNT(launch->grid); axis++) {
        if (state->typical[launch->grid[axis]] <= 0 && !state->varies[launch->grid[axis]]) {
            return true;
        }
    }
    return false;
}

/* Gives how many launches it wrote. */
static int64_t write_launches(pb_json json, const summary *state, const pb_program_target *target,
                              int32_t entry) {
    int64_t count = 0;
    PB_EACH (step, target->routines.items[entry].steps) {
        if (step->kind != PB_STEP_LAUNCH || is_skipped(state, &step->launch)) {
            continue;
        }
        pb_json fields = pb_json_object(json, NULL);
        pb_json_string(fields, "entry", state->program->entries.items[entry].name);
        pb_json_string(fields, "label", step->label);
        pb_json_string(fields, "kernel", target->kernels.items[step->launch.kernel].symbol);
        pb_json_integer(fields, "bytes", state->typical[step->launch.bytes]);
        pb_json_integer(fields, "operations", state->typical[step->launch.operations]);
        count++;
    }
    return count;
}

static void write_target(pb_json json, const summary *state, const pb_program_target *target) {
    pb_json fields = pb_json_object(json, NULL);
    pb_json_string(fields, "name", target->name);
    pb_json_string(fields, "toolchain", target->toolchain);
    pb_json_integer(fields, "minimum_driver", target->minimum_driver);

    int64_t launches = 0;
    int64_t workspace_bytes = 0;
    pb_json kernels = pb_json_list(fields, "kernels");
    for (int32_t entry = 0; entry < target->routines.count; entry++) {
        pb_slot workspace = target->routines.items[entry].workspace_bytes;
        workspace_bytes = pb_larger(workspace_bytes, state->typical[workspace]);
        launches += write_launches(kernels, state, target, entry);
    }

    int64_t code_bytes = 0;
    PB_EACH (module, target->modules) {
        code_bytes += (int64_t)module->size;
    }
    pb_json_integer(fields, "launches", launches);
    pb_json_integer(fields, "distinct_kernels", target->kernels.count);
    pb_json_integer(fields, "workspace_bytes", workspace_bytes);
    pb_json_integer(fields, "code_bytes", code_bytes);
}

static void write_program(pb_json json, const void *subject) {
    const pb_program *program = subject;
    if (!program) {
        pb_fail(json.arena, PB_INVALID, "the program is NULL");
    }
    summary state = {program, pb_program_typical_values(json.arena, program),
                     find_varying_formulas(json.arena, program)};
    pb_json fields = pb_json_object(json, NULL);
    write_interface(fields, &state);
    pb_metadata_describe(&fields, program->metadata);

    write_weights(fields, &state);
    if (program->quantization) {
        pb_json_string(fields, "quantization", program->quantization);
    }

    pb_json targets = pb_json_list(fields, "targets");
    PB_EACH (target, program->targets) {
        write_target(targets, &state, target);
    }
}

pb_error *pb_program_describe(const pb_program *program, char **json) {
    return pb_json_export(write_program, program, json);
}
