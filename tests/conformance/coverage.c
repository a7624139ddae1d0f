#include "conformance/coverage.h"

#include <stdatomic.h>
#include <sys/mman.h>

#include "compile/compilation.h"
#include "fuse/fuse.h"
#include "support/test.h"

#define FEATURES(X)                                                                                \
    X(KERNELS, "kernels")                                                                          \
    X(SYMBOLIC, "symbolic")                                                                        \
    X(GUARDED_LOAD, "guarded load")                                                                \
    X(GATHERED_LOAD, "gathered load")                                                              \
    X(COORDINATE, "coordinate")                                                                    \
    X(PROLOGUE, "prologue")                                                                        \
    X(PACKED, "constant operand")                                                                  \
    X(EPILOGUE, "epilogue")                                                                        \
    X(GUARDED_STORE, "guarded store")                                                              \
    X(SEVERAL_STORES, "several stores")                                                            \
    X(SEVERAL_REDUCTIONS, "several reductions")                                                    \
    X(SERIAL, "serial axis")                                                                       \
    X(SKIPPED_KEYS, "skipped keys")

enum {
#define X(identifier, name) identifier,
    FEATURES(X)
#undef X
    FEATURE_COUNT
};

typedef atomic_int count_table[PB_PLAN_KIND_COUNT][FEATURE_COUNT];

static count_table *counts;

void start_coverage(pb_arena *arena) {
    counts = mmap(NULL, sizeof *counts, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    PB_ASSERT(arena, counts != MAP_FAILED);
}

static void note_terms(pb_schedule *schedule, const pb_plan *plan, bool *has) {
    pb_term_vector roots = pb_plan_terms(&schedule->terms, plan);
    pb_term_vector terms = pb_term_closure(&schedule->terms, roots.items, roots.count);
    PB_EACH (term, terms) {
        pb_term_kind kind = pb_term_at(&schedule->terms, *term)->kind;
        has[GUARDED_LOAD] |= kind == PB_TERM_GUARD;
        has[GATHERED_LOAD] |= kind == PB_TERM_SUBSCRIPT;
        has[COORDINATE] |= kind == PB_TERM_INDEX;
    }
    for (int32_t i = 0; i < PB_COUNT(plan->operands) && plan->operands[i].term; i++) {
        pb_access access;
        has[PROLOGUE] |= !pb_term_is_access(&schedule->terms, plan->operands[i].term, &access);
        has[PACKED] |= plan->operands[i].constant != PB_NONE;
    }
}

static void count_plan(pb_schedule *schedule, const pb_plan *plan) {
    bool has[FEATURE_COUNT] = {[KERNELS] = true};
    note_terms(schedule, plan, has);
    const pb_axes *groups[] = {&plan->batch, &plan->rows, &plan->columns, &plan->inner};
    for (int32_t i = 0; i < PB_COUNT(groups); i++) {
        has[SYMBOLIC] |= !pb_shape_is_static(schedule->indices, &groups[i]->extents);
    }
    PB_EACH (store, plan->stores) {
        has[GUARDED_STORE] |= store->guard.count > 0;
        has[EPILOGUE] |= plan->kind != PB_PLAN_MAP &&
                         pb_term_at(&schedule->terms, store->value)->kind != PB_TERM_GIVEN;
    }
    has[SEVERAL_STORES] = plan->stores.count + plan->row_stores.count > 1;
    has[SEVERAL_REDUCTIONS] = plan->reductions.count > 1;
    has[SERIAL] = plan->kind == PB_PLAN_MAP && plan->inner.extents.rank > 0;
    has[SKIPPED_KEYS] = plan->visible.count > 0;
    for (int32_t feature = 0; feature < FEATURE_COUNT; feature++) {
        (*counts)[plan->kind][feature] += has[feature];
    }
}

void count_coverage(pb_arena *arena, const trial *test) {
    pb_compilation compilation = {arena, options_with(arena, "target", test->target),
                                  .indices = test->graph->indices};
    const pb_target *target = pb_targets_from_options(arena, compilation.options).items;
    pb_graph *graph = pb_copy_operands(pb_run_passes(&compilation, test->graph), target);
    pb_layout_plan layout = pb_plan_layout(graph, target);
    pb_schedule *schedule = pb_fuse(graph, pb_current_entry(graph), &layout, target).schedule;
    PB_EACH (action, schedule->actions) {
        if (action->plan) {
            count_plan(schedule, action->plan);
        }
    }
}

void finish_coverage(void) {
#define X(identifier, name) name,
    static const char *const feature_names[] = {FEATURES(X)};
#undef X
    for (int32_t kind = 0; kind < PB_PLAN_KIND_COUNT; kind++) {
        const atomic_int *reached = (*counts)[kind];
        if (reached[KERNELS] == 0) {
            continue;
        }
        print_message("random graphs reached %d %s kernels", reached[KERNELS],
                      pb_plan_kind_name(kind));
        for (int32_t feature = KERNELS + 1; feature < FEATURE_COUNT; feature++) {
            if (reached[feature] > 0) {
                print_message(", %s %d", feature_names[feature], reached[feature]);
            }
        }
        print_message("\n");
    }
    munmap(counts, sizeof *counts);
}
