/* The option "dump": the graph after each pass that changes it, and then, in a folder for each
 * target, the result of each later step, down to each kernel's source and machine code. */
#include "compile/dump.h"

#include <string.h>

#include "compile/explain.h"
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

void pb_dump_layout(pb_compilation *compilation, const pb_target_build *build,
                    const pb_layout_plan *layout) {
    if (compilation->dump_folder) {
        pb_text text = {.arena = compilation->arena};
        pb_explain_layout(&text, build->graph, layout);
        write_file(compilation, build->target, "layout.txt", bytes_of(pb_text_string(&text)));
    }
}

void pb_dump_fusion(pb_compilation *compilation, const pb_fusion *fusion, int32_t entry) {
    if (compilation->dump_folder) {
        pb_text values = {.arena = compilation->arena};
        pb_explain_fusion(&values, fusion);
        write_result(compilation, fusion->schedule->target, "fusion", entry, &values);
        pb_text actions = {.arena = compilation->arena};
        pb_explain_schedule(&actions, fusion->schedule);
        write_result(compilation, fusion->schedule->target, "schedule", entry, &actions);
    }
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
                 pb_as_comment(text.arena, draft->action->label));
    }
    write_result(compilation, schedule->target, "launches", entry, &text);
}

void pb_dump_memory(pb_compilation *compilation, const pb_schedule *schedule,
                    const pb_memory_plan *plan, int32_t entry) {
    if (compilation->dump_folder) {
        pb_text text = {.arena = compilation->arena};
        pb_explain_memory(&text, schedule, plan);
        write_result(compilation, schedule->target, "memory", entry, &text);
    }
}

void pb_dump_kernels(pb_compilation *compilation, const pb_target_build *build,
                     const pb_bytes *codes) {
    if (!compilation->dump_folder) {
        return;
    }
    pb_arena *arena = compilation->arena;
    const pb_backend *backend = build->target->backend;
    for (int32_t i = 0; i < build->emitted.kernels.count; i++) {
        const pb_kernel_source *kernel = &build->emitted.kernels.items[i];
        const char *suffix = codes ? backend->code_suffix : backend->source_suffix;
        write_file(compilation, build->target,
                   pb_format(arena, "%03d-%s%s", i, kernel->symbol, suffix),
                   codes ? codes[i]
                         : bytes_of(pb_format(arena, "%s%s", pb_as_comment(arena, kernel->label),
                                              kernel->text)));
    }
}
