/* A record's values are its grid and then, for each argument, its address and its slots; or a
 * copy's two addresses and size. The kernel's parameter is packed again only when one changes. */
#include <stdlib.h>
#include <string.h>

#include "base/integer.h"
#include "gpu/run/sequence.h"

enum {
    GRID_RANK = 3
};
static const int64_t largest_grid[GRID_RANK] = {INT32_MAX, 65535, 65535};

/* Gives the argument's offset in the parameter, and moves `end` past it. */
static int64_t place_argument(const pb_argument *argument, int64_t *end) {
    bool is_map = argument->kind == PB_ARGUMENT_TENSOR_MAP;
    int64_t offset = is_map ? pb_round_up(*end, PB_TENSOR_MAP_ALIGNMENT) : *end;
    *end = offset + (is_map ? PB_TENSOR_MAP_BYTES : (int64_t)sizeof(int64_t));
    return offset;
}

pb_error *pb_gpu_record_make(const pb_gpu_image *image, const pb_step *step,
                             pb_gpu_record *record) {
    *record = (pb_gpu_record){step};
    int64_t value_count = GRID_RANK;
    int64_t size = 0;
    if (step->kind != PB_STEP_COPY) {
        record->work.function = image->functions[step->launch.kernel];
        record->work.traits = image->target->kernels.items[step->launch.kernel].traits;
        PB_EACH (argument, step->launch.arguments) {
            if (argument->kind == PB_ARGUMENT_TENSOR_MAP && !image->vendor->encode_tensor_map) {
                return pb_error_new(PB_CORRUPT, "%s has no tensor maps", image->vendor->name);
            }
            value_count += 1 + argument->slots.count;
            place_argument(argument, &size);
        }
    }

    /* The driver reads the struct's padding too, and an empty struct has one byte. */
    size = pb_round_up(size + 1, PB_TENSOR_MAP_ALIGNMENT);
    size_t total =
        (size_t)pb_round_up(size + value_count * (int64_t)sizeof(int64_t), PB_TENSOR_MAP_ALIGNMENT);
    char *memory = aligned_alloc(PB_TENSOR_MAP_ALIGNMENT, total);
    if (!memory) {
        return pb_out_of_memory();
    }
    record->work.arguments = memset(memory, 0, total);
    record->values = (int64_t *)(memory + size);
    return NULL;
}

static void note_value(pb_gpu_record *record, int32_t *position, int64_t value) {
    record->is_valid &= record->values[*position] == value;
    record->values[(*position)++] = value;
}

static void note_values(pb_gpu_record *record, const pb_frame *frame) {
    const pb_step *step = record->step;
    int32_t position = 0;
    if (step->kind == PB_STEP_COPY) {
        note_value(record, &position, (intptr_t)pb_frame_address(frame, step->to));
        note_value(record, &position, (intptr_t)pb_frame_address(frame, step->from));
        note_value(record, &position, frame->values[step->value]);
        return;
    }
    for (int32_t axis = 0; axis < GRID_RANK; axis++) {
        note_value(record, &position, frame->values[step->launch.grid[axis]]);
    }
    PB_EACH (argument, step->launch.arguments) {
        if (argument->kind != PB_ARGUMENT_INTEGER) {
            note_value(record, &position, (intptr_t)pb_frame_address(frame, argument->place));
        }
        PB_EACH (slot, argument->slots) {
            note_value(record, &position, frame->values[*slot]);
        }
    }
}

static pb_error *pack_launch(const pb_gpu_image *image, const pb_frame *frame,
                             pb_gpu_record *record) {
    const int64_t *values = record->values;
    record->is_empty = values[0] <= 0 || values[1] <= 0 || values[2] <= 0;
    if (record->is_empty) {
        return NULL;
    }
    for (int32_t axis = 0; axis < GRID_RANK; axis++, values++) {
        int64_t threads = axis == 0 ? pb_larger(record->work.traits.threads, 1) : 1;
        int64_t most = pb_smaller(largest_grid[axis], image->vendor->most_threads / threads);
        if (*values > most) {
            return pb_error_new(PB_LIMIT,
                                "it needs %lld blocks along one axis, and a GPU allows %lld; use "
                                "smaller shapes",
                                (long long)*values, (long long)most);
        }
        record->work.grid[axis] = (uint32_t)*values;
    }

    int64_t end = 0;
    PB_EACH (argument, record->step->launch.arguments) {
        char *field = (char *)record->work.arguments + place_argument(argument, &end);
        if (argument->kind == PB_ARGUMENT_TENSOR_MAP) {
            PB_RETURN_IF_ERROR(
                image->vendor->encode_tensor_map(pb_frame_address(frame, argument->place),
                                                 values + 1, argument->slots.count, field));
        } else {
            memcpy(field, values, sizeof *values);
        }
        values += (argument->kind != PB_ARGUMENT_INTEGER) + argument->slots.count;
    }
    return NULL;
}

void pb_gpu_record_set_handle(pb_gpu_record *record, uint64_t handle) {
    record->decision.handle = handle;
    memcpy(record->work.arguments, &record->decision, sizeof record->decision);
}

pb_error *pb_gpu_record_refresh(const pb_gpu_image *image, const pb_frame *frame,
                                pb_gpu_record *record) {
    note_values(record, frame);
    if (record->is_valid) {
        return NULL;
    }
    record->is_stale = true;
    const pb_step *step = record->step;
    if (step->kind == PB_STEP_COPY) {
        record->work.to = pb_frame_address(frame, step->to);
        record->work.from = pb_frame_address(frame, step->from);
        record->work.size = (size_t)frame->values[step->value];
        record->is_empty = record->work.size == 0;
    } else {
        PB_RETURN_IF_ERROR(pb_error_wrap(pack_launch(image, frame, record), "%s", step->label));
    }
    if (pb_step_has_decision(step)) {
        pb_gpu_record_set_handle(record, record->decision.handle);
    }
    record->is_valid = true;
    return NULL;
}
