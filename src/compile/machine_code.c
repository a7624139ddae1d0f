/* From a target's kernel sources to the program's modules. */
#include "compile/compilation.h"

#include "codegen/build.h"
#include "compile/dump.h"
#include "compile/library.h"

/* Enters the kernels in the program, and gives their sources and then the microkernels'. */
static pb_kernel_source_vector declare_kernels(pb_compilation *compilation,
                                               pb_target_build *build) {
    pb_arena *lasting = &compilation->program->arena;
    pb_kernel_source_vector sources = {0};
    PB_EACH (kernel, build->emitted.kernels) {
        PB_PUSH(lasting, build->code.kernels,
                {pb_duplicate_string(lasting, kernel->symbol),
                 build->target->backend->link ? 0 : sources.count, kernel->traits});
        PB_PUSH(compilation->arena, sources, *kernel);
    }
    PB_EACH (microkernel, build->emitted.microkernels) {
        PB_PUSH(compilation->arena, sources, *microkernel);
    }
    return sources;
}

void pb_build_machine_code(pb_compilation *compilation, pb_target_build *build) {
    pb_arena *arena = compilation->arena;
    pb_program *program = compilation->program;
    const pb_backend *backend = build->target->backend;
    pb_library *library = backend == &pb_cpu_backend ? compilation->library : NULL;
    if (library) {
        pb_library_rename(library, build->target, &build->emitted);
    }
    pb_kernel_source_vector sources = declare_kernels(compilation, build);
    int32_t count = sources.count;
    pb_dump_kernels(compilation, build, sources, NULL);
    const pb_bytes *codes =
        pb_build_kernels(arena, build->target, compilation->options, sources, !library);
    pb_dump_kernels(compilation, build, sources, codes);
    if (library) {
        pb_library_add(library, &build->emitted, codes);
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
