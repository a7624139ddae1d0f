/* The step walker. A driver gets the steps in sequences that are as long as it can take: launches
 * and copies, and on a GPU whole loops and branches. The rest is decided here, on the host. It
 * recurses only on nested control flow. */
#include <inttypes.h>

#include "base/integer.h"
#include "runtime/context.h"
#include "runtime/decision.h"

/* Work is weighed in small launches, of a few microseconds each on a large GPU. */
enum {
    BYTES_IN_A_LAUNCH = 1 << 23,
    OPERATIONS_IN_A_LAUNCH = 1 << 30,
    /* Of a repeat that is queued at once. It bounds the size of a graph, and how long a
     * cancellation waits. */
    MOST_WEIGHT = 1 << 14,
    NEEDS_HOST = -1, /* in place of a weight */
};

/* ---- Failures, cancellation and progress ---- */

static pb_error *cancelled(void) {
    return pb_error_new(PB_CANCELLED, "the run was cancelled");
}

static pb_error *overrun(const char *label, int64_t iterations) {
    return pb_error_new(
        PB_LIMIT, "%s: the loop goes on past the %" PRId64 " iterations that it was compiled for",
        label, iterations);
}

/* Of the loop that has this counter. */
static const char *label_of_loop(const pb_program_target *target, int32_t symbol) {
    PB_EACH (routine, target->routines) {
        PB_EACH (step, routine->steps) {
            if (step->kind == PB_STEP_LOOP && step->symbol == symbol) {
                return step->label;
            }
        }
    }
    return "";
}

pb_error *pb_steps_wait(pb_context *context) {
    const pb_program_target *target = context->target;
    PB_RETURN_IF_ERROR(context->driver->wait(context->queue));
    atomic_store(&context->has_queued_loop, false);
    int32_t status = pb_steps_fault(context);
    if (status == 0) {
        return NULL;
    }
    *(volatile int32_t *)context->status = 0;
    if (status == PB_STATUS_CANCELLING || status == PB_STATUS_CANCELLED) {
        return status == PB_STATUS_CANCELLED ? cancelled() : NULL;
    }
    if (status == PB_STATUS_OVERRUN && context->driver->takes) {
        const volatile pb_loop_status *loop = context->status;
        return overrun(label_of_loop(target, loop->symbol), loop->done);
    }
    if (status < 0 || status > target->faults.count) {
        return pb_error_new(PB_INTERNAL, "a kernel recorded the unknown fault %d", status);
    }
    return pb_error_new(PB_INVALID, "%s", target->faults.items[status - 1]);
}

void pb_cancel(pb_context *context) {
    if (!context) {
        return;
    }
    atomic_store(&context->is_cancelled, true);
    if (atomic_load(&context->has_queued_loop)) {
        atomic_compare_exchange_strong((atomic_int *)context->status, &(int){0},
                                       PB_STATUS_CANCELLING);
    }
}

static pb_error *check_cancellation(pb_context *context) {
    return atomic_load(&context->is_cancelled) ? cancelled() : NULL;
}

static bool is_time_to_report(pb_context *context) {
    const int64_t interval = 50 * INT64_C(1000000);
    int64_t now = pb_nanoseconds();
    if (now < context->next_report) {
        return false;
    }
    bool is_due = context->next_report != 0;
    context->next_report = now + interval;
    return is_due;
}

static void report_progress(pb_context *context, const char *label, int64_t done, int64_t total) {
    if (context->progress(context->progress_user, label, done, total) != 0) {
        pb_cancel(context);
    }
}

/* Reports the progress of the loops that the device runs by itself, until they end. */
static pb_error *watch_loops(pb_context *context) {
    const volatile pb_loop_status *loop = context->status;
    while (context->driver->is_working(context->queue)) {
        if (is_time_to_report(context)) {
            report_progress(context, label_of_loop(context->target, loop->symbol), loop->done,
                            loop->limit);
        }
        pb_thread_yield();
    }
    return pb_steps_wait(context);
}

/* ---- What the driver can take ---- */

static int64_t weigh(const pb_context *context, const pb_entry *entry, const pb_step *step);

static int64_t weigh_bodies(const pb_context *context, const pb_entry *entry,
                            const pb_step *control) {
    int64_t total = 1;
    for (const pb_step *step = control + 1; step < control + pb_step_length(control);
         step += pb_step_length(step)) {
        int64_t weight = weigh(context, entry, step);
        if (weight == NEEDS_HOST) {
            return NEEDS_HOST;
        }
        total += weight;
    }
    return total;
}

static int64_t last_counter(const pb_context *context, const pb_step *step) {
    return step->symbol == PB_NO_SYMBOL ? 0 : context->program->symbols.items[step->symbol].maximum;
}

