/* Checks a program that came from outside, before anything follows its numbers. Tables are checked
 * in the order in which they refer to each other.
 *
 * Whether a kernel stays within its buffers cannot be checked: it is native code. */
#include <inttypes.h>
#include <string.h>

#include "runtime/program.h"

/* Far beyond any real kernel, and small enough that products of them cannot overflow. */
#define MOST_SCRATCH_BYTES (INT64_C(1) << 40)
#define MOST_THREADS_OR_BLOCKS 65536

typedef struct verifier {
    pb_arena *arena;
    pb_code code;
    const pb_program *program;
    const pb_program_target *target;
    const pb_signature *signature;
} verifier;

static void require_range(const verifier *state, const char *what, int64_t value, int64_t minimum,
                          int64_t maximum) {
    if (value < minimum || value > maximum) {
        pb_fail(state->arena, state->code, "%s is %" PRId64 ", outside %" PRId64 " to %" PRId64,
                what, value, minimum, maximum);
    }
}

static void require_index(const verifier *state, const char *what, int64_t index, int32_t count) {
    require_range(state, what, index, 0, (int64_t)count - 1);
}

static void verify_slot(const verifier *state, pb_slot slot) {
    require_index(state, "a formula's number", slot, state->program->formulas.count);
}

static void verify_formulas(const verifier *state) {
    const pb_program *program = state->program;
    PB_EACH (symbol, program->symbols) {
        require_range(state, "a symbol's start", pb_program_symbol_start(symbol),
                      symbol->is_dimension && symbol->minimum < 0 ? 0 : symbol->minimum,
                      symbol->maximum);
        require_range(state, "a symbol's flag is_capacity", symbol->is_capacity, 0,
                      symbol->is_dimension);
    }
    for (int32_t slot = 0; slot < program->formulas.count; slot++) {
        const pb_formula *row = &program->formulas.items[slot];
        require_range(state, "a formula's kind", row->kind, PB_FORMULA_CONSTANT,
                      PB_FORMULA_BROADCAST);
        if (row->kind == PB_FORMULA_SYMBOL) {
            require_index(state, "a formula's symbol", row->left, program->symbols.count);
        } else if (row->kind != PB_FORMULA_CONSTANT) {
            require_index(state, "a formula's operand", row->left, slot);
            require_index(state, "a formula's operand", row->right, slot);
        }
    }
}

static void verify_ports(const verifier *state, const pb_port_vector *ports) {
    PB_EACH (port, *ports) {
        require_range(state, "a tensor's type", port->type, 1, PB_TYPE_END - 1);
        require_range(state, "a tensor's rank", port->rank, 0, PB_MAX_RANK);
        for (int32_t axis = 0; axis < port->rank; axis++) {
            verify_slot(state, port->shape[axis]);
            verify_slot(state, port->bounds[axis]);
        }
    }
}

static void verify_update(const verifier *state, const pb_signature *entry, pb_update update) {
    require_index(state, "an updated input", update.input, entry->inputs.count);
    require_index(state, "an updating output", update.output, entry->outputs.count);
    const pb_port *input = &entry->inputs.items[update.input];
    const pb_port *output = &entry->outputs.items[update.output];
    if (input->type != output->type || input->rank != output->rank ||
        memcmp(input->shape, output->bounds, (size_t)input->rank * sizeof(pb_slot)) != 0) {
        pb_fail(state->arena, state->code, "'%s' is unlike '%s', which it updates", output->name,
                input->name);
    }
}

