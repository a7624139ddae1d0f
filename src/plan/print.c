/* A schedule as text, for people. Nothing parses it back. */
#include "plan/schedule.h"

#include <string.h>

#include "base/integer.h"
#include "graph/factor.h"
#include "graph/fourier.h"

enum {
    LONGEST_INLINE_TERM = 40, /* letters, so that a line with two such terms is still short */
    CONSTANT_DIGITS = 9,      /* which tell any two f32 apart */
};

const char *const pb_step_kind_names[] = {"launch", "copy", "check", "read",
                                          "branch", "loop", "repeat"};

const char *pb_as_comment(pb_arena *arena, const char *label) {
    char *safe = pb_duplicate_string(arena, label);
    for (char *letter = safe; *letter; letter++) {
        if ((unsigned char)*letter < ' ' || *letter == '\\' || *letter == '?') {
            *letter = '_';
        }
    }
    return pb_format(arena, "// %s\n", safe);
}

const char *pb_storage_name(const pb_schedule *schedule, pb_storage storage) {
    static const char *const regions[] = {"input",     "output", "variable", "constant",
                                          "temporary", "status", "counters"};
    const pb_storage_info *info = &schedule->storages.items[storage];
    bool is_port = !info->is_line_buffer && info->region <= PB_REGION_VARIABLE;
    return pb_format(schedule->arena, "%s%d",
                     info->is_line_buffer ? "lines" : regions[info->region],
                     is_port ? info->number : storage);
}

typedef struct plan_printer {
    pb_text *text;
    pb_schedule *schedule;
    const char **terms; /* by term: how it is written, once the plan has needed it */
    PB_VECTOR(const char *) axis_names;
    pb_map variables; /* by its usual name: a place in `axis_names` */
} plan_printer;

/* With the plan's axes by name: their usual ones, such as i64, read like types. */
static const char *spell_index(const plan_printer *out, pb_index index) {
    pb_text text = {.arena = out->text->arena};
    const char *word = pb_index_format(out->schedule->indices, index);
    for (size_t length; *word; word += length) {
        length = (size_t)pb_larger((int64_t)strcspn(word, " *(),-/%"), 1);
        int64_t axis = pb_map_get(&out->variables, word, length, -1);
        const char *name = axis < 0 || !out->axis_names.items ? NULL : out->axis_names.items[axis];
        pb_append(&text, name ? name : word, name ? strlen(name) : length);
    }
    return pb_text_string(&text);
}

static const char *spell_guard(const plan_printer *out, pb_guard guard) {
    pb_text text = {.arena = out->text->arena};
    for (int32_t i = 0; i < guard.count; i++) {
        pb_print(&text, "%s %s >= 0", i ? " and" : " where", spell_index(out, guard.conditions[i]));
    }
    return pb_text_string(&text);
}

/* Its operands are already spelled. */
static const char *spell_node(const plan_printer *out, const pb_term_node *node) {
    pb_arena *arena = out->text->arena;
    const char *index = node->index ? spell_index(out, node->index) : "";
    const char *operands = out->terms[node->operands[0]]; /* so far */
    switch (node->kind) {
    case PB_TERM_CONSTANT:
        return pb_format_real(arena, pb_bits_to_real(node->type, node->bits), CONSTANT_DIGITS);
    case PB_TERM_INDEX:
        return index;
    case PB_TERM_LOAD:
        return pb_format(arena, "%s[%s]", pb_storage_name(out->schedule, node->number), index);
    case PB_TERM_GIVEN:
        return pb_format(arena, "result%d", node->number);
    case PB_TERM_GUARD:
        return pb_format(arena, "(%s%s, else %s)", operands, spell_guard(out, node->guard),
                         out->terms[node->operands[1]]);
    case PB_TERM_SUBSCRIPT:
        return pb_format(arena, "%s, checked to be below %s", operands, index);
    default:
        for (int32_t i = 1; i < pb_scalar_infos[node->op].operand_count; i++) {
            operands = pb_format(arena, "%s, %s", operands, out->terms[node->operands[i]]);
        }
        if (pb_scalar_converts(node->op)) {
            operands = pb_format(arena, "%s, %s", operands, pb_type_name(node->type));
        }
        return pb_format(arena, "%s(%s)", pb_scalar_infos[node->op].name, operands);
    }
}

