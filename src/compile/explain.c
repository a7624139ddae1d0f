#include "compile/explain.h"

#include <inttypes.h>
#include <string.h>

#include "base/integer.h"

enum {
    VALUE_WIDTH = 44,         /* the column at which what is said of a value starts */
    LONGEST_INLINE_TERM = 40, /* letters, so that a line with two such terms is still short */
    CONSTANT_DIGITS = 9,      /* which tell any two f32 apart */
};

static const char *const compute_times[] = {
    [PB_GENERATED] = "generated where it is read",
    [PB_PREPARED] = "prepared from weights",
    [PB_RUN_TIME] = "at run time",
};

static const char *const step_kinds[] = {"launch", "copy", "check", "read", "branch", "loop"};

const char *pb_as_comment(pb_arena *arena, const char *label) {
    char *safe = pb_duplicate_string(arena, label);
    for (char *letter = safe; *letter; letter++) {
        if ((unsigned char)*letter < ' ' || *letter == '\\' || *letter == '?') {
            *letter = '_';
        }
    }
    return pb_format(arena, "// %s\n", safe);
}

static const char *storage_name(const pb_schedule *schedule, pb_storage storage) {
    static const char *const regions[] = {"input",     "output", "variable", "constant",
                                          "temporary", "status", "counters"};
    const pb_storage_info *info = &schedule->storages.items[storage];
    bool is_port = !info->is_line_buffer && info->region <= PB_REGION_VARIABLE;
    return pb_format(schedule->arena, "%s%d",
                     info->is_line_buffer ? "lines" : regions[info->region],
                     is_port ? info->number : storage);
}

/* ---- Values ---- */

static void start_value(pb_text *text, const pb_graph *graph, pb_value value) {
    const pb_node *node = pb_node_at(graph, value);
    pb_text line = {.arena = text->arena};
    pb_print(&line, "%%%d = %s", value, pb_node_describe(graph, value));
    for (int32_t i = 0; i < node->input_count; i++) {
        pb_print(&line, "%s %%%d", i ? "," : " of", node->inputs[i]);
    }
    pb_print(text, "%-*s ", VALUE_WIDTH, pb_text_string(&line));
}

void pb_explain_layout(pb_text *text, const pb_graph *graph, const pb_layout_plan *layout) {
    for (pb_value value = 1; value < graph->nodes.count; value++) {
        const pb_node *node = pb_node_at(graph, value);
        start_value(text, graph, value);
        pb_print(text, "%s", compute_times[layout->compute_times[value]]);
        if (layout->compute_times[value] == PB_RUN_TIME && node->kind != PB_NODE_VIEW &&
            node->type) {
            int32_t order[PB_MAX_RANK];
            pb_layout_order(graph, &node->shape, &layout->layouts[value], order);
            pb_print(text, "; if stored, as %s", pb_type_name(layout->storage_types[value]));
            for (int32_t i = 0; i < node->shape.rank; i++) {
                pb_print(text, "%s %d", i ? "," : " with axes in the order", order[i]);
            }
        }
        pb_print(text, "\n");
    }
}

void pb_explain_fusion(pb_text *text, const pb_fusion *fusion) {
    const pb_fusion_input *input = &fusion->input;
    int32_t *plan_numbers = PB_NEW(text->arena, int32_t, fusion->materialization.groups.count);
    const char **writes = PB_NEW(text->arena, const char *, input->value_count);
    int32_t plan_count = 0;
    PB_EACH (group, fusion->order) {
        int32_t number = (*group)->number;
        plan_numbers[number] = plan_count;
        plan_count += fusion->plans[number] != NULL;
        PB_EACH (write, fusion->materialization.writes.items[number]) {
            writes[write->value] = pb_format(text->arena, "%s, %s to %s",
                                             writes[write->value] ? writes[write->value] : "",
                                             (*group)->kind == PB_GROUP_COPY ? "copied" : "written",
                                             storage_name(fusion->schedule, write->storage));
        }
    }
    for (pb_value value = 1; value < input->value_count; value++) {
        const pb_membership *decision = &fusion->materialization.members[value];
        if (!input->live[value] || !pb_node_at(input->graph, value)->type) {
            continue;
        }
        start_value(text, input->graph, value);
        if (input->layout.compute_times[value] != PB_RUN_TIME) {
            pb_print(text, "%s", compute_times[input->layout.compute_times[value]]);
        } else if (decision->group && fusion->plans[decision->group->number]) {
            pb_print(text, "computed in plan %d", plan_numbers[decision->group->number]);
        } else if (fusion->materialization.homes[value].storage != PB_NO_STORAGE) {
            pb_print(text, "lies in %s",
                     storage_name(fusion->schedule, fusion->materialization.homes[value].storage));
        } else {
            pb_print(text, "left to its readers");
        }
        pb_print(text, "%s\n", writes[value] ? writes[value] : "");
    }
}