static int64_t weigh_repeat(const pb_context *context, const pb_entry *entry, const pb_step *step) {
    int64_t trips = pb_larger(entry->values[step->value], 0);
    int64_t each = trips > 0 ? weigh_bodies(context, entry, step) : 1;
    bool is_too_long = trips > 1 && trips > MOST_WEIGHT / each;
    return each == NEEDS_HOST || is_too_long || trips - 1 > last_counter(context, step)
               ? NEEDS_HOST
               : trips * each;
}

/* Of a step with those nested in it, where a loop counts once. A replay cannot be cancelled between
 * launches anyway, so in a capture only their number matters. */
static int64_t weigh(const pb_context *context, const pb_entry *entry, const pb_step *step) {
    const int64_t *values = entry->values;
    if (step->kind == PB_STEP_LAUNCH && !context->is_capturing) {
        int64_t more = values[step->launch.bytes] / BYTES_IN_A_LAUNCH +
                       values[step->launch.operations] / OPERATIONS_IN_A_LAUNCH;
        return 1 + pb_smaller(pb_larger(more, 0), MOST_WEIGHT);
    }
    if (pb_step_is_straight(step->kind)) {
        return 1;
    }
    const pb_driver *driver = context->driver;
    bool is_profiled = context->totals != NULL;
    if (is_profiled || !driver->takes || !driver->takes(context->queue, step->kind)) {
        return NEEDS_HOST;
    }
    if (step->kind == PB_STEP_CHECK) {
        return values[step->value] >= 0 ? 0 : NEEDS_HOST;
    }
    if (!step->is_self_contained) {
        return NEEDS_HOST;
    }
    return step->kind == PB_STEP_REPEAT ? weigh_repeat(context, entry, step)
                                        : weigh_bodies(context, entry, step);
}

/* A graph replays only what was queued, so nothing in it can depend on what the host has read. */
static pb_error *refuse_capture(const pb_context *context, const pb_entry *entry,
                                const pb_step *step) {
    const pb_driver *driver = context->driver;
    const char *reason = "a size depends on the data";
    if (step->kind != PB_STEP_READ) {
        reason = driver->takes && driver->takes(context->queue, step->kind)
                     ? "the host must decide this branch or loop, for the sake of a size or a check"
                     : "a branch or a loop that depends on the data needs CUDA 12.8 or later";
    }
    return pb_error_new(PB_UNSUPPORTED, "'%s' cannot be captured into a graph: %s: %s",
                        entry->signature->name, step->label, reason);
}

pb_error *pb_steps_check_capture(const pb_context *context, const pb_entry *entry) {
    PB_EACH (step, entry->routine->steps) {
        if (step->kind == PB_STEP_REPEAT && step->symbol == PB_NO_SYMBOL &&
            entry->values[step->value] <= 0) {
            step += step->lengths[0];
            continue;
        }
        bool needs_data = step->kind == PB_STEP_READ || step->kind == PB_STEP_BRANCH ||
                          step->kind == PB_STEP_LOOP;
        if (needs_data && weigh(context, entry, step) == NEEDS_HOST) {
            return refuse_capture(context, entry, step);
        }
    }
    return NULL;
}

/* Where the longest sequence that starts at `first` ends, which may be there. A host gets one step
 * at a time, which costs it nothing and lets a cancellation take effect sooner. */
static int32_t end_of_sequence(const pb_context *context, const pb_entry *entry, int32_t first,
                               int32_t limit) {
    const pb_step *steps = entry->routine->steps.items;
    int64_t most = context->driver->is_host ? 1 : MOST_WEIGHT;
    int32_t end = first;
    for (int64_t total = 0; end < limit && total < most; end += pb_step_length(&steps[end])) {
        int64_t weight =
            pb_step_is_straight(steps[end].kind) ? 1 : weigh(context, entry, &steps[end]);
        if (weight == NEEDS_HOST) {
            break;
        }
        total += weight;
    }
    return end;
}

/* ---- Walking ---- */

