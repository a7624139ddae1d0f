#include "codegen/control.h"

#include "codegen/kernel.h"

static bool uses(pb_index_pool *indices, pb_index index, pb_index counter) {
    return index != PB_NO_INDEX && counter != PB_NO_INDEX && pb_index_uses(indices, index, counter);
}

/* Whether the host is sure to be needed in each iteration: to read a size, or to work one out. */
static bool body_needs_host(const pb_schedule *schedule, const pb_action *loop) {
    pb_index_pool *indices = schedule->indices;
    bool needs = false;
    for (const pb_action *action = loop + 1; action <= loop + loop->lengths[0]; action++) {
        needs |= action->kind == PB_STEP_READ || uses(indices, action->value, loop->symbol);
        const pb_plan *plan = action->plan;
        if (plan) {
            const pb_axes *groups[] = {&plan->batch, &plan->rows, &plan->columns, &plan->inner};
            for (int32_t i = 0; i < PB_COUNT(groups); i++) {
                needs |= uses(indices, pb_axes_size(indices, groups[i]), loop->symbol);
            }
        }
    }
    return needs;
}

static pb_launch emit_decision(pb_schedule *schedule, const char *label, pb_decision decision,
                               pb_emitted *emitted) {
    pb_choice *choice = PB_NEW(schedule->arena, pb_choice, 1);
    choice->plan.label = label;
    choice->configuration = (pb_configuration){
        schedule->target->decision, pb_duplicate(schedule->arena, &decision, 1, sizeof decision)};
    emitted->launches.count = 0;
    pb_emit(schedule, choice, emitted);
    return emitted->launches.items[0];
}

pb_draft pb_draft_control(pb_schedule *schedule, const pb_action *action, pb_emitted *emitted) {
    pb_draft draft = {action};
    bool decides = schedule->target->decision &&
                   (action->kind == PB_STEP_BRANCH ||
                    (action->kind == PB_STEP_LOOP && !body_needs_host(schedule, action)));
    if (decides && action->kind == PB_STEP_LOOP) {
        draft.counter =
            pb_storage_temporary(schedule, PB_I64, pb_index_constant(schedule->indices, 1));
    }
    if (pb_step_iterates(action->kind)) {
        pb_map_set(schedule->arena, &emitted->stored_counters, &action->symbol,
                   sizeof action->symbol, draft.counter);
    }
    if (decides) {
        pb_decision decision = {action->from, action->to, draft.counter, action->symbol};
        draft.launch = emit_decision(schedule, action->label, decision, emitted);
    }
    return draft;
}

/* Whether anything that the host works out for a draft depends on the counter. */
static bool host_uses(const pb_schedule *schedule, const pb_draft *draft, pb_index counter) {
    pb_index_pool *indices = schedule->indices;
    bool found = uses(indices, draft->launch.tasks, counter);
    PB_EACH (argument, draft->launch.arguments) {
        found |= uses(indices, argument->offset, counter);
        PB_EACH (value, argument->values) {
            found |= uses(indices, *value, counter);
        }
    }
    return found || (draft->action->kind == PB_STEP_COPY &&
                     uses(indices, schedule->storages.items[draft->action->from].size, counter));
}

void pb_find_self_contained(const pb_schedule *schedule, pb_drafts drafts) {
    PB_EACH (control, drafts) {
        pb_step_kind kind = control->action->kind;
        pb_index counter = control->action->symbol;
        bool is_so = kind == PB_STEP_REPEAT || (kind != PB_STEP_LAUNCH && control->launch.choice);
        for (int32_t i = 1; pb_step_iterates(kind) && i <= control->lengths[0]; i++) {
            is_so = is_so && !uses(schedule->indices, control[i].action->value, counter) &&
                    (kind == PB_STEP_REPEAT || !host_uses(schedule, &control[i], counter));
        }
        control->is_self_contained = is_so;
    }
}
