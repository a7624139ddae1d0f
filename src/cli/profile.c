/* Profiles a session several times, and shows the result as a table or as a trace. */
#include "profile.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "files.h"
#include "table.h"

enum {
    PROFILED_RUNS = 9,
    LAYERS_SHOWN = 80 /* bytes of a fused kernel's list of layers; JSON has them all */
};

static int compare_numbers(const void *left, const void *right) {
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

double median(double *values, size_t count) {
    qsort(values, count, sizeof *values, compare_numbers);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

static cJSON *profile_once(const session *s) {
    char *text = NULL;
    require(pb_profile(s->context, s->entry, s->inputs, s->input_count, s->outputs, s->output_count,
                       &text));
    return parse_description(text);
}

cJSON *measure_launches(const session *s) {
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

void print_launches(const cJSON *launches) {
    cost total = {0};
    const cJSON *launch = NULL;
    cJSON_ArrayForEach(launch, launches) {
        cost part = cost_of(launch);
        total.milliseconds += part.milliseconds;
        total.bytes += part.bytes;
        total.operations += part.operations;
    }

    table *rows = new_table("rrrrll");
    add_row(rows, "ms", "%", "GB/s", "TFLOP/s", "kernel", "layers");
    cJSON_ArrayForEach(launch, launches) {
        add_cost(rows, cost_of(launch), total, json_string(launch, "kernel"),
                 json_string(launch, "layers"));
    }
    add_cost(rows, total, total, "total", format_text("%d launches", cJSON_GetArraySize(launches)));
    print_table(rows);
}

void write_trace(const char *path, const cJSON *launches) {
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
