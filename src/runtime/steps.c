/* The step walker. Launch sequences (steps that only launch or copy) go to the driver whole;
 * checks, reads, branches and loops are decided here, on the host. It recurses only on nested
 * control flow. */
#include <inttypes.h>

#include "runtime/context.h"

pb_error *pb_steps_wait(pb_context *context) {
    const pb_driver *driver = context->driver;
    const pb_program_target *target = context->target;
    PB_RETURN_IF_ERROR(driver->wait(context->queue));
    int32_t status = pb_steps_fault(context);
    if (status == 0) {
        return NULL;
    }
    *(volatile int32_t *)context->status = 0;
    if (status < 0 || status > target->faults.count) {
        return pb_error_new(PB_INTERNAL, "a kernel recorded the unknown fault %d", status);
    }
    return pb_error_new(PB_INVALID, "%s", target->faults.items[status - 1]);
}

/* Reads a scalar from the device. After a fault it would mean nothing, so the fault comes first. */
static pb_error *fetch(pb_context *context, const pb_entry *entry, pb_place place, void *value,
                       size_t size) {
    const void *address = pb_frame_address(&entry->frame, place);
    PB_RETURN_IF_ERROR(context->driver->copy(context->queue, value, address, size));
    return pb_steps_wait(context);
}

static pb_error *check_cancellation(pb_context *context) {
    bool is_cancelled = atomic_load_explicit(&context->is_cancelled, memory_order_relaxed);
    return is_cancelled ? pb_error_new(PB_CANCELLED, "the run was cancelled") : NULL;
}

static void report_progress(pb_context *context, const pb_step *loop, int64_t done, int64_t total) {
    const int64_t interval = 50 * INT64_C(1000000);
    int64_t now = pb_nanoseconds();
    if (now < context->next_report) {
        return;
    }
    bool is_due = context->next_report != 0;
    context->next_report = now + interval;
    if (is_due && context->progress(context->progress_user, loop->label, done, total) != 0) {
        pb_cancel(context);
    }
}

static bool is_straight(const pb_step *step) {
    return step->kind == PB_STEP_LAUNCH || step->kind == PB_STEP_COPY;
}

static void add_to_totals(pb_step_totals *total, const pb_step *step, const int64_t *values) {
    const pb_launch_step *launch = &step->launch;
    if (step->kind == PB_STEP_COPY) {
        total->runs++;
        total->bytes += 2 * values[step->value]; /* read, and written */
    } else if (values[launch->grid[0]] > 0 && values[launch->grid[1]] > 0 &&
               values[launch->grid[2]] > 0) {
        total->runs++;
        total->bytes += values[launch->bytes];
        total->operations += values[launch->operations];
    }
}

/* Runs the sequence that starts at `first`, and gives its length. A host gets one step at a time,
 * which costs it nothing and lets a cancellation take effect sooner. */
static pb_error *run_sequence(pb_context *context, pb_entry *entry, int32_t first, int32_t limit,
                              int32_t *length) {
    const pb_step *steps = entry->routine->steps.items;
    /* Building a GPU's graph takes memory for each pair of its steps. */
    const int32_t longest_sequence = 4096;
    limit = limit - first < longest_sequence ? limit : first + longest_sequence;
    int32_t end = first + 1;
    while (!context->driver->is_host && end < limit && is_straight(&steps[end])) {
        end++;
    }
    for (int32_t i = first; context->totals && i < end; i++) {
        add_to_totals(&context->totals[i], &steps[i], entry->values);
    }
    *length = end - first;
    return context->driver->execute(context->queue, &entry->frame, entry->routine, first, end);
}

static pb_error *run_read(pb_context *context, pb_entry *entry, const pb_step *step) {
    int64_t value = 0;
    PB_RETURN_IF_ERROR(fetch(context, entry, step->from, &value, sizeof value));
    int64_t bound = entry->values[step->value];
    if (value < 0 || value > bound) {
        return pb_error_new(PB_INVALID,
                            "%s: a size computed from the data is %" PRId64
                            ", outside the range 0 to %" PRId64 " that it was compiled for",
                            step->label, value, bound);
    }
    return pb_shapes_assign(context, entry, step->symbol, value);
}

static pb_error *run_steps(pb_context *context, pb_entry *entry, int32_t first, int32_t count);

static pb_error *run_branch(pb_context *context, pb_entry *entry, int32_t position) {
    const pb_step *step = &entry->routine->steps.items[position];
    uint8_t condition = 0;
    PB_RETURN_IF_ERROR(fetch(context, entry, step->from, &condition, sizeof condition));
    return condition ? run_steps(context, entry, position + 1, step->lengths[0])
                     : run_steps(context, entry, position + 1 + step->lengths[0], step->lengths[1]);
}

static pb_error *run_loop(pb_context *context, pb_entry *entry, int32_t position) {
    const pb_step *step = &entry->routine->steps.items[position];
    int64_t last_counter = context->program->symbols.items[step->symbol].maximum;
    int64_t trips = 0;
    PB_RETURN_IF_ERROR(fetch(context, entry, step->to, &trips, sizeof trips));
    for (int64_t counter = 0; counter < trips; counter++) {
        uint8_t goes_on = 0;
        PB_RETURN_IF_ERROR(fetch(context, entry, step->from, &goes_on, sizeof goes_on));
        if (!goes_on) {
            break;
        }
        if (counter > last_counter) {
            return pb_error_new(PB_LIMIT,
                                "%s: the loop goes on past the %" PRId64
                                " iterations that it was compiled for",
                                step->label, counter);
        }
        if (context->progress) {
            report_progress(context, step, counter, trips);
        }
        PB_RETURN_IF_ERROR(check_cancellation(context));
        PB_RETURN_IF_ERROR(pb_shapes_assign(context, entry, step->symbol, counter));
        PB_RETURN_IF_ERROR(run_steps(context, entry, position + 1, step->lengths[0]));
    }
    return NULL;
}

static pb_error *run_steps(pb_context *context, pb_entry *entry, int32_t first, int32_t count) {
    int32_t end = first + count;
    for (int32_t position = first; position < end;) {
        PB_RETURN_IF_ERROR(check_cancellation(context));
        const pb_step *step = &entry->routine->steps.items[position];
        int32_t length = 1;
        switch (step->kind) {
        case PB_STEP_LAUNCH:
        case PB_STEP_COPY:
            PB_RETURN_IF_ERROR(run_sequence(context, entry, position, end, &length));
            break;
        case PB_STEP_CHECK:
            if (entry->values[step->value] < 0) {
                return pb_error_new(PB_INVALID, "%s", step->label);
            }
            break;
        case PB_STEP_READ:
            PB_RETURN_IF_ERROR(run_read(context, entry, step));
            break;
        case PB_STEP_BRANCH:
            PB_RETURN_IF_ERROR(run_branch(context, entry, position));
            length += step->lengths[0] + step->lengths[1];
            break;
        case PB_STEP_LOOP:
            PB_RETURN_IF_ERROR(run_loop(context, entry, position));
            length += step->lengths[0];
            break;
        }
        position += length;
    }
    return NULL;
}

bool pb_steps_need_values(const pb_routine *routine) {
    PB_EACH (step, routine->steps) {
        if (!is_straight(step) && step->kind != PB_STEP_CHECK) {
            return true;
        }
    }
    return false;
}

pb_error *pb_steps_run(pb_context *context, pb_entry *entry) {
    context->next_report = 0;
    return run_steps(context, entry, 0, entry->routine->steps.count);
}