/* Variables and weights. */
static void verify_fixed_ports(const verifier *state, const pb_port_vector *ports, bool may_grow) {
    const pb_program *program = state->program;
    verify_ports(state, ports);
    PB_EACH (port, *ports) {
        for (int32_t axis = 0; axis < port->rank; axis++) {
            bool grows = may_grow && port->initial < 0 &&
                         pb_slot_capacity(program, port->shape[axis]) != PB_NO_SYMBOL;
            if (!grows && program->formulas.items[port->shape[axis]].kind != PB_FORMULA_CONSTANT) {
                pb_fail(state->arena, state->code, "the shape of '%s' is not fixed", port->name);
            }
        }
        int64_t size = pb_fixed_bytes(program, port);
        require_range(state, "a tensor's size", size, 0, INT64_MAX);
        require_range(state, "a tensor's constant", port->initial, -1,
                      program->constants.count - 1);
        if (port->initial >= 0) {
            require_range(state, "the size of a tensor's constant",
                          (int64_t)program->constants.items[port->initial].size, size, size);
        }
    }
}

/* A run of the preparer checks the counts and sizes of its tensors for itself. */
static void verify_recipes(const verifier *state) {
    const pb_program *program = state->program;
    PB_EACH (recipe, program->recipes) {
        require_index(state, "a recipe's entry point", recipe->entry,
                      pb_entry_count(program->preparer));
        require_range(state, "a recipe's count of constants", recipe->constants.count, 1,
                      INT32_MAX);
        PB_EACH (weight, recipe->weights) {
            require_index(state, "a recipe's weight", *weight, program->weights.count);
        }
        PB_EACH (constant, recipe->constants) {
            require_index(state, "a recipe's constant", *constant, program->constants.count);
        }
    }
    if (program->preparer) {
        pb_program_verify(state->arena, program->preparer, state->code);
    }
}

static void verify_place(const verifier *state, pb_place place) {
    const int32_t counts[] = {
        [PB_REGION_INPUT] = state->signature->inputs.count,
        [PB_REGION_OUTPUT] = state->signature->outputs.count,
        [PB_REGION_VARIABLE] = state->program->variables.count,
        [PB_REGION_CONSTANT] = state->program->constants.count,
        [PB_REGION_WORKSPACE] = 1,
        [PB_REGION_STATUS] = 1,
        [PB_REGION_COUNTERS] = 1,
    };
    require_index(state, "a place's region", place.region, PB_COUNT(counts));
    require_index(state, "a place's number", place.number, counts[place.region]);
    verify_slot(state, place.offset);
}

static void verify_launch(const verifier *state, const pb_launch_step *launch) {
    require_index(state, "a launch's kernel", launch->kernel, state->target->kernels.count);
    for (int32_t axis = 0; axis < PB_COUNT(launch->grid); axis++) {
        verify_slot(state, launch->grid[axis]);
    }
    verify_slot(state, launch->operations);
    verify_slot(state, launch->bytes);
    PB_EACH (argument, launch->arguments) {
        require_range(state, "an argument's kind", argument->kind, PB_ARGUMENT_POINTER,
                      PB_ARGUMENT_TENSOR_MAP);
        if (argument->kind == PB_ARGUMENT_INTEGER) {
            require_range(state, "an integer's count of formulas", argument->slots.count, 1, 1);
        } else {
            verify_place(state, argument->place);
        }
        PB_EACH (slot, argument->slots) {
            verify_slot(state, *slot);
        }
    }
}

static void verify_assigned_symbol(const verifier *state, int32_t symbol) {
    require_index(state, "a step's symbol", symbol, state->program->symbols.count);
    if (state->program->symbols.items[symbol].is_dimension) {
        pb_fail(state->arena, state->code, "a step sets a dimension");
    }
}

