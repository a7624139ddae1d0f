#include "select/select.h"

#include <string.h>

pb_candidates pb_no_candidates(const pb_selection *selection) {
    return (pb_candidates){selection->schedule, selection->preference ? PB_TUNED_CANDIDATES : 1};
}

static const pb_candidate *preferred(pb_preference *preference, const pb_candidates *list) {
    const pb_candidate *chosen = list->best.items;
    bool is_first_time = preference->offered.count == 0;
    PB_EACH (candidate, list->best) {
        const char *text = pb_configuration_format(preference->arena, candidate->configuration);
        if (is_first_time) {
            PB_PUSH(preference->arena, preference->offered, text);
        }
        if (preference->wanted && strcmp(text, preference->wanted) == 0) {
            chosen = candidate;
        }
    }
    return chosen;
}

void pb_add_launch(pb_selection *selection, const pb_method *method, const pb_plan *plan,
                   const void *settings) {
    pb_arena *arena = selection->schedule->arena;
    PB_PUSH(arena, selection->launches,
            {*plan, {method, pb_duplicate(arena, settings, method->settings_size, 1)}});
}

void pb_select_among(pb_selection *selection, const pb_candidates *list) {
    PB_ASSERT(selection->schedule->arena, list->best.count > 0);
    const pb_candidate *chosen = list->best.items;
    if (selection->preference && list->best.count > 1) {
        chosen = preferred(selection->preference, list);
        selection->preference = NULL;
    }
    const pb_method *method = chosen->configuration.method;
    if (!method->expand) {
        pb_add_launch(selection, method, chosen->plan, chosen->configuration.settings);
        return;
    }
    int32_t first = selection->launches.count;
    method->expand(selection, chosen->plan, chosen->configuration.settings);
    for (int32_t i = first; i < selection->launches.count; i++) {
        selection->launches.items[i].part_of = method;
    }
}

void pb_select(pb_selection *selection, const pb_plan *plan) {
    pb_candidates list = pb_no_candidates(selection);
    int32_t nodes = selection->schedule->graph->nodes.count;
    pb_propose(&list, plan);
    PB_ASSERT(selection->schedule->arena, selection->schedule->graph->nodes.count == nodes);
    pb_select_among(selection, &list);
}
