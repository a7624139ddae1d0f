#include "codegen/generate.h"

#include "codegen/control.h"
#include "codegen/variants.h"

/* NULL if the target is not tuned. */
static pb_tuned_plan *next_tuned_plan(pb_tuning *tuning) {
    if (tuning && tuning->next == tuning->plans.count) {
        PB_PUSH(tuning->arena, tuning->plans, {{tuning->arena}});
    }
    return tuning ? &tuning->plans.items[tuning->next++] : NULL;
}

static void add_launches(pb_schedule *schedule, const pb_action *action, pb_workload workload,
                         int32_t entry, pb_emitted *emitted, pb_drafts *drafts) {
    pb_tuned_plan *tuned = next_tuned_plan(schedule->target->tuning);
    emitted->launches.count = 0;
    pb_generate_variants(schedule, action->plan, workload, tuned ? &tuned->preference : NULL,
                         emitted);
    if (tuned) {
        *tuned = (pb_tuned_plan){tuned->preference, entry, drafts->count,
                                 drafts->count + emitted->launches.count};
    }
    PB_EACH (launch, emitted->launches) {
        PB_PUSH(schedule->arena, *drafts, {action, *launch});
    }
}

pb_drafts pb_generate_kernels(pb_schedule *schedule, int32_t entry, pb_emitted *emitted) {
    pb_drafts drafts = {0};
    const pb_workload *workloads = pb_find_workloads(schedule);
    int32_t *first_drafts = PB_NEW(schedule->arena, int32_t, schedule->actions.count + 1);
    for (int32_t i = 0; i < schedule->actions.count; i++) {
        const pb_action *action = &schedule->actions.items[i];
        if (action->kind == PB_STEP_LAUNCH) {
            add_launches(schedule, action, workloads[i], entry, emitted, &drafts);
        } else {
            PB_PUSH(schedule->arena, drafts, pb_draft_control(schedule, action, emitted));
        }
        first_drafts[i + 1] = drafts.count;
    }
    PB_EACH (step, drafts) {
        int32_t start = (int32_t)(step->action - schedule->actions.items) + 1;
        for (int32_t i = 0; i < PB_COUNT(step->lengths); i++) {
            int32_t end = start + step->action->lengths[i];
            step->lengths[i] = first_drafts[end] - first_drafts[start];
            start = end;
        }
    }
    pb_find_self_contained(schedule, drafts);
    emitted->first_fault += schedule->faults.count;
    return drafts;
}
