/* pb bench: times an artifact with its tensors on the device.
 *
 * A sample is a batch of runs, queued back to back and awaited once. On a GPU that measures the
 * steady rate rather than the round trip of one launch; on a CPU a run ends before the next is
 * queued, and the batch only makes short runs long enough for the clock. */
#include <stdio.h>

#include "base/json.h"
#include "files.h"
#include "platform/threads.h"
#include "profile.h"

static const double warm_up_seconds = 0.2; /* lets clocks rise and caches fill */
static const double batch_seconds = 0.005; /* hundreds of times the cost of awaiting a GPU */
static const double measured_seconds = 1;

enum {
    MIN_SAMPLES = 5,
    MAX_SAMPLES = 1000
};

typedef struct timing {
    double median_ms, min_ms, max_ms;
    size_t runs;
} timing;

typedef struct device_memory {
    pb_context *context;
    void *address;
} device_memory;

static void release_device_memory(void *data) {
    const device_memory *memory = data;
    pb_device_free(memory->context, memory->address);
}

static void *allocate_on_device(pb_context *context, size_t size) {
    device_memory *memory = allocate(1, sizeof *memory);
    memory->context = context;
    require(pb_device_allocate(context, size, &memory->address));
    pb_defer(&command_arena, release_device_memory, memory);
    return memory->address;
}

static void move_to_device(session *s) {
    for (pb_bytes *input = s->inputs; input < s->inputs + s->input_count; input++) {
        void *memory = allocate_on_device(s->context, input->size);
        require(pb_device_copy(s->context, memory, input->data, input->size));
        input->data = memory;
    }
    for (pb_buffer *output = s->outputs; output < s->outputs + s->output_count; output++) {
        output->data = allocate_on_device(s->context, output->size);
    }
}

static double time_batch(const session *s, size_t runs) {
    int64_t start = pb_nanoseconds();
    for (size_t run = 0; run < runs; run++) {
        require(pb_enqueue(s->context, s->entry, s->inputs, s->input_count, s->outputs,
                           s->output_count, NULL));
    }
    require(pb_wait(s->context));
    return 1e-9 * (double)(pb_nanoseconds() - start);
}

/* Returns how many runs make a batch. */
static size_t warm_up(const session *s) {
    time_batch(s, 1); /* the first run loads kernels and allocates */
    size_t runs = 1;
    for (double spent = 0; spent < warm_up_seconds;) {
        double seconds = time_batch(s, runs);
        if (seconds < batch_seconds) {
            runs *= 2;
        }
        spent += seconds;
    }
    return runs;
}

static timing measure(const session *s) {
    size_t runs = warm_up(s);
    double samples[MAX_SAMPLES];
    size_t count = 0;
    for (double spent = 0; count < MIN_SAMPLES || (spent < measured_seconds && count < MAX_SAMPLES);
         count++) {
        double seconds = time_batch(s, runs);
        samples[count] = 1e3 * seconds / (double)runs;
        spent += seconds;
    }
    double middle = median(samples, count);
    return (timing){middle, samples[0], samples[count - 1], runs * count};
}

static void print_json(const session *s, timing result, cJSON *launches) {
    pb_json document = pb_json_document(&command_arena);
    pb_json report = pb_json_object(document, NULL);
    pb_json_string(report, "device", pb_context_device(s->context));
    pb_json_real(report, "median_ms", result.median_ms);
    pb_json_real(report, "min_ms", result.min_ms);
    pb_json_real(report, "max_ms", result.max_ms);
    pb_json_integer(report, "runs", (int64_t)result.runs);
    if (launches) {
        pb_json_add(report, "profile", *launches);
    }
    puts(pb_json_print(document));
}

void bench_command(const arguments *call) {
    session s = open_session(call, ARE_RANDOM);
    const char *trace = flag_value(call, "--trace");
    if (trace && !is_stream(trace)) {
        declare_output(trace, "the trace");
    }
    move_to_device(&s);
    timing result = measure(&s);

    bool shows_profile = flag_value(call, "--profile") != NULL;
    cJSON *launches = shows_profile || trace ? measure_launches(&s) : NULL;
    if (trace) {
        write_trace(trace, launches);
    }
    if (flag_value(call, "--json")) {
        print_json(&s, result, shows_profile ? launches : NULL);
        return;
    }
    if (shows_profile) {
        print_launches(launches);
    }
    printf("%s: median %.4g ms, least %.4g ms, most %.4g ms, over %zu runs\n",
           pb_context_device(s.context), result.median_ms, result.min_ms, result.max_ms,
           result.runs);
}