/* Reads a scalar from the device. After a fault it would mean nothing, so the fault comes first. */
static pb_error *fetch(pb_context *context, const pb_entry *entry, const pb_step *step,
                       pb_place place, void *value, size_t size) {
    if (context->is_capturing) {
        return refuse_capture(context, entry, step);
    }
    const void *address = pb_frame_address(&entry->frame, place);
    PB_RETURN_IF_ERROR(context->driver->copy(context->queue, value, address, size));
    return pb_steps_wait(context);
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

static pb_error *run_sequence(pb_context *context, pb_entry *entry, int32_t first, int32_t end) {
    const pb_step *steps = entry->routine->steps.items;
    bool has_loop = false;
    for (int32_t i = first; i < end; i++) {
        has_loop |= steps[i].kind == PB_STEP_LOOP && !context->is_capturing;
        if (context->totals) {
            add_to_totals(&context->totals[i], &steps[i], entry->values);
        }
    }
    if (has_loop) { /* a cancellation comes before the check, or else finds this set */
        atomic_store(&context->has_queued_loop, true);
        PB_RETURN_IF_ERROR(check_cancellation(context));
    }
    PB_RETURN_IF_ERROR(
        context->driver->execute(context->queue, &entry->frame, entry->routine, first, end));
    return has_loop && context->progress ? watch_loops(context) : NULL;
}

static pb_error *run_read(pb_context *context, pb_entry *entry, const pb_step *step) {
    int64_t value = 0;
    PB_RETURN_IF_ERROR(fetch(context, entry, step, step->from, &value, sizeof value));
    return pb_growth_accept(context, entry, step, value);
}

static pb_error *run_branch(pb_context *context, pb_entry *entry, int32_t position) {
    const pb_step *step = &entry->routine->steps.items[position];
    uint8_t condition = 0;
    PB_RETURN_IF_ERROR(fetch(context, entry, step, step->from, &condition, sizeof condition));
    return condition
               ? pb_steps_run(context, entry, position + 1, step->lengths[0])
               : pb_steps_run(context, entry, position + 1 + step->lengths[0], step->lengths[1]);
}

static pb_error *run_iteration(pb_context *context, pb_entry *entry, int32_t position,
                               int64_t counter, int64_t trips) {
    const pb_step *step = &entry->routine->steps.items[position];
    if (counter > last_counter(context, step)) {
        return overrun(step->label, counter);
    }
    if (context->progress && is_time_to_report(context)) {
        report_progress(context, step->label, counter, trips);
    }
    PB_RETURN_IF_ERROR(check_cancellation(context));
    if (step->symbol != PB_NO_SYMBOL) {
        PB_RETURN_IF_ERROR(pb_shapes_assign(context, entry, step->symbol, counter));
    }
    if (step->stores_counter) {
        void *stored = pb_frame_address(&entry->frame, step->counter);
        PB_RETURN_IF_ERROR(context->driver->copy(context->queue, stored,
                                                 &entry->symbols[step->symbol], sizeof counter));
    }
    return pb_steps_run(context, entry, position + 1, step->lengths[0]);
}

/* It waits after each iteration, and so the counter's copy is over before the symbol changes. */
static pb_error *run_loop(pb_context *context, pb_entry *entry, int32_t position) {
    const pb_step *step = &entry->routine->steps.items[position];
    int64_t trips = 0;
    PB_RETURN_IF_ERROR(fetch(context, entry, step, step->to, &trips, sizeof trips));
    for (int64_t counter = 0;; counter++) {
        uint8_t goes_on = 0;
        PB_RETURN_IF_ERROR(fetch(context, entry, step, step->from, &goes_on, sizeof goes_on));
        if (!goes_on || counter >= trips) {
            return NULL;
        }
        PB_RETURN_IF_ERROR(run_iteration(context, entry, position, counter, trips));
    }
}

/* A caller who waits anyway is not left with more queued than a cancellation should wait for. */
static pb_error *run_repeat(pb_context *context, pb_entry *entry, int32_t position) {
    const pb_step *step = &entry->routine->steps.items[position];
    int64_t trips = entry->values[step->value];
    int64_t each = pb_larger(weigh_bodies(context, entry, step), 1);
    int64_t between_waits = pb_larger(MOST_WEIGHT / each, 1);
    for (int64_t counter = 0; counter < trips; counter++) {
        bool has_fault = pb_steps_fault(context) != 0 && !context->is_capturing;
        if (has_fault || (context->is_awaited && counter > 0 && counter % between_waits == 0)) {
            PB_RETURN_IF_ERROR(pb_steps_wait(context));
        }
        PB_RETURN_IF_ERROR(run_iteration(context, entry, position, counter, trips));
    }
    return NULL;
}

static pb_error *run_on_host(pb_context *context, pb_entry *entry, int32_t position) {
    const pb_step *step = &entry->routine->steps.items[position];
    switch (step->kind) {
    case PB_STEP_READ:
        return run_read(context, entry, step);
    case PB_STEP_BRANCH:
        return run_branch(context, entry, position);
    case PB_STEP_LOOP:
        return run_loop(context, entry, position);
    case PB_STEP_REPEAT:
        return run_repeat(context, entry, position);
    default:
        return entry->values[step->value] < 0 ? pb_error_new(PB_INVALID, "%s", step->label) : NULL;
    }
}

pb_error *pb_steps_run(pb_context *context, pb_entry *entry, int32_t first, int32_t count) {
    for (int32_t position = first; position < first + count;) {
        PB_RETURN_IF_ERROR(check_cancellation(context));
        int32_t end = end_of_sequence(context, entry, position, first + count);
        if (end > position) {
            PB_RETURN_IF_ERROR(run_sequence(context, entry, position, end));
            position = end;
        } else {
            PB_RETURN_IF_ERROR(run_on_host(context, entry, position));
            position += pb_step_length(&entry->routine->steps.items[position]);
        }
    }
    return NULL;
}
