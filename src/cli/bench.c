/* pb bench: times an artifact with its tensors on the device, whole and launch by launch.
 *
 * A sample is a batch of runs, queued back to back and awaited once. On a GPU that measures the
 * steady rate rather than the round trip of one launch; on a CPU a run ends before the next is
 * queued, and the batch only makes short runs long enough for the clock. */
#include <stdio.h>
#include <string.h>

#include "base/json.h"
#include "description.h"
#include "files.h"
#include "platform/threads.h"
#include "session.h"
#include "table.h"

static const double warm_up_seconds = 0.2; /* lets clocks rise and caches fill */
static const double batch_seconds = 0.005; /* hundreds of times the cost of awaiting a GPU */
static const double measured_seconds = 1;

enum {
    MIN_SAMPLES = 5,
    MAX_SAMPLES = 1000,
    PROFILED_RUNS = 9,
    LAYERS_SHOWN = 80 /* bytes of a fused kernel's list of layers; JSON has them all */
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

static int compare_numbers(const void *left, const void *right) {
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

/* Sorts the values. */
static double median(double *values, size_t count) {
    qsort(values, count, sizeof *values, compare_numbers);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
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
    time_batch(s, 1); /* the first run at these addresses */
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

/* ---- The time of each launch, as pb_profile lists them ---- */

static cJSON *profile_once(const session *s) {
    char *text = NULL;
    require(pb_profile(s->context, s->entry, s->inputs, s->input_count, s->outputs, s->output_count,
                       &text));
    return parse_description(text);
}

/* Each launch's time is its median over several runs. */
static cJSON *measure_launches(const session *s) {
    cJSON *launches = profile_once(s);
    const cJSON *cursors[PROFILED_RUNS];
    for (int run = 0; run < PROFILED_RUNS; run++) {
        cursors[run] = profile_once(s)->child;
    }

    cJSON *launch = NULL;
    cJSON_ArrayForEach(launch, launches) {
        double times[PROFILED_RUNS + 1] = {json_number(launch, "milliseconds")};
        size_t count = 1;
        /* Where variables steer control flow, runs differ: each counts until it parts ways. */
        for (int run = 0; run < PROFILED_RUNS; run++) {
            const cJSON *other = cursors[run];
            bool is_same =
                other && strcmp(json_string(other, "kernel"), json_string(launch, "kernel")) == 0;
            if (is_same) {
                times[count++] = json_number(other, "milliseconds");
            }
            cursors[run] = is_same ? other->next : NULL;
        }
        cJSON_SetNumberValue(json_member(launch, "milliseconds"), median(times, count));
    }
    return launches;
}

static const char *shortened(const char *layers) {
    if (strlen(layers) <= LAYERS_SHOWN) {
        return layers;
    }
    int length = LAYERS_SHOWN;
    while (length > 0 && (layers[length] & 0xc0) == 0x80) { /* inside a UTF-8 character */
        length--;
    }
    return format_text("%.*s...", length, layers);
}

typedef struct cost {
    double milliseconds, bytes, operations;
} cost;

static cost cost_of(const cJSON *launch) {
    return (cost){json_number(launch, "milliseconds"), json_number(launch, "bytes"),
                  json_number(launch, "operations")};
}

static void add_cost(table *rows, cost part, cost total, const char *kernel, const char *layers) {
    double rate = part.milliseconds > 0 ? 1e3 / part.milliseconds : 0; /* launches a second */
    double share = total.milliseconds > 0 ? part.milliseconds / total.milliseconds : 0;
    add_row(rows, format_text("%.4f", part.milliseconds), format_text("%.1f", 100 * share),
            format_text("%.1f", part.bytes * rate / 1e9),
            format_text("%.3f", part.operations * rate / 1e12), kernel, shortened(layers));
}

static void print_launches(const cJSON *launches) {
    cost total = {0};
    const cJSON *launch = NULL;
    cJSON_ArrayForEach(launch, launches) {
        cost part = cost_of(launch);
        total.milliseconds += part.milliseconds;
        total.bytes += part.bytes;
        total.operations += part.operations;
    }

    table rows = {"rrrrll"};
    add_row(&rows, "ms", "%", "GB/s", "TFLOP/s", "kernel", "layers");
    cJSON_ArrayForEach(launch, launches) {
        add_cost(&rows, cost_of(launch), total, json_string(launch, "kernel"),
                 json_string(launch, "layers"));
    }
    add_cost(&rows, total, total, "total",
             format_text("%d launches", cJSON_GetArraySize(launches)));
    print_table(&rows);
}

/* For chrome://tracing and Perfetto. The launches are laid end to end. */
static void write_trace(const char *path, const cJSON *launches) {
    pb_json document = pb_json_document(&command_arena);
    pb_json events = pb_json_list(pb_json_object(document, NULL), "traceEvents");
    double start = 0;
    const cJSON *launch = NULL;
    cJSON_ArrayForEach(launch, launches) {
        double microseconds = 1e3 * json_number(launch, "milliseconds");
        pb_json event = pb_json_object(events, NULL);
        pb_json_string(event, "name", json_string(launch, "kernel"));
        pb_json_string(event, "ph", "X"); /* an event with a duration */
        pb_json_real(event, "ts", start);
        pb_json_real(event, "dur", microseconds);
        pb_json_integer(event, "pid", 1);
        pb_json_integer(event, "tid", 1);
        pb_json_add(event, "args", *launch);
        start += microseconds;
    }
    const char *text = pb_json_print(document);
    replace_file(path, &(pb_bytes){text, strlen(text)}, 1);
}

/* ---- The command ---- */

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
    run_session(&s); /* which finds the outputs' sizes, loads kernels and allocates */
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
