/* The option "dump": the graph after each pass that changes it, and then, in a folder for each
 * target, the result of each later step, down to each kernel's source and machine code. */
#include "compile/dump.h"

#include <inttypes.h>
#include <string.h>

#include "base/integer.h"
#include "graph/text/text_form.h"
#include "platform/file.h"
#include "platform/folder.h"

static void make_folder(pb_compilation *compilation, const char *folder) {
    const unsigned as_the_umask_allows = 0777;
    pb_raise_if(compilation->arena, pb_folder_make(folder, as_the_umask_allows));
}

void pb_dump_start(pb_compilation *compilation) {
    if (compilation->dump_folder) {
        make_folder(compilation, compilation->dump_folder);
    }
}

/* Into a target's folder, which is pb's own. */
static void write_file(pb_compilation *compilation, const pb_target *target, const char *name,
                       pb_bytes contents) {
    pb_arena *arena = compilation->arena;
    const char *folder = pb_format(arena, "%s/%s-%s", compilation->dump_folder,
                                   target->backend->name, target->architecture);
    const char *path = pb_format(arena, "%s/%s", folder, name);
    make_folder(compilation, folder);
    pb_file_set_check_output(arena, compilation->files, path);
    pb_raise_if(arena, pb_file_replace(path, &contents, 1, false));
}

static pb_bytes bytes_of(const char *string) {
    return (pb_bytes){string, strlen(string)};
}

void pb_dump_graph(pb_compilation *compilation, const char *pass, const pb_graph *graph) {
    if (!compilation->dump_folder) {
        return;
    }
    pb_text text = {.arena = compilation->arena};
    pb_graph_print(&text, graph, false, NULL);
    if (!compilation->last_dump || strcmp(compilation->last_dump, pb_text_string(&text)) != 0) {
        compilation->last_dump = pb_text_string(&text);
        const char *path = pb_format(text.arena, "%s/%02d-%s.txt", compilation->dump_folder,
                                     compilation->dump_count++, pass);
        pb_file_set_add_generated(text.arena, &compilation->files, path, "a part of the dump",
                                  "pb graph ");
        pb_raise_if(text.arena, pb_file_replace(path, &(pb_bytes){text.data, text.size}, 1, false));
    }
}

/* As "name-0.txt" for the first entry point. */
static void write_result(pb_compilation *compilation, const pb_target *target, const char *name,
                         int32_t entry, const pb_text *text) {
    write_file(compilation, target, pb_format(text->arena, "%s-%d.txt", name, entry),
               bytes_of(pb_text_string(text)));
}

/* ---- Layout and fusion, as notes on the graph ---- */

static const char *const before_the_run[] = {
    [PB_GENERATED] = "generated where it is read",
    [PB_PREPARED] = "prepared from weights",
    [PB_RUN_TIME] = NULL,
};

static const char *layout_note(const pb_graph *graph, const pb_layout_plan *layout,
                               pb_value value) {
    const pb_node *node = pb_node_at(graph, value);
    if (layout->compute_times[value] != PB_RUN_TIME || node->kind == PB_NODE_VIEW || !node->type) {
        return before_the_run[layout->compute_times[value]];
    }
    int32_t order[PB_MAX_RANK];
    pb_layout_order(graph, &node->shape, &layout->layouts[value], order);
    pb_text note = {.arena = graph->arena};
    pb_print(&note, "if stored, as %s", pb_type_name(layout->storage_types[value]));
    for (int32_t i = 0; i < node->shape.rank; i++) {
        pb_print(&note, "%s %d", i ? "," : " with axes in the order", order[i]);
    }
    return pb_text_string(&note);
}

void pb_dump_text(pb_compilation *compilation, const pb_target *target, const char *name,
                  const pb_text *text) {
    if (compilation->dump_folder) {
        write_file(compilation, target, name, bytes_of(pb_text_string(text)));
    }
}

void pb_dump_layout(pb_compilation *compilation, const pb_target_build *build,
                    const pb_layout_plan *layout) {
    if (!compilation->dump_folder) {
        return;
    }
    const char **notes = PB_NEW(compilation->arena, const char *, build->graph->nodes.count);
    for (pb_value value = 1; value < build->graph->nodes.count; value++) {
        notes[value] = layout_note(build->graph, layout, value);
    }
    pb_text text = {.arena = compilation->arena};
    pb_graph_print(&text, build->graph, false, notes);
    pb_dump_text(compilation, build->target, "layout.txt", &text);
}

/* `plan_numbers` is by group. */
static const char *fusion_note(const pb_fusion *fusion, const int32_t *plan_numbers,
                               pb_value value) {
    pb_arena *arena = fusion->input.arena;
    const pb_group *group = fusion->stored.members[value].group;
    pb_storage home = fusion->stored.homes[value].storage;
    if (fusion->input.layout.compute_times[value] != PB_RUN_TIME) {
        return before_the_run[fusion->input.layout.compute_times[value]];
    }
    if (group && fusion->plans[group->number]) {
        return pb_format(arena, "computed in plan %d", plan_numbers[group->number]);
    }
    return home ? pb_format(arena, "lies in %s", pb_storage_name(fusion->schedule, home))
                : "left to its readers";
}