/* A long term first gets a name, on a line of its own. So does a subscript, which is a variable. */
static const char *spell(plan_printer *out, pb_term root) {
    pb_term_vector needed = pb_term_closure(&out->schedule->terms, &root, 1);
    PB_EACH (term, needed) {
        if (out->terms[*term]) {
            continue;
        }
        const pb_term_node *node = pb_term_at(&out->schedule->terms, *term);
        const char *spelling = out->terms[*term] = spell_node(out, node);
        bool is_subscript = node->kind == PB_TERM_SUBSCRIPT;
        if (is_subscript || strlen(spelling) > LONGEST_INLINE_TERM) {
            out->terms[*term] = is_subscript ? pb_format(out->text->arena, "i%d",
                                                         PB_FIRST_SUBSCRIPT_VARIABLE + *term)
                                             : pb_format(out->text->arena, "t%d", *term);
            pb_print(out->text, "    %s = %s\n", out->terms[*term], spelling);
        }
    }
    return out->terms[root];
}

static void print_axes(plan_printer *out, const char *group, const pb_axes *axes) {
    pb_arena *arena = out->text->arena;
    for (int32_t i = 0; i < axes->extents.rank; i++) {
        const char *usual = pb_index_format(out->schedule->indices, axes->variables.at[i]);
        pb_map_set(arena, &out->variables, usual, strlen(usual), out->axis_names.count);
        PB_PUSH(arena, out->axis_names, pb_format(arena, "%s%d", group, i));
        pb_print(out->text, "    for %s%d < %s\n", group, i, spell_index(out, axes->extents.at[i]));
    }
}

static void print_stores(plan_printer *out, pb_store_vector stores) {
    pb_schedule *schedule = out->schedule;
    PB_EACH (store, stores) {
        pb_term_vector subscripts = {0};
        pb_index_subscripts(&schedule->terms, store->offset, &subscripts);
        PB_EACH (subscript, subscripts) {
            spell(out, *subscript);
        }
        pb_print(out->text, "    %s[%s] = %s%s\n", pb_storage_name(schedule, store->storage),
                 spell_index(out, store->offset), spell(out, store->value),
                 spell_guard(out, store->guard));
    }
}

/* What the skeleton computes, as plan.h has it. */
static void print_results(plan_printer *out, const pb_plan *plan) {
    const char *operands[PB_COUNT(plan->operands)];
    for (int32_t i = 0; i < PB_COUNT(operands); i++) {
        operands[i] = spell(out, plan->operands[i].term);
    }
    if (plan->kind == PB_PLAN_CONTRACT) {
        pb_print(out->text, "    result0 = sum over inner of %s * %s\n", operands[0], operands[1]);
    } else if (plan->kind == PB_PLAN_GATES || plan->kind == PB_PLAN_RECURRENCE) {
        pb_print(out->text, "    result<depth0> = sum over inner of %s * %s\n", operands[0],
                 operands[1]);
    } else if (plan->kind == PB_PLAN_SORT) {
        pb_print(
            out->text,
            "    result0, result1 = the positions and keys that sort %s along inner, from %s\n",
            operands[0], pb_index_format(out->schedule->indices, plan->first_rank));
    } else if (plan->kind == PB_PLAN_SUPPRESS) {
        pb_print(out->text, "    result0 = suppress %s, %s, %s along inner\n", operands[0],
                 operands[1], operands[2]);
    } else if (plan->kind == PB_PLAN_DESCEND) {
        pb_print(out->text, "    result0 = descend %s, %s, %s from inner\n", operands[0],
                 operands[1], operands[2]);
    } else if (plan->kind == PB_PLAN_FOURIER) {
        pb_print(out->text, "    result0, result1 = fourier %s, %s %s along inner\n", operands[0],
                 plan->operands[1].term ? operands[1] : "0", pb_fourier_form_names[plan->form]);
    } else if (plan->kind == PB_PLAN_FACTOR) {
        pb_print(out->text, "    result0 = factor %s by %s\n", operands[0],
                 pb_factorization_names[plan->factorization]);
    } else if (plan->kind == PB_PLAN_SOLVE) {
        pb_print(out->text, "    result0 = solve %s, %s\n", operands[0], operands[1]);
    } else if (plan->kind == PB_PLAN_SCATTER) {
        pb_print(out->text, "    where the columns are at %s:\n", operands[0]);
    } else if (plan->kind == PB_PLAN_ATTENTION) {
        pb_print(out->text, "    result0 = sum over depth of %s * %s\n", operands[0], operands[1]);
        pb_print(out->text, "    result1 = sum over inner of softmax(%s%s) * %s\n",
                 spell(out, plan->visible_score), spell_guard(out, plan->visible), operands[2]);
        if (pb_uses_row_statistics(&out->schedule->terms, plan)) {
            pb_print(out->text, "    result2, result3 = that softmax's maximum and sum\n");
        }
    }
    for (int32_t i = 0; i < plan->reductions.count; i++) {
        const pb_reduction *reduction = &plan->reductions.items[i];
        pb_print(out->text, "    result%d = %s%s over inner of %s\n", i,
                 plan->kind == PB_PLAN_SCAN ? "running " : "",
                 pb_scalar_infos[reduction->combiner].name, spell(out, reduction->operand));
    }
    for (int32_t i = 0; plan->recurrence && i < plan->recurrence->count; i++) {
        const char *initial = spell(out, plan->recurrence->initial[i]);
        pb_print(out->text, "    result%d = %s, and then %s\n", PB_MOST_GATES + i, initial,
                 spell(out, plan->recurrence->next[i]));
    }
    PB_EACH (storage, plan->storages) {
        pb_print(out->text, "    takes %s\n", pb_storage_name(out->schedule, *storage));
    }
}