static void verify_operands(const verifier *state, const pb_step *step) {
    if (pb_step_has_decision(step)) {
        verify_launch(state, &step->launch);
    }
    if (step->stores_counter) {
        verify_place(state, step->counter);
    }
    switch (step->kind) {
    case PB_STEP_LAUNCH:
        verify_launch(state, &step->launch);
        break;
    case PB_STEP_COPY:
        verify_place(state, step->from);
        verify_place(state, step->to);
        verify_slot(state, step->value);
        break;
    case PB_STEP_CHECK:
        verify_slot(state, step->value);
        break;
    case PB_STEP_READ:
        verify_place(state, step->from);
        verify_slot(state, step->value);
        verify_slot(state, step->growth.workspace_bytes);
        verify_assigned_symbol(state, step->symbol);
        break;
    case PB_STEP_BRANCH:
        verify_place(state, step->from);
        break;
    case PB_STEP_LOOP:
        verify_place(state, step->from);
        verify_place(state, step->to);
        verify_assigned_symbol(state, step->symbol);
        break;
    case PB_STEP_REPEAT:
        verify_slot(state, step->value);
        if (step->symbol != PB_NO_SYMBOL) {
            verify_assigned_symbol(state, step->symbol);
        }
        break;
    default:
        pb_fail(state->arena, state->code, "a step has the unknown kind %d", (int)step->kind);
    }
}

static void verify_steps(const verifier *state, const pb_step *steps, int32_t first, int32_t end,
                         int32_t depth) {
    require_range(state, "the nesting of branches and loops", depth, 0, PB_MAX_NESTING);
    int32_t sequence_start = first;
    for (int32_t position = first; position < end;) {
        const pb_step *step = &steps[position];
        verify_operands(state, step);
        PB_EACH (earlier, step->after) {
            require_range(state, "a step's predecessor", *earlier, sequence_start, position - 1);
        }
        position++;
        int32_t bodies = step->kind == PB_STEP_BRANCH ? 2 : pb_step_iterates(step->kind);
        for (int32_t body = 0; body < bodies; body++) {
            require_range(state, "a body's length", step->lengths[body], 0, end - position);
            verify_steps(state, steps, position, position + step->lengths[body], depth + 1);
            position += step->lengths[body];
        }
        if (!pb_step_is_straight(step->kind)) {
            sequence_start = position;
        }
    }
}

static void verify_target(verifier *state, const pb_program_target *target) {
    const pb_program *program = state->program;
    state->target = target;
    require_range(state, "a target's minimum driver", target->minimum_driver, 0, INT32_MAX);
    require_range(state, "the counters' size", target->counter_bytes, 0, MOST_SCRATCH_BYTES);
    PB_EACH (kernel, target->kernels) {
        pb_kernel_traits traits = kernel->traits;
        require_index(state, "a kernel's module", kernel->module, target->modules.count);
        require_range(state, "a kernel's threads", traits.threads, 0, MOST_THREADS_OR_BLOCKS);
        require_range(state, "a kernel's cluster", traits.cluster, 0, MOST_THREADS_OR_BLOCKS);
        require_range(state, "a kernel's scratch", traits.scratch_bytes, 0, MOST_SCRATCH_BYTES);
    }
    require_range(state, "a target's count of routines", target->routines.count,
                  program->entries.count, program->entries.count);
    for (int32_t entry = 0; entry < program->entries.count; entry++) {
        const pb_routine *routine = &target->routines.items[entry];
        state->signature = &program->entries.items[entry];
        verify_slot(state, routine->workspace_bytes);
        verify_steps(state, routine->steps.items, 0, routine->steps.count, 0);
    }
}

void pb_program_verify(pb_arena *arena, const pb_program *program, pb_code code) {
    verifier state = {arena, code, program};
    verify_formulas(&state);
    pb_program_typical_values(arena, program); /* which must not overflow */
    require_range(&state, "the count of entry points", program->entries.count, 1, INT32_MAX);
    PB_EACH (entry, program->entries) {
        verify_ports(&state, &entry->inputs);
        verify_ports(&state, &entry->outputs);
        PB_EACH (update, entry->updates) {
            verify_update(&state, entry, *update);
        }
    }
    verify_fixed_ports(&state, &program->variables, true);
    verify_fixed_ports(&state, &program->weights, false);
    verify_recipes(&state);
    require_range(&state, "the count of targets", program->targets.count, 1, INT32_MAX);
    PB_EACH (target, program->targets) {
        verify_target(&state, target);
    }
}