static const char *const *fusion_notes(const pb_fusion *fusion) {
    pb_arena *arena = fusion->input.arena;
    int32_t *plan_numbers = PB_NEW(arena, int32_t, fusion->stored.groups.count);
    int32_t plan_count = 0;
    PB_EACH (group, fusion->order) {
        plan_numbers[(*group)->number] = plan_count;
        plan_count += fusion->plans[(*group)->number] != NULL;
    }
    const char **notes = PB_NEW(arena, const char *, fusion->input.graph->nodes.count);
    for (pb_value value = 1; value < fusion->input.value_count; value++) {
        notes[value] = fusion->input.live[value] ? fusion_note(fusion, plan_numbers, value) : NULL;
    }
    PB_EACH (group, fusion->order) {
        PB_EACH (write, fusion->stored.writes.items[(*group)->number]) {
            notes[write->value] = pb_format(arena, "%s, %s to %s", notes[write->value],
                                            (*group)->kind == PB_GROUP_COPY ? "copied" : "written",
                                            pb_storage_name(fusion->schedule, write->storage));
        }
    }
    return notes;
}

void pb_dump_fusion(pb_compilation *compilation, const pb_fusion *fusion, int32_t entry) {
    if (compilation->dump_folder) {
        pb_text values = {.arena = compilation->arena};
        pb_graph_print(&values, fusion->input.graph, false, fusion_notes(fusion));
        write_result(compilation, fusion->schedule->target, "fusion", entry, &values);
        pb_text actions = {.arena = compilation->arena};
        pb_schedule_print(&actions, fusion->schedule);
        write_result(compilation, fusion->schedule->target, "schedule", entry, &actions);
    }
}

/* ---- Steps and kernels ---- */

void pb_dump_launches(pb_compilation *compilation, const pb_schedule *schedule, pb_drafts drafts,
                      int32_t entry) {
    if (!compilation->dump_folder) {
        return;
    }
    pb_text text = {.arena = compilation->arena};
    PB_EACH (draft, drafts) {
        const pb_choice *choice = draft->launch.choice;
        if (!choice) {
            continue;
        }
        pb_print(&text, "step %d: kernel %03d, grid %s: ", (int)(draft - drafts.items),
                 draft->launch.kernel, pb_index_format(schedule->indices, draft->launch.tasks));
        if (choice->part_of && choice->part_of != choice->configuration.method) {
            pb_print(&text, "for %s, ", choice->part_of->name);
        }
        pb_print(&text, "%s  %s", pb_configuration_format(text.arena, choice->configuration),
                 pb_as_comment(text.arena, draft->action->label));
    }
    write_result(compilation, schedule->target, "launches", entry, &text);
}

static void print_workspace(pb_text *text, const pb_schedule *schedule,
                            const pb_workspace *workspace) {
    int64_t bytes = 0;
    int64_t most_alive = 0;
    PB_EACH (allocation, workspace->allocations) {
        pb_print(text, "%s: %" PRId64 " bytes at offset %" PRId64 ", from step %d to step %d\n",
                 pb_storage_name(schedule, allocation->storage), allocation->typical_bytes,
                 allocation->typical_offset, allocation->first_step, allocation->last_step);
        int64_t alive = 0;
        PB_EACH (other, workspace->allocations) {
            if (other->first_step <= allocation->first_step &&
                other->last_step >= allocation->first_step) {
                alive += other->typical_bytes;
            }
        }
        most_alive = pb_larger(most_alive, alive);
        bytes = pb_larger(bytes, allocation->typical_offset + allocation->typical_bytes);
    }
    pb_print(text,
             "workspace: %" PRId64 " bytes, of which at most %" PRId64 " are in use at once\n\n",
             bytes, most_alive);
}

void pb_dump_memory(pb_compilation *compilation, const pb_schedule *schedule, pb_drafts drafts,
                    const pb_memory_plan *plan, int32_t entry) {
    if (!compilation->dump_folder) {
        return;
    }
    pb_text text = {.arena = compilation->arena};
    print_workspace(&text, schedule, &plan->workspace);
    for (int32_t i = 0; i < drafts.count; i++) {
        const pb_action *action = drafts.items[i].action;
        pb_print(&text, "step %d: %s", i, pb_step_kind_names[action->kind]);
        PB_EACH (earlier, plan->dependencies[i]) {
            pb_print(&text, ", after step %d", *earlier);
        }
        pb_print(&text, "  %s", pb_as_comment(text.arena, action->label));
    }
    write_result(compilation, schedule->target, "memory", entry, &text);
}

void pb_dump_kernels(pb_compilation *compilation, const pb_target_build *build,
                     pb_kernel_source_vector sources, const pb_bytes *codes) {
    if (!compilation->dump_folder) {
        return;
    }
    pb_arena *arena = compilation->arena;
    const pb_backend *backend = build->target->backend;
    for (int32_t i = 0; i < sources.count; i++) {
        const pb_kernel_source *kernel = &sources.items[i];
        if (codes && codes[i].size == 0) {
            continue;
        }
        const char *suffix = codes ? backend->code_suffix : backend->source_suffix;
        write_file(compilation, build->target,
                   pb_format(arena, "%03d-%s%s", i, kernel->symbol, suffix),
                   codes ? codes[i]
                         : bytes_of(pb_format(arena, "%s%s", pb_as_comment(arena, kernel->label),
                                              kernel->text)));
    }
}
