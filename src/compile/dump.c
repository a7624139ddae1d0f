/* The option "dump": the graph after each pass that changes it, and then, in a folder for each
 * target, the schedule, the memory plan and each kernel's source and machine code. */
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
static void write_file(pb_compilation *compilation, const char *folder, const char *name,
                       pb_bytes contents) {
    pb_arena *arena = compilation->arena;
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
    pb_graph_print(&text, graph, false);
    if (!compilation->last_dump || strcmp(compilation->last_dump, pb_text_string(&text)) != 0) {
        compilation->last_dump = pb_text_string(&text);
        const char *path = pb_format(text.arena, "%s/%02d-%s.txt", compilation->dump_folder,
                                     compilation->dump_count++, pass);
        pb_file_set_add_generated(text.arena, &compilation->files, path, "a part of the dump",
                                  "pb graph ");
        pb_raise_if(text.arena, pb_file_replace(path, &(pb_bytes){text.data, text.size}, 1, false));
    }
}

/* A label as a line comment, with nothing in it that could end or continue the line. */
static const char *as_comment(pb_arena *arena, const char *label) {
    char *safe = pb_duplicate_string(arena, label);
    for (char *letter = safe; *letter; letter++) {
        if ((unsigned char)*letter < ' ' || *letter == '\\' || *letter == '?') {
            *letter = '_';
        }
    }
    return pb_format(arena, "// %s\n", safe);
}

static const char *folder_of(pb_compilation *compilation, const pb_target *target) {
    return pb_format(compilation->arena, "%s/%s-%s", compilation->dump_folder,
                     target->backend->name, target->architecture);
}

static void print_plan(pb_text *text, pb_schedule *schedule, const pb_plan *plan) {
    static const char *const names[] = {"batch", "rows", "columns", "inner", "depth"};
    const pb_axes *groups[] = {&plan->batch, &plan->rows, &plan->columns, &plan->inner,
                               &plan->depth};
    pb_print(text, "%s", pb_skeleton_name(plan->skeleton));
    for (int32_t i = 0; i < PB_COUNT(groups); i++) {
        if (groups[i]->extents.rank > 0) {
            pb_print(text, " %s=%s", names[i],
                     pb_tuple_format(schedule->indices, &groups[i]->extents));
        }
    }
    PB_EACH (buffer, plan->line_buffers) {
        pb_print(text, " line_buffer=%s",
                 pb_tuple_format(schedule->indices, &buffer->axes.extents));
    }
    for (int32_t i = 0; i < plan->visible.count; i++) {
        pb_print(text, " visible=(%s >= 0)",
                 pb_index_format(schedule->indices, plan->visible.conditions[i]));
    }
    pb_print(text, " terms=%d stores=%d", pb_plan_terms(&schedule->terms, plan).count,
             plan->stores.count + plan->row_stores.count);
}

void pb_dump_schedule(pb_compilation *compilation, pb_schedule *schedule, int32_t entry) {
    static const char *const kinds[] = {"launch", "copy", "check", "read", "branch", "loop"};
    if (!compilation->dump_folder) {
        return;
    }
    pb_text text = {.arena = compilation->arena};
    PB_EACH (action, schedule->actions) {
        if (action->plan) {
            print_plan(&text, schedule, action->plan);
        } else {
            pb_print(&text, "%s", kinds[action->kind]);
        }
        pb_print(&text, "  %s", as_comment(text.arena, action->label));
    }
    write_file(compilation, folder_of(compilation, schedule->target),
               pb_format(text.arena, "schedule-%d.txt", entry), bytes_of(pb_text_string(&text)));
}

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
                 as_comment(text.arena, draft->action->label));
    }
    write_file(compilation, folder_of(compilation, schedule->target),
               pb_format(text.arena, "launches-%d.txt", entry), bytes_of(pb_text_string(&text)));
}

void pb_dump_memory(pb_compilation *compilation, const pb_schedule *schedule,
                    const pb_memory_plan *plan, int32_t entry) {
    if (!compilation->dump_folder) {
        return;
    }
    pb_text text = {.arena = compilation->arena};
    int64_t workspace = 0;
    int64_t peak = 0;
    PB_EACH (allocation, plan->workspace.allocations) {
        pb_print(&text, "offset=%" PRId64 " bytes=%" PRId64 " steps=%d..%d\n",
                 allocation->typical_offset, allocation->typical_bytes, allocation->first_step,
                 allocation->last_step);
        int64_t alive = 0;
        PB_EACH (other, plan->workspace.allocations) {
            if (other->first_step <= allocation->first_step &&
                other->last_step >= allocation->first_step) {
                alive += other->typical_bytes;
            }
        }
        peak = pb_larger(peak, alive);
        workspace = pb_larger(workspace, allocation->typical_offset + allocation->typical_bytes);
    }
    pb_print(&text, "workspace=%" PRId64 " most_alive=%" PRId64 "\n", workspace, peak);
    write_file(compilation, folder_of(compilation, schedule->target),
               pb_format(text.arena, "memory-%d.txt", entry), bytes_of(pb_text_string(&text)));
}

void pb_dump_kernels(pb_compilation *compilation, const pb_target_build *build,
                     const pb_bytes *codes) {
    if (!compilation->dump_folder) {
        return;
    }
    pb_arena *arena = compilation->arena;
    const pb_backend *backend = build->target->backend;
    const char *folder = folder_of(compilation, build->target);
    for (int32_t i = 0; i < build->emitted.kernels.count; i++) {
        const pb_kernel_source *kernel = &build->emitted.kernels.items[i];
        const char *suffix = codes ? backend->code_suffix : backend->source_suffix;
        write_file(compilation, folder, pb_format(arena, "%03d-%s%s", i, kernel->symbol, suffix),
                   codes ? codes[i]
                         : bytes_of(pb_format(arena, "%s%s", as_comment(arena, kernel->label),
                                              kernel->text)));
    }
}
