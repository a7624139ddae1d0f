/* Loading a target on a GPU: its modules, and the constants that its steps use, which lie side by
 * side in one allocation. */
#include "gpu/run/image.h"

#include <stdlib.h>

#include "base/integer.h"
#include "gpu/run/device.h"

enum {
    CONSTANT_ALIGNMENT = 256 /* what a driver's own allocations have: whole L2 lines */
};

pb_error *pb_gpu_check(const pb_gpu_vendor *vendor, int status, const char *action) {
    if (status == 0) {
        return NULL;
    }
    return pb_error_new(status == PB_GPU_OUT_OF_MEMORY ? PB_OUT_OF_MEMORY : PB_DEVICE,
                        "%s could not %s: %s (status %d)", vendor->name, action,
                        vendor->explain(status), status);
}

pb_error *pb_gpu_enter(const pb_gpu_image *image) {
    return pb_gpu_check(image->vendor, image->calls->push_context(image->context), "use the GPU");
}

pb_error *pb_gpu_leave(const pb_gpu_image *image, pb_error *error) {
    void *context;
    image->calls->pop_context(&context);
    return error;
}

pb_error *pb_gpu_take_memory(const pb_gpu_image *image, size_t size, void **memory) {
    *memory = NULL;
    int status = image->calls->allocate(memory, size ? size : 1);
    if (status == PB_GPU_OUT_OF_MEMORY) {
        return pb_error_new(PB_OUT_OF_MEMORY,
                            "GPU %d cannot give %zu more bytes (%s); free some, or use smaller "
                            "shapes or a narrower precision",
                            image->ordinal, size, image->vendor->explain(status));
    }
    return pb_gpu_check(image->vendor, status, "allocate memory");
}

static pb_error *load_kernel(pb_gpu_image *image, int32_t number) {
    const pb_program_kernel *kernel = &image->target->kernels.items[number];
    const void *code = image->target->modules.items[kernel->module].data;
    void **module = &image->modules[kernel->module];
    void **function = &image->functions[number];
    int status = *module ? 0 : image->calls->load_module(module, code);
    PB_RETURN_IF_ERROR(pb_gpu_check(image->vendor, status, "load the kernels"));
    status = image->calls->get_function(function, *module, kernel->symbol);
    PB_RETURN_IF_ERROR(pb_gpu_check(image->vendor, status, "find a kernel"));
    status = image->vendor->prepare ? image->vendor->prepare(*function, &kernel->traits) : 0;
    return pb_gpu_check(image->vendor, status, "give a kernel its shared memory");
}

/* A driver without conditional nodes could not link the kernels that decide for them. */
static pb_error *load_kernels(pb_gpu_image *image) {
    PB_EACH (routine, image->target->routines) {
        PB_EACH (step, routine->steps) {
            bool launches =
                step->kind == PB_STEP_LAUNCH || (image->conditionals && pb_step_has_decision(step));
            if (launches && !image->functions[step->launch.kernel]) {
                PB_RETURN_IF_ERROR(load_kernel(image, step->launch.kernel));
            }
        }
    }
    return NULL;
}

static size_t padded_size(pb_bytes constant) {
    return (size_t)pb_round_up((int64_t)constant.size, CONSTANT_ALIGNMENT);
}

/* On a stream of its own, because the default one would wait for the caller's other work. */
static pb_error *upload_constants(pb_gpu_image *image, const pb_program *program, const bool *used,
                                  void **addresses) {
    size_t total = 0;
    for (int32_t i = 0; i < program->constants.count; i++) {
        total += used[i] ? padded_size(program->constants.items[i]) : 0;
    }
    PB_RETURN_IF_ERROR(pb_gpu_take_memory(image, total, &image->constants));

    void *stream = NULL;
    int status = image->calls->create_stream(&stream, PB_GPU_STREAM_NON_BLOCKING);
    PB_RETURN_IF_ERROR(pb_gpu_check(image->vendor, status, "create a stream"));
    char *next = image->constants;
    for (int32_t i = 0; status == 0 && i < program->constants.count; i++) {
        pb_bytes constant = program->constants.items[i];
        if (used[i]) {
            addresses[i] = next;
            status =
                constant.size ? image->calls->copy(next, constant.data, constant.size, stream) : 0;
            next += padded_size(constant);
        }
    }
    int waited = image->calls->wait_for_stream(stream);
    image->calls->destroy_stream(stream);
    return pb_gpu_check(image->vendor, status ? status : waited, "upload the weights");
}

static pb_error *fill_image(pb_gpu_image *image, const pb_program *program, bool *used,
                            void **constants) {
    int status = image->calls->get_device(&image->device, image->ordinal);
    void *context = NULL;
    status = status ? status : image->calls->retain_context(&context, image->device);
    PB_RETURN_IF_ERROR(pb_gpu_check(image->vendor, status, "open the GPU"));
    image->context = context;

    pb_target_mark_constants(image->target, used);
    PB_RETURN_IF_ERROR(pb_gpu_enter(image));
    pb_error *error = load_kernels(image);
    return pb_gpu_leave(image, error ? error : upload_constants(image, program, used, constants));
}

pb_error *pb_gpu_load(const pb_gpu_vendor *vendor, int32_t ordinal, const pb_program *program,
                      const pb_program_target *target, void **constants, pb_image **result) {
    *result = NULL;
    size_t handles = (size_t)target->modules.count + (size_t)target->kernels.count;
    pb_gpu_image *image = calloc(1, sizeof *image + handles * sizeof(void *));
    if (!image) {
        return pb_out_of_memory();
    }
    *image = (pb_gpu_image){vendor, vendor->calls, target, ordinal};
    if (vendor->conditionals && vendor->conditionals->are_available()) {
        image->conditionals = vendor->conditionals;
    }
    image->functions = image->modules + target->modules.count;
    bool *used = calloc((size_t)program->constants.count + 1, sizeof *used);
    pb_error *error = used ? fill_image(image, program, used, constants) : pb_out_of_memory();
    free(used);
    if (error) {
        pb_gpu_unload((pb_image *)image);
        return error;
    }
    *result = (pb_image *)image;
    return NULL;
}

void pb_gpu_unload(pb_image *handle) {
    pb_gpu_image *image = (pb_gpu_image *)handle;
    if (!image) {
        return;
    }
    if (image->context && image->calls->push_context(image->context) == 0) {
        for (int32_t i = 0; i < image->target->modules.count; i++) {
            if (image->modules[i]) {
                image->calls->unload_module(image->modules[i]);
            }
        }
        if (image->constants) {
            image->calls->release(image->constants);
        }
        pb_gpu_leave(image, NULL);
    }
    if (image->context) {
        image->calls->release_context(image->device);
    }
    free(image);
}
