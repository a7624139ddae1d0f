/* The compiler's pipeline: pb_compile_for names every step, from top to bottom. */
#include "compile/compilation.h"

#include "compile/dump.h"
#include "fuse/fuse.h"
#include "layout/layout.h"
#include "passes/passes.h"
#include "quantize/quantize.h"

static void finish_program(pb_compilation *compilation, pb_metadata metadata,
                           const pb_text *quantization) {
    pb_program *program = compilation->program;
    PB_EACH (entry, metadata) {
        pb_metadata_set(&program->arena, &program->metadata, entry->key, entry->value);
    }
    program->files = pb_file_set_copy(&program->arena, compilation->files);
    if (quantization->size > 0) {
        program->quantization = pb_duplicate_string(&program->arena, pb_text_string(quantization));
    }
    pb_program_verify(compilation->arena, program, PB_INTERNAL);
}

static pb_target_build start_target(pb_compilation *compilation, const pb_target *target) {
    pb_arena *arena = &compilation->program->arena;
    pb_program_target code = {pb_duplicate_string(arena, target->name), target->backend->name,
                              pb_duplicate_string(arena, target->architecture),
                              pb_duplicate_string(arena, target->toolchain),
                              target->minimum_driver};
    return (pb_target_build){target, .code = code};
}

static void finish_target(pb_compilation *compilation, pb_target_build *build) {
    build->code.counter_bytes = build->emitted.counter_bytes;
    PB_PUSH(&compilation->program->arena, compilation->program->targets, build->code);
}

void pb_compile_for(pb_compilation *compilation, const pb_graph *graph, pb_target_vector targets) {
    pb_text quantization = {.arena = compilation->arena};
    pb_metadata metadata = graph->metadata;
    /* Graph to graph, for all targets alike. */
    if (compilation->is_outermost) {
        graph = pb_run_passes(compilation, graph);
        if (pb_asks_to_quantize(compilation->arena, compilation->options)) {
            graph = pb_quantize(graph, compilation->options, &quantization);
            graph = pb_run_passes(compilation, graph);
        }
        pb_tune(compilation, graph, targets);
    }

    compilation->program = pb_program_new(compilation->arena);
    pb_declare_interface(compilation, graph);
    PB_EACH (target, targets) {
        pb_target_build build = start_target(compilation, target);

        /* Graph to graph, for this target. */
        const pb_graph *fitted = pb_split_transforms(graph, target->fourier_bytes);
        pb_dump_graph(compilation, "split-transforms", fitted);
        fitted = pb_interleave_pairs(fitted);
        pb_dump_graph(compilation, "interleave-pairs", fitted);

        /* How values lie in memory. */
        build.graph = pb_choose_formats(fitted, target);
        pb_dump_graph(compilation, "choose-formats", build.graph);
        build.graph = pb_carry_operands(build.graph, target);
        pb_dump_graph(compilation, "carry-operands", build.graph);
        build.graph = pb_split_upsampled_windows(build.graph, target);
        pb_dump_graph(compilation, "upsampled-windows", build.graph);
        build.graph = pb_cut_interleaved_rows(build.graph);
        pb_dump_graph(compilation, "interleaved-rows", build.graph);
        build.graph = pb_copy_operands(build.graph, target);
        pb_dump_graph(compilation, "copy-operands", build.graph);
        pb_layout_plan layout = pb_plan_layout(build.graph, target);
        pb_dump_layout(compilation, &build, &layout);

        /* Which kernels there are, their source, and the steps that launch them. */
        PB_EACH (entry, build.graph->entries) {
            int32_t number = build.code.routines.count;
            pb_fusion fusion = pb_fuse(build.graph, entry, &layout, target);
            pb_dump_fusion(compilation, &fusion, number);
            pb_schedule *schedule = fusion.schedule;
            pb_drafts drafts = pb_generate_kernels(schedule, number, &build.emitted);
            pb_dump_launches(compilation, schedule, drafts, number);
            pb_memory_steps steps = pb_memory_steps_of(schedule, drafts);
            pb_memory_plan memory = {pb_plan_workspace(schedule, steps)};
            memory.dependencies = pb_find_dependencies(schedule, steps, &memory.workspace);
            pb_dump_memory(compilation, schedule, drafts, &memory, number);
            pb_assemble_routine(compilation, &build, schedule, drafts, &memory);
        }

        pb_build_machine_code(compilation, &build);
        pb_prepare_constants(compilation, &build);
        finish_target(compilation, &build);
    }
    pb_declare_folded(compilation, graph);
    pb_finish_constants(compilation, targets);
    finish_program(compilation, metadata, &quantization);
}
