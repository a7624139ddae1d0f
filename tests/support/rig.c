#include "support/rig.h"

#include <string.h>

#include "base/text.h"
#include "codegen/embedded.h"
#include "cuda/compile/nvrtc.h"

cuda_rig *rig_new(pb_arena *arena) {
    cuda_rig *rig = PB_NEW(arena, cuda_rig, 1);
    rig->arena = arena;
    rig->slot_count = 1; /* slot 0 holds 0 */
    rig->frame = (pb_frame){rig->values};
    rig->frame.bases[PB_REGION_INPUT] = rig->buffers;
    rig->frame.bases[PB_REGION_CONSTANT] = rig->constants;
    return rig;
}

pb_slot rig_slot(cuda_rig *rig, int64_t value) {
    assert_true(rig->slot_count < RIG_SLOTS);
    rig->values[rig->slot_count] = value;
    return rig->slot_count++;
}

pb_place rig_buffer(cuda_rig *rig, int32_t number) {
    return (pb_place){PB_REGION_INPUT, number, rig_slot(rig, 0)};
}

static void append_embedded(pb_text *source, const char *path) {
    for (const pb_embedded_file *file = pb_embedded_files; file->path; file++) {
        if (strcmp(file->path, path) == 0) {
            pb_print(source, "%s", file->text);
        }
    }
}

int32_t rig_kernel(cuda_rig *rig, const char *body, pb_kernel_traits traits) {
    pb_device_info info;
    assert_ok(pb_cuda_driver.describe(0, &info));
    bool is_hopper = strcmp(info.architecture, "sm_90") == 0;
    pb_text source = {rig->arena};
    append_embedded(&source, "cuda/kernels/instructions.cuh");
    pb_print(&source,
             "#define KERNEL kernel\n"
             "struct arguments { unsigned *to; const unsigned *from; long long number; };\n"
             "extern \"C\" __global__ void KERNEL(arguments a) {\n"
             "    auto [to, from, number] = a;\n"
             "    int thread = thread_id();\n"
             "    unsigned *shared = (unsigned *)shared_memory();\n"
             "    %s\n"
             "}\n",
             body);

    pb_buffer code;
    assert_ok(pb_nvrtc_compile(pb_text_string(&source), is_hopper ? "sm_90a" : info.architecture,
                               &code, NULL));
    pb_program_target *target = &rig->target;
    PB_PUSH(rig->arena, target->modules, {pb_adopt(rig->arena, code.data), code.size});
    PB_PUSH(rig->arena, target->kernels, {"kernel", target->modules.count - 1, traits});
    return target->kernels.count - 1;
}

pb_step *rig_launch(cuda_rig *rig, int32_t kernel, pb_slot blocks, pb_place to, pb_place from,
                    pb_slot number) {
    pb_slot one = rig_slot(rig, 1);
    pb_step step = {PB_STEP_LAUNCH, "layer", {kernel, {blocks, one, one}}};
    pb_argument integer = {PB_ARGUMENT_INTEGER};
    PB_PUSH(rig->arena, integer.slots, number);
    PB_PUSH(rig->arena, step.launch.arguments, {PB_ARGUMENT_POINTER, to});
    PB_PUSH(rig->arena, step.launch.arguments, {PB_ARGUMENT_POINTER, from});
    PB_PUSH(rig->arena, step.launch.arguments, integer);
    PB_PUSH(rig->arena, rig->routine.steps, step);
    return &rig->routine.steps.items[rig->routine.steps.count - 1];
}

static void close_rig(void *resource) {
    cuda_rig *rig = resource;
    pb_cuda_driver.close(rig->queue);
    pb_cuda_driver.unload(rig->image);
}

pb_error *rig_open(cuda_rig *rig) {
    PB_PUSH(rig->arena, rig->target.routines, rig->routine);
    pb_defer(rig->arena, close_rig, rig);
    PB_RETURN_IF_ERROR(
        pb_cuda_driver.load(0, &rig->program, &rig->target, rig->constants, &rig->image));
    return pb_cuda_driver.open(rig->image, 0, (pb_external_pool){0}, &rig->queue);
}

typedef struct rig_memory {
    pb_queue *queue;
    void *address;
} rig_memory;

static void release_memory(void *resource) {
    const rig_memory *memory = resource;
    pb_cuda_driver.release(memory->queue, memory->address);
}

void *rig_allocate(cuda_rig *rig, const uint32_t *words, size_t count) {
    rig_memory *memory = PB_NEW(rig->arena, rig_memory, 1);
    memory->queue = rig->queue;
    assert_ok(pb_cuda_driver.allocate(rig->queue, count * sizeof *words, &memory->address));
    pb_defer(rig->arena, release_memory, memory);
    if (words) {
        assert_ok(pb_cuda_driver.copy(rig->queue, memory->address, words, count * sizeof *words));
        assert_ok(pb_cuda_driver.wait(rig->queue));
    }
    return memory->address;
}

uint32_t rig_read(cuda_rig *rig, const void *memory, size_t position) {
    uint32_t word = 0;
    assert_ok(
        pb_cuda_driver.copy(rig->queue, &word, (const uint32_t *)memory + position, sizeof word));
    assert_ok(pb_cuda_driver.wait(rig->queue));
    return word;
}

pb_error *rig_enqueue(cuda_rig *rig) {
    rig->frame.version++;
    return pb_cuda_driver.execute(rig->queue, &rig->frame, &rig->routine, 0,
                                  rig->routine.steps.count);
}

pb_error *rig_run(cuda_rig *rig) {
    PB_RETURN_IF_ERROR(rig_enqueue(rig));
    return pb_cuda_driver.wait(rig->queue);
}