/* ---- Plans ---- */

typedef struct plan_printer {
    pb_text *text;
    pb_schedule *schedule;
    PB_VECTOR(const char *) spellings;
    pb_map terms, variables; /* places in `spellings`; a variable goes by its usual name */
} plan_printer;

static const char *recall(const plan_printer *out, const pb_map *map, const void *key,
                          size_t size) {
    int64_t place = pb_map_get(map, key, size, -1);
    return place >= 0 && out->spellings.items ? out->spellings.items[place] : NULL;
}

/* With the plan's axes by name: their usual ones, such as i64, read like types. */
static const char *spell_index(const plan_printer *out, pb_index index) {
    pb_text text = {.arena = out->text->arena};
    const char *word = pb_index_format(out->schedule->indices, index);
    for (size_t length; *word; word += length) {
        length = (size_t)pb_larger((int64_t)strcspn(word, " *(),-/%"), 1);
        const char *name = recall(out, &out->variables, word, length);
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

static const char *spell(plan_printer *out, pb_term term);

static const char *spell_anew(plan_printer *out, const pb_term_node *node) {
    pb_schedule *schedule = out->schedule;
    pb_arena *arena = schedule->arena;
    const char *index = node->index ? spell_index(out, node->index) : "";
    switch (node->kind) {
    case PB_TERM_CONSTANT:
        return pb_format_real(arena, pb_bits_to_real(node->type, node->bits), CONSTANT_DIGITS);
    case PB_TERM_INDEX:
        return index;
    case PB_TERM_LOAD:
        return pb_format(arena, "%s[%s]", storage_name(schedule, node->number), index);
    case PB_TERM_GIVEN:
        return pb_format(arena, "result%d", node->number);
    case PB_TERM_GUARD:
        return pb_format(arena, "(%s%s, else %s)", spell(out, node->operands[0]),
                         spell_guard(out, node->guard), spell(out, node->operands[1]));
    case PB_TERM_SUBSCRIPT:
        return pb_format(arena, "%s, checked to be below %s", spell(out, node->operands[0]), index);
    default: {
        const char *call = pb_format(arena, "%s(%s", pb_scalar_infos[node->op].name,
                                     spell(out, node->operands[0]));
        for (int32_t i = 1; i < pb_scalar_infos[node->op].operand_count; i++) {
            call = pb_format(arena, "%s, %s", call, spell(out, node->operands[i]));
        }
        return pb_scalar_converts(node->op)
                   ? pb_format(arena, "%s, %s)", call, pb_type_name(node->type))
                   : pb_format(arena, "%s)", call);
    }
    }
}

/* A long term first gets a name, on a line of its own. So does a subscript, which is a variable. */
static const char *spell(plan_printer *out, pb_term term) {
    pb_arena *arena = out->schedule->arena;
    const char *known = recall(out, &out->terms, &term, sizeof term);
    if (known) {
        return known;
    }
    pb_term_vector needed = pb_term_dependencies(&out->schedule->terms, term);
    PB_EACH (other, needed) {
        spell(out, *other);
    }
    const pb_term_node *node = pb_term_at(&out->schedule->terms, term);
    const char *spelling = spell_anew(out, node);
    if (node->kind == PB_TERM_SUBSCRIPT || strlen(spelling) > LONGEST_INLINE_TERM) {
        const char *name = node->kind == PB_TERM_SUBSCRIPT
                               ? pb_format(arena, "i%d", PB_FIRST_SUBSCRIPT_VARIABLE + term)
                               : pb_format(arena, "t%d", term);
        pb_print(out->text, "    %s = %s\n", name, spelling);
        spelling = name;
    }
    pb_map_set(arena, &out->terms, &term, sizeof term, out->spellings.count);
    PB_PUSH(arena, out->spellings, spelling);
    return spelling;
}

static void print_axes(plan_printer *out, const char *group, const pb_axes *axes) {
    pb_arena *arena = out->text->arena;
    for (int32_t i = 0; i < axes->extents.rank; i++) {
        const char *usual = pb_index_format(out->schedule->indices, axes->variables.at[i]);
        pb_map_set(arena, &out->variables, usual, strlen(usual), out->spellings.count);
        PB_PUSH(arena, out->spellings, pb_format(arena, "%s%d", group, i));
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
        pb_print(out->text, "    %s[%s] = %s%s\n", storage_name(schedule, store->storage),
                 spell_index(out, store->offset), spell(out, store->value),
                 spell_guard(out, store->guard));
    }
}

/* What the skeleton computes, as plan.h has it. */
static void print_results(plan_printer *out, const pb_plan *plan) {
    const char *operands[PB_COUNT(plan->operands)];
    for (int32_t i = 0; i < PB_COUNT(operands); i++) {
        operands[i] = plan->operands[i].term ? spell(out, plan->operands[i].term) : "";
    }
    if (plan->skeleton == PB_SKELETON_CONTRACT) {
        pb_print(out->text, "    result0 = sum over inner of %s * %s\n", operands[0], operands[1]);
    } else if (plan->skeleton == PB_SKELETON_SORT) {
        pb_print(out->text, "    result0 = the positions that sort %s along inner\n", operands[0]);
    } else if (plan->skeleton == PB_SKELETON_ATTENTION) {
        pb_print(out->text, "    result0 = sum over depth of %s * %s\n", operands[0], operands[1]);
        pb_print(out->text, "    result1 = sum over inner of softmax(%s%s) * %s\n",
                 spell(out, plan->visible_score), spell_guard(out, plan->visible), operands[2]);
    }
    for (int32_t i = 0; i < plan->reductions.count; i++) {
        const pb_reduction *reduction = &plan->reductions.items[i];
        pb_print(out->text, "    result%d = %s over inner of %s\n", i,
                 pb_scalar_infos[reduction->combiner].name, spell(out, reduction->operand));
    }
    PB_EACH (storage, plan->storages) {
        pb_print(out->text, "    takes %s\n", storage_name(out->schedule, *storage));
    }
}

static void print_plan(pb_text *text, pb_schedule *schedule, const pb_plan *plan) {
    plan_printer out = {text, schedule};
    print_axes(&out, "batch", &plan->batch);
    print_axes(&out, "row", &plan->rows);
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

void pb_explain_schedule(pb_text *text, pb_schedule *schedule) {
    int32_t plan_count = 0;
    PB_EACH (action, schedule->actions) {
        if (action->plan) {
            pb_print(text, "plan %d: %s  %s", plan_count++,
                     pb_skeleton_name(action->plan->skeleton),
                     pb_as_comment(text->arena, action->label));
            print_plan(text, schedule, action->plan);
            continue;
        }
        pb_print(text, "%s", step_kinds[action->kind]);
        if (action->from != PB_NO_STORAGE) {
            pb_print(text, "%s %s", action->kind >= PB_STEP_BRANCH ? " on" : "",
                     storage_name(schedule, action->from));
        }
        if (action->kind == PB_STEP_COPY) {
            pb_print(text, " to %s", storage_name(schedule, action->to));
        } else if (action->kind == PB_STEP_BRANCH) {
            pb_print(text, ": the next %d, or the %d after", action->lengths[0],
                     action->lengths[1]);
        } else if (action->kind == PB_STEP_LOOP) {
            pb_print(text, ": the next %d", action->lengths[0]);
        }
        pb_print(text, "  %s", pb_as_comment(text->arena, action->label));
    }
}

/* ---- Memory ---- */

void pb_explain_memory(pb_text *text, const pb_schedule *schedule, const pb_memory_plan *plan) {
    int64_t workspace = 0;
    int64_t most_alive = 0;
    PB_EACH (allocation, plan->workspace.allocations) {
        pb_print(text, "%s: %" PRId64 " bytes at offset %" PRId64 ", from step %d to step %d\n",
                 storage_name(schedule, allocation->storage), allocation->typical_bytes,
                 allocation->typical_offset, allocation->first_step, allocation->last_step);
        int64_t alive = 0;
        PB_EACH (other, plan->workspace.allocations) {
            if (other->first_step <= allocation->first_step &&
                other->last_step >= allocation->first_step) {
                alive += other->typical_bytes;
            }
        }
        most_alive = pb_larger(most_alive, alive);
        workspace = pb_larger(workspace, allocation->typical_offset + allocation->typical_bytes);
    }
    pb_print(text,
             "workspace: %" PRId64 " bytes, of which at most %" PRId64 " are in use at once\n\n",
             workspace, most_alive);
    for (int32_t i = 0; i < plan->steps.count; i++) {
        pb_print(text, "step %d: %s", i, step_kinds[plan->steps.items[i].kind]);
        PB_EACH (earlier, plan->dependencies[i]) {
            pb_print(text, ", after step %d", *earlier);
        }
        pb_print(text, "  %s", pb_as_comment(text->arena, plan->steps.items[i].label));
    }
}
