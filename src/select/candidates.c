#include "select/candidates.h"

#include <inttypes.h>
#include <string.h>

bool pb_propose(pb_candidates *list, const pb_plan *plan) {
    for (const pb_selector *selector = list->schedule->target->selectors; selector->propose;
         selector++) {
        if (selector->kind == plan->kind && selector->propose(list, plan)) {
            return true;
        }
    }
    pb_fail(list->schedule->arena, PB_UNSUPPORTED, "%s: %s has no selector for this %s plan",
            plan->label, list->schedule->target->name, pb_plan_kind_name(plan->kind));
}

static bool is_alike(pb_configuration known, const pb_method *method, const void *settings) {
    size_t size = (size_t)method->distinguishing * sizeof(int64_t);
    return known.method == method && (size == 0 || memcmp(known.settings, settings, size) == 0);
}

bool pb_offer(pb_candidates *list, const pb_method *method, const pb_plan *plan,
              const void *settings, double cost) {
    pb_arena *arena = list->schedule->arena;

    /* It competes with the one that it is like, or else with the last of a full list. */
    int32_t place = 0;
    while (place < list->best.count && place < list->most - 1 &&
           !is_alike(list->best.items[place].configuration, method, settings)) {
        place++;
    }
    if (place == list->best.count) {
        PB_PUSH(arena, list->best, {0});
    } else if (list->best.items[place].cost <= cost) {
        return true;
    }
    for (; place > 0 && list->best.items[place - 1].cost > cost; place--) {
        list->best.items[place] = list->best.items[place - 1];
    }
    list->best.items[place] = (pb_candidate){
        plan, {method, pb_duplicate(arena, settings, method->settings_size, 1)}, cost};
    return true;
}

const char *pb_configuration_format(pb_arena *arena, pb_configuration configuration) {
    pb_text text = {.arena = arena};
    pb_print(&text, "%s", configuration.method->name);
    const int64_t *values = configuration.settings;
    const char *name = configuration.method->setting_names;
    for (size_t i = 0; i < configuration.method->settings_size / sizeof *values; i++) {
        name += strspn(name, ", ");
        int length = (int)strcspn(name, ", ");
        if (values[i] != 0) {
            pb_print(&text, " %.*s=%" PRId64, length, name, values[i]);
        }
        name += length;
    }
    return pb_text_string(&text);
}
