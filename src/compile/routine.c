/* Turns an entry point's drafts into a routine of the program. */
#include "compile/compilation.h"

static void touch(const pb_schedule *schedule, pb_memory_step *step, pb_storage storage,
                  bool writes) {
    /* Faults may be recorded in any order. */
    if (storage != PB_NO_STORAGE && storage != schedule->status) {
        PB_PUSH(schedule->arena, step->touches, {storage, writes});
    }
}

pb_memory_steps pb_memory_steps_of(const pb_schedule *schedule, pb_drafts drafts) {
    pb_memory_step *steps = PB_NEW(schedule->arena, pb_memory_step, drafts.count);
    for (int32_t i = 0; i < drafts.count; i++) {
        const pb_draft *step = &drafts.items[i];
        steps[i] = (pb_memory_step){step->action->kind,
                                    {step->lengths[0], step->lengths[1]},
                                    .symbol = step->action->symbol};
        touch(schedule, &steps[i], step->action->from, false);
        touch(schedule, &steps[i], step->action->to, steps[i].kind == PB_STEP_COPY);
        PB_EACH (storage, step->action->carried) {
            touch(schedule, &steps[i], *storage, false);
        }
        PB_EACH (argument, step->launch.arguments) {
            touch(schedule, &steps[i], argument->storage, argument->use & PB_WRITES);
        }
    }
    return (pb_memory_steps){steps, drafts.count};
}

typedef struct assembler {
    pb_compilation *compilation;
    pb_target_build *build;
    pb_schedule *schedule;
    const pb_memory_plan *memory;
    pb_slot *offsets; /* for each allocation */
    pb_slot *needs;   /* of workspace: at the start, and then after each step */
} assembler;

/* Gives each allocation its offset, and finds the workspace that is needed. */
static void lay_out_workspace(assembler *state, int32_t step_count) {
    pb_compilation *compilation = state->compilation;
    int32_t count = state->memory->workspace.allocations.count;
    pb_slot *ends = PB_NEW(compilation->arena, pb_slot, count);
    state->needs = PB_NEW(compilation->arena, pb_slot, step_count + 1);
    for (int32_t i = 0; i <= step_count; i++) {
        state->needs[i] = pb_slot_constant(compilation, 0);
    }
    state->offsets = PB_NEW(compilation->arena, pb_slot, count);
    for (int32_t i = 0; i < count; i++) {
        const pb_allocation *allocation = &state->memory->workspace.allocations.items[i];
        pb_slot start = allocation->below.count > 0 ? ends[allocation->below.items[0]]
                                                    : pb_slot_constant(compilation, 0);
        PB_EACH (lower, allocation->below) {
            start = pb_slot_combine(compilation, PB_FORMULA_MAX, start, ends[*lower]);
        }
        state->offsets[i] = start;
        ends[i] = pb_slot_combine(compilation, PB_FORMULA_ADD, start,
                                  pb_slot_of(compilation, allocation->bytes));
        pb_slot *need = &state->needs[allocation->sized_at + 1];
        *need = pb_slot_combine(compilation, PB_FORMULA_MAX, *need, ends[i]);
    }
}

static pb_growth growth_of(const assembler *state, const pb_action *read, int32_t step) {
    const pb_index_pool *indices = state->schedule->indices;
    pb_growth growth = {.is_planned = true, state->needs[step + 1]};
    PB_EACH (allocation, state->memory->workspace.allocations) {
        growth.restarts |= pb_index_is_capacity(indices, read->value) &&
                           pb_index_uses(indices, allocation->bytes, read->value);
    }
    return growth;
}

static int32_t pending_number(assembler *state, pb_storage storage) {
    pb_target_build *build = state->build;
    pb_pending_constant constant = {pb_storage_node(state->schedule, storage),
                                    state->schedule->storages.items[storage].type};
    int64_t number =
        pb_map_get(&build->pending_numbers, &constant, sizeof constant, build->pending.count);
    if (number == build->pending.count) {
        pb_map_set(state->schedule->arena, &build->pending_numbers, &constant, sizeof constant,
                   number);
        PB_PUSH(state->schedule->arena, build->pending, constant);
    }
    return (int32_t)number;
}

static pb_index bytes_of(const assembler *state, pb_storage storage, pb_index elements) {
    pb_type type = state->schedule->storages.items[storage].type;
    return pb_index_times(state->schedule->indices, elements, (int64_t)pb_type_size(type));
}

