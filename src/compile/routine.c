/* Turns a schedule into a routine. The back end expands each plan into launches; only then are all
 * temporaries known, so memory is planned next, and last every storage becomes an address. */
#include "compile/compilation.h"

#include "compile/dump.h"
#include "compile/formulas.h"
#include "compile/tuning.h"
#include "memory/memory.h"
#include "plan/work.h"

/* A step that still names storages: a launch, or another action. */
typedef struct draft {
    const pb_action *action;
    pb_launch launch;
    int32_t lengths[2];
} draft;

typedef struct assembler {
    pb_compilation *compilation;
    pb_target_build *build;
    pb_schedule *schedule;
    PB_VECTOR(draft) drafts;
    pb_memory_plan memory;
    pb_slot *offsets; /* for each allocation */
} assembler;

/* ---- Drafts ---- */

static void generate_plan(assembler *state, pb_emitter *emitter, const pb_plan *plan) {
    pb_tuning *tuning = state->schedule->target->tuning;
    if (tuning && tuning->next == tuning->plans.count) {
        PB_PUSH(tuning->arena, tuning->plans, {0});
    }
    emitter->rank = tuning ? tuning->plans.items[tuning->next].rank : 0;
    pb_generate_plan(emitter, plan);
    if (tuning) {
        tuning->plans.items[tuning->next++] =
            (pb_tuned_plan){emitter->rank, state->build->code.routines.count, state->drafts.count,
                            state->drafts.count + emitter->emitted->launches.count};
    }
}

static void generate(assembler *state) {
    pb_schedule *schedule = state->schedule;
    pb_emitter emitter = {schedule, &state->build->emitted};
    int32_t *first_drafts = PB_NEW(schedule->arena, int32_t, schedule->actions.count + 1);
    for (int32_t i = 0; i < schedule->actions.count; i++) {
        const pb_action *action = &schedule->actions.items[i];
        emitter.emitted->launches.count = 0;
        if (action->kind == PB_STEP_LAUNCH) {
            generate_plan(state, &emitter, action->plan);
        } else {
            PB_PUSH(schedule->arena, state->drafts, {action});
        }
        PB_EACH (launch, emitter.emitted->launches) {
            PB_PUSH(schedule->arena, state->drafts, {action, *launch});
        }
        first_drafts[i + 1] = state->drafts.count;
    }
    PB_EACH (step, state->drafts) {
        int32_t start = (int32_t)(step->action - schedule->actions.items) + 1;
        for (int32_t i = 0; i < PB_COUNT(step->lengths); i++) {
            int32_t end = start + step->action->lengths[i];
            step->lengths[i] = first_drafts[end] - first_drafts[start];
            start = end;
        }
    }
}

static void touch(const assembler *state, pb_memory_step *step, pb_storage storage, bool writes) {
    /* Faults may be recorded in any order. */
    if (storage != PB_NO_STORAGE && storage != state->schedule->status) {
        PB_PUSH(state->schedule->arena, step->touches, {storage, writes});
    }
}

static void plan_memory(assembler *state) {
    int32_t count = state->drafts.count;
    pb_memory_step *steps = PB_NEW(state->schedule->arena, pb_memory_step, count);
    for (int32_t i = 0; i < count; i++) {
        const draft *step = &state->drafts.items[i];
        steps[i] = (pb_memory_step){
            step->action->kind, step->action->label, {step->lengths[0], step->lengths[1]}};
        touch(state, &steps[i], step->action->from, false);
        touch(state, &steps[i], step->action->to, steps[i].kind == PB_STEP_COPY);
        PB_EACH (argument, step->launch.arguments) {
            touch(state, &steps[i], argument->storage, argument->use & PB_WRITES);
        }
    }
    state->memory = pb_plan_memory(state->schedule, (pb_memory_steps){steps, count});
}

/* Gives each allocation its offset, and returns the size of the workspace. */
static pb_slot lay_out_workspace(assembler *state) {
    pb_compilation *compilation = state->compilation;
    int32_t count = state->memory.workspace.allocations.count;
    pb_slot *ends = PB_NEW(compilation->arena, pb_slot, count);
    pb_slot total = pb_slot_constant(compilation, 0);
    state->offsets = PB_NEW(compilation->arena, pb_slot, count);
    for (int32_t i = 0; i < count; i++) {
        const pb_allocation *allocation = &state->memory.workspace.allocations.items[i];
        pb_slot start = allocation->below.count > 0 ? ends[allocation->below.items[0]]
                                                    : pb_slot_constant(compilation, 0);
        PB_EACH (lower, allocation->below) {
            start = pb_slot_combine(compilation, PB_FORMULA_MAX, start, ends[*lower]);
        }
        state->offsets[i] = start;
        ends[i] = pb_slot_combine(compilation, PB_FORMULA_ADD, start,
                                  pb_slot_of(compilation, allocation->bytes));
        total = pb_slot_combine(compilation, PB_FORMULA_MAX, total, ends[i]);
    }
    return total;
}

/* ---- Steps ---- */

static int32_t pending_number(assembler *state, const pb_storage_info *info) {
    pb_target_build *build = state->build;
    pb_pending_constant constant = {info->constant, info->type};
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
        place.offset = state->offsets[state->memory.workspace.allocation_of[storage]];
    } else if (info->region == PB_REGION_CONSTANT) {
        place.number = pending_number(state, info);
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
    pb_launch_step step = {launch->kernel};
    for (int32_t i = 0; i < PB_COUNT(step.grid); i++) {
        step.grid[i] = i < launch->grid.rank ? pb_slot_of(compilation, launch->grid.at[i])
                                             : pb_slot_constant(compilation, 1);
    }
    PB_EACH (argument, launch->arguments) {
        PB_PUSH(&compilation->program->arena, step.arguments, argument_of(state, argument));
    }
    if (launch->is_conditional) {
        step.operations = step.bytes = pb_slot_constant(compilation, 0);
        return step;
    }
    step.operations = pb_slot_of(compilation, pb_plan_operations(state->schedule, launch->plan));
    step.bytes = pb_slot_of(compilation, pb_plan_bytes(state->schedule, launch->plan));
    return step;
}

static pb_step step_of(assembler *state, int32_t number) {
    pb_compilation *compilation = state->compilation;
    pb_arena *arena = &compilation->program->arena;
    const draft *given = &state->drafts.items[number];
    const pb_action *action = given->action;
    pb_step step = {action->kind, pb_duplicate_string(arena, action->label),
                    .lengths = {given->lengths[0], given->lengths[1]}};
    if (action->kind == PB_STEP_LAUNCH) {
        step.launch = launch_of(state, &given->launch);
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
    }
    PB_EACH (earlier, state->memory.dependencies[number]) {
        PB_PUSH(arena, step.after, *earlier);
    }
    return step;
}

void pb_add_routine(pb_compilation *compilation, pb_target_build *build, pb_schedule *schedule) {
    pb_arena *arena = &compilation->program->arena;
    assembler state = {compilation, build, schedule};
    build->emitted.first_fault = build->code.faults.count;
    generate(&state);
    plan_memory(&state);
    pb_dump_memory(compilation, schedule, &state.memory, build->code.routines.count);
    pb_routine routine = {.workspace_bytes = lay_out_workspace(&state)};
    for (int32_t i = 0; i < state.drafts.count; i++) {
        PB_PUSH(arena, routine.steps, step_of(&state, i));
    }
    PB_PUSH(arena, build->code.routines, routine);
    PB_EACH (fault, schedule->faults) {
        PB_PUSH(arena, build->code.faults, pb_duplicate_string(arena, *fault));
    }
}