static void print_plan(plan_printer out, const pb_plan *plan) {
    if (plan->prologue) {
        print_plan(out, plan->prologue);
        pb_print(out.text, "  that is the prologue of\n");
    }
    memset(out.terms, 0, (size_t)out.schedule->terms.nodes.count * sizeof *out.terms);
    print_axes(&out, "batch", &plan->batch);
    print_axes(&out, "row", &plan->rows);
    if (plan->recurrence) {
        print_axes(&out, "step", &plan->recurrence->steps);
    }
    print_axes(&out, "column", &plan->columns);
    print_axes(&out, "inner", &plan->inner);
    print_axes(&out, "depth", &plan->depth);
    PB_EACH (buffer, plan->line_buffers) {
        print_axes(&out, "buffered", &buffer->axes);
        print_stores(&out, buffer->stores);
    }
    print_results(&out, plan);
    print_stores(&out, plan->row_stores);
    print_stores(&out, plan->stores);
}

void pb_schedule_print(pb_text *text, pb_schedule *schedule) {
    const char **terms = PB_NEW(text->arena, const char *, schedule->terms.nodes.count + 1);
    int32_t plan_count = 0;
    PB_EACH (action, schedule->actions) {
        if (action->plan) {
            pb_print(text, "plan %d: %s  %s", plan_count++, pb_plan_kind_name(action->plan->kind),
                     pb_as_comment(text->arena, action->label));
            print_plan((plan_printer){text, schedule, terms}, action->plan);
            continue;
        }
        pb_print(text, "%s", pb_step_kind_names[action->kind]);
        if (action->from != PB_NO_STORAGE) {
            pb_print(text, "%s %s", action->kind >= PB_STEP_BRANCH ? " on" : "",
                     pb_storage_name(schedule, action->from));
        }
        if (action->kind == PB_STEP_COPY) {
            pb_print(text, " to %s", pb_storage_name(schedule, action->to));
        } else if (action->kind == PB_STEP_BRANCH) {
            pb_print(text, ": the next %d, or the %d after", action->lengths[0],
                     action->lengths[1]);
        } else if (action->kind == PB_STEP_LOOP) {
            pb_print(text, ": the next %d", action->lengths[0]);
        } else if (action->kind == PB_STEP_REPEAT) {
            pb_print(text, " %s times: the next %d",
                     pb_index_format(schedule->indices, action->value), action->lengths[0]);
        }
        pb_print(text, "  %s", pb_as_comment(text->arena, action->label));
    }
}