static pb_place place_of(assembler *state, pb_storage storage) {
    const pb_storage_info *info = &state->schedule->storages.items[storage];
    pb_place place = {info->region, info->number, pb_slot_constant(state->compilation, 0)};
    if (info->region == PB_REGION_WORKSPACE) {
        place.offset = state->offsets[state->memory->workspace.allocation_of[storage]];
    } else if (info->region == PB_REGION_CONSTANT) {
        place.number = pending_number(state, storage);
    } else if (info->region == PB_REGION_COUNTERS) {
        place = (pb_place){info->region, 0, pb_slot_constant(state->compilation, info->number)};
    }
    return place;
}

static pb_argument argument_of(assembler *state, const pb_launch_argument *given) {
    pb_compilation *compilation = state->compilation;
    pb_argument argument = {given->kind};
    if (given->storage != PB_NO_STORAGE) {
        argument.place = place_of(state, given->storage);
    }
    if (given->offset != PB_NO_INDEX) {
        pb_slot offset = pb_slot_of(compilation, bytes_of(state, given->storage, given->offset));
        argument.place.offset =
            pb_slot_combine(compilation, PB_FORMULA_ADD, argument.place.offset, offset);
    }
    PB_EACH (value, given->values) {
        PB_PUSH(&compilation->program->arena, argument.slots, pb_slot_of(compilation, *value));
    }
    return argument;
}

static pb_launch_step launch_of(assembler *state, const pb_launch *launch) {
    pb_compilation *compilation = state->compilation;
    const pb_plan *plan = &launch->choice->plan;
    pb_slot tasks = pb_slot_of(compilation, launch->tasks);
    pb_slot one = pb_slot_constant(compilation, 1);
    pb_launch_step step = {launch->kernel, {tasks, one, one}};
    PB_EACH (argument, launch->arguments) {
        PB_PUSH(&compilation->program->arena, step.arguments, argument_of(state, argument));
    }
    if (plan->only_if != PB_NO_STORAGE) { /* it seldom does anything */
        step.operations = step.bytes = pb_slot_constant(compilation, 0);
        return step;
    }
    step.operations = pb_slot_of(compilation, pb_plan_operations(state->schedule, plan));
    step.bytes = pb_slot_of(compilation, pb_plan_bytes(state->schedule, plan));
    return step;
}

static pb_step step_of(assembler *state, const pb_draft *given, pb_numbers after) {
    pb_compilation *compilation = state->compilation;
    pb_arena *arena = &compilation->program->arena;
    const pb_action *action = given->action;
    pb_step step = {action->kind, pb_duplicate_string(arena, action->label),
                    .lengths = {given->lengths[0], given->lengths[1]},
                    .is_self_contained = given->is_self_contained};
    if (action->kind == PB_STEP_LAUNCH || pb_step_has_decision(&step)) {
        step.launch = launch_of(state, &given->launch);
    }
    if (given->counter != PB_NO_STORAGE) {
        step.stores_counter = true;
        step.counter = place_of(state, given->counter);
    }
    if (action->from != PB_NO_STORAGE) {
        step.from = place_of(state, action->from);
    }
    if (action->to != PB_NO_STORAGE) {
        step.to = place_of(state, action->to);
    }
    if (action->kind == PB_STEP_COPY) {
        pb_index size = state->schedule->storages.items[action->from].size;
        step.value = pb_slot_of(compilation, bytes_of(state, action->from, size));
    } else if (action->value != PB_NO_INDEX) {
        step.value = pb_slot_of(compilation, action->value);
    }
    if (action->symbol != PB_NO_INDEX) {
        step.symbol = pb_index_at(compilation->indices, action->symbol)->number;
    } else if (action->kind == PB_STEP_REPEAT) {
        step.symbol = PB_NO_SYMBOL;
    }
    PB_EACH (earlier, after) {
        PB_PUSH(arena, step.after, *earlier);
    }
    return step;
}

void pb_assemble_routine(pb_compilation *compilation, pb_target_build *build, pb_schedule *schedule,
                         pb_drafts drafts, const pb_memory_plan *memory) {
    pb_arena *arena = &compilation->program->arena;
    assembler state = {compilation, build, schedule, memory};
    lay_out_workspace(&state, drafts.count);
    pb_routine routine = {.workspace_bytes = state.needs[0]};
    for (int32_t i = 0; i < drafts.count; i++) {
        pb_step step = step_of(&state, &drafts.items[i], memory->dependencies[i]);
        if (step.kind == PB_STEP_READ) {
            step.growth = growth_of(&state, drafts.items[i].action, i);
        }
        PB_PUSH(arena, routine.steps, step);
    }
    PB_PUSH(arena, build->code.routines, routine);
    PB_EACH (fault, schedule->faults) {
        PB_PUSH(arena, build->code.faults, pb_duplicate_string(arena, *fault));
    }
}
