/* Questions about a program's entry points and tensors. All go through pb_program_ports, so an
 * unknown number is harmless everywhere. */
#include <string.h>

#include "runtime/program.h"

static const pb_signature *signature_of(const pb_program *program, int32_t entry) {
    return entry >= 0 && entry < pb_entry_count(program) ? &program->entries.items[entry] : NULL;
}

const pb_port_vector *pb_program_ports(const pb_program *program, int32_t entry, pb_role role) {
    const pb_signature *signature = signature_of(program, entry);
    if (!signature) {
        return NULL;
    }
    switch (role) {
    case PB_INPUT:
        return &signature->inputs;
    case PB_OUTPUT:
        return &signature->outputs;
    case PB_VARIABLE:
        return &program->variables;
    default:
        return NULL;
    }
}

int64_t pb_port_shape(const pb_port *port, const pb_slot *slots, const int64_t *values,
                      int64_t shape[PB_MAX_RANK]) {
    for (int32_t axis = 0; axis < port->rank; axis++) {
        shape[axis] = values[slots[axis]];
    }
    return pb_tensor_bytes(port->type, shape, port->rank);
}

int32_t pb_slot_capacity(const pb_program *program, pb_slot slot) {
    const pb_formula *row = &program->formulas.items[slot];
    return row->kind == PB_FORMULA_SYMBOL && program->symbols.items[row->left].is_capacity
               ? (int32_t)row->left
               : PB_NO_SYMBOL;
}

void pb_fixed_shape(const pb_program *program, const pb_port *port, int64_t shape[PB_MAX_RANK]) {
    for (int32_t axis = 0; axis < port->rank; axis++) {
        int32_t capacity = pb_slot_capacity(program, port->shape[axis]);
        shape[axis] = capacity == PB_NO_SYMBOL ? program->formulas.items[port->shape[axis]].left
                                               : program->symbols.items[capacity].typical;
    }
}

int64_t pb_fixed_bytes(const pb_program *program, const pb_port *port) {
    int64_t shape[PB_MAX_RANK];
    pb_fixed_shape(program, port, shape);
    return pb_tensor_bytes(port->type, shape, port->rank);
}

static void mark_constant(pb_place place, bool *used) {
    if (place.region == PB_REGION_CONSTANT) {
        used[place.number] = true;
    }
}

void pb_target_mark_constants(const pb_program_target *target, bool *used) {
    PB_EACH (routine, target->routines) {
        PB_EACH (step, routine->steps) {
            mark_constant(step->from, used);
            mark_constant(step->to, used);
            PB_EACH (argument, step->launch.arguments) {
                mark_constant(argument->place, used);
            }
        }
    }
}

bool pb_program_lacks_weights(const pb_program *program) {
    for (int32_t i = 0; program->is_bindable && i < program->constants.count; i++) {
        if (!program->constants.items[i].data) {
            return true;
        }
    }
    return false;
}

int64_t *pb_program_typical_values(pb_arena *arena, const pb_program *program) {
    int64_t *symbols = PB_NEW(arena, int64_t, program->symbols.count);
    int64_t *values = PB_NEW(arena, int64_t, program->formulas.count);
    for (int32_t i = 0; i < program->symbols.count; i++) {
        symbols[i] = pb_program_symbol_start(&program->symbols.items[i]);
    }
    if (!pb_formulas_evaluate(program->formulas.items, program->formulas.count, symbols, values)) {
        pb_fail(arena, PB_LIMIT, "a size overflows 64 bits at the typical dimensions");
    }
    return values;
}

int32_t pb_entry_count(const pb_program *program) {
    return program ? program->entries.count : 0;
}

int32_t pb_entry_find(const pb_program *program, const char *name) {
    for (int32_t entry = 0; name && entry < pb_entry_count(program); entry++) {
        if (strcmp(program->entries.items[entry].name, name) == 0) {
            return entry;
        }
    }
    return -1;
}

const char *pb_entry_name(const pb_program *program, int32_t entry) {
    const pb_signature *signature = signature_of(program, entry);
    return signature ? signature->name : NULL;
}

int32_t pb_tensor_count(const pb_program *program, int32_t entry, pb_role role) {
    const pb_port_vector *ports = pb_program_ports(program, entry, role);
    return ports ? ports->count : 0;
}

int32_t pb_tensor_find(const pb_program *program, int32_t entry, pb_role role, const char *name) {
    const pb_port_vector *ports = pb_program_ports(program, entry, role);
    for (int32_t tensor = 0; name && ports && tensor < ports->count; tensor++) {
        if (strcmp(ports->items[tensor].name, name) == 0) {
            return tensor;
        }
    }
    return -1;
}

static const pb_port *port_of(const pb_program *program, int32_t entry, pb_role role,
                              int32_t tensor) {
    static const pb_port unknown;
    const pb_port_vector *ports = pb_program_ports(program, entry, role);
    return ports && tensor >= 0 && tensor < ports->count ? &ports->items[tensor] : &unknown;
}

const char *pb_tensor_name(const pb_program *program, int32_t entry, pb_role role, int32_t tensor) {
    return port_of(program, entry, role, tensor)->name;
}

pb_type pb_tensor_type(const pb_program *program, int32_t entry, pb_role role, int32_t tensor) {
    return port_of(program, entry, role, tensor)->type;
}

size_t pb_tensor_rank(const pb_program *program, int32_t entry, pb_role role, int32_t tensor) {
    return (size_t)port_of(program, entry, role, tensor)->rank;
}

const char *pb_metadata_key(const pb_program *program, int32_t number) {
    bool exists = program && number >= 0 && number < program->metadata.count;
    return exists ? program->metadata.items[number].key : NULL;
}

const char *pb_metadata_value(const pb_program *program, const char *key) {
    const pb_metadata_entry *entry =
        program && key ? pb_metadata_find(program->metadata, key) : NULL;
    return entry ? entry->value : NULL;
}
