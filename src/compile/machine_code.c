/* From a target's kernel sources to the program's modules. */
#include "compile/compilation.h"

#include "codegen/build.h"
#include "compile/dump.h"
#include "compile/library.h"

void pb_build_machine_code(pb_compilation *compilation, pb_target_build *build) {
    pb_arena *arena = compilation->arena;
    pb_program *program = compilation->program;
    const pb_backend *backend = build->target->backend;
    int32_t count = build->emitted.kernels.count;
    const char **sources = PB_NEW(arena, const char *, count);
    const char **labels = PB_NEW(arena, const char *, count);
    pb_library *library = backend == &pb_cpu_backend ? compilation->library : NULL;
    for (int32_t i = 0; i < count; i++) {
        pb_kernel_source *kernel = &build->emitted.kernels.items[i];
        if (library) {
            pb_library_rename(library, build->target, kernel);
        }
        sources[i] = kernel->text;
        labels[i] = kernel->label;
        PB_PUSH(&program->arena, build->code.kernels,
                {pb_duplicate_string(&program->arena, kernel->symbol), backend->link ? 0 : i,
                 kernel->traits});
    }
    pb_dump_kernels(compilation, build, NULL);
    const pb_bytes *codes =
        pb_build_kernels(arena, build->target, compilation->options, sources, labels, count);
    pb_dump_kernels(compilation, build, codes);
    for (int32_t i = 0; library && i < count; i++) {
        library->members.items[library->members.count - count + i].object = codes[i];
    }
    pb_bytes whole;
    if (backend->link && count > 0) {
        pb_buffer linked;
        pb_raise_if(arena, backend->link(build->target, codes, count, &linked));
        whole = (pb_bytes){pb_adopt(arena, linked.data), linked.size};
        codes = &whole;
        count = 1;
    }
    for (int32_t i = 0; i < count; i++) {
        PB_PUSH(&program->arena, build->code.modules,
                {pb_duplicate(&program->arena, codes[i].data, codes[i].size, 1), codes[i].size});
    }
}
