/* Choosing a device. Drivers are tried in order, and a device gets the target that it rates best
 * among those that load. A driver that the program has no code for is not even started, since that
 * can take a quarter of a second. The reason for each refusal is noted, for the error or for
 * pb_context_passed_over. */
#include <stdio.h>
#include <string.h>

#include "base/json.h"
#include "base/options.h"
#include "platform/threads.h"
#include "runtime/context.h"

static const pb_driver *const built_in[] = {&pb_cuda_driver, &pb_hip_driver, &pb_cpu_driver};

enum {
    ANY_ORDINAL = -1
};

typedef struct search {
    pb_arena *arena;
    const pb_driver *const *drivers;
    int32_t driver_count;
    const pb_program *program;
    const char *wanted; /* the option "device" */
    pb_context_settings settings;

    pb_text refusals;
    pb_code code; /* to fail with, if no device works */
    pb_context *context;
} search;

static const char *device_name(pb_arena *arena, const pb_driver *driver, int32_t ordinal) {
    return driver->is_host ? driver->name : pb_format(arena, "%s:%d", driver->name, ordinal);
}

static void note_refusal(search *state, const char *device, const char *reason) {
    pb_print(&state->refusals, "%s%s: %s", state->refusals.size ? "; " : "", device, reason);
}

/* Notes an error, which it takes over. False if there is none. */
static bool refuses(search *state, const char *device, pb_error *error) {
    if (error) {
        pb_adopt_error(state->arena, error);
        state->code = pb_error_code(error);
        note_refusal(state, device, pb_error_message(error));
    }
    return error != NULL;
}

static bool has_code_for(const pb_program *program, const pb_driver *driver) {
    for (int32_t i = 0; i < program->targets.count; i++) {
        if (strcmp(program->targets.items[i].backend, driver->name) == 0) {
            return true;
        }
    }
    return false;
}

/* 0 unless the device could run the target, given a new enough driver. */
static int32_t rate(const pb_driver *driver, const pb_device_info *info,
                    const pb_program_target *target) {
    return strcmp(target->backend, driver->name) == 0 ? driver->rate(info, target) : 0;
}

typedef PB_VECTOR(const pb_program_target *) target_vector;

/* The targets that a device can run, best first. If there is none, the reason is noted. */
static target_vector list_targets(search *state, const pb_driver *driver, const char *device,
                                  const pb_device_info *info) {
    target_vector fitting = {0};
    const pb_program_target *too_new = NULL;
    PB_EACH (target, state->program->targets) {
        int32_t rating = rate(driver, info, target);
        if (rating > 0 && target->minimum_driver > info->driver_version) {
            too_new = target;
        } else if (rating > 0) {
            PB_PUSH(state->arena, fitting, target);
            int32_t place = fitting.count - 1;
            for (; place > 0 && rate(driver, info, fitting.items[place - 1]) < rating; place--) {
                fitting.items[place] = fitting.items[place - 1];
            }
            fitting.items[place] = target;
        }
    }
    if (fitting.count == 0) {
        pb_text reason = {.arena = state->arena};
        pb_print(&reason, "this %s needs the target %s:%s", info->model, driver->name,
                 info->architecture);
        if (too_new) {
            pb_print(&reason, ", and its driver is version %d, while %s needs %d or later",
                     info->driver_version, too_new->name, too_new->minimum_driver);
        }
        note_refusal(state, device, pb_text_string(&reason));
    }
    return fitting;
}

static void try_device(search *state, const pb_driver *driver, int32_t ordinal) {
    const char *device = device_name(state->arena, driver, ordinal);
    pb_device_info info = {0};
    if (refuses(state, device, driver->describe(ordinal, &info))) {
        return;
    }
    target_vector targets = list_targets(state, driver, device, &info);
    PB_EACH (target, targets) {
        pb_context_settings settings = state->settings;
        pb_error *error = pb_program_image(
            state->program, (pb_device_target){driver, ordinal, *target}, &settings.image);
        if (!error) {
            settings.device = device;
            settings.passed_over = pb_text_string(&state->refusals);
            refuses(state, device, pb_context_open(state->program, settings, &state->context));
            return;
        }
        refuses(state, device, pb_error_wrap(error, "loading %s", (*target)->name));
        if (state->code == PB_OUT_OF_MEMORY) { /* the weights are as large for any target */
            return;
        }
    }
}

static void try_driver(search *state, const pb_driver *driver, int64_t wanted_ordinal) {
    int32_t count = 0;
    if (refuses(state, driver->name, driver->count_devices(&count))) {
        return;
    }
    if (wanted_ordinal >= count) {
        note_refusal(state, state->wanted,
                     pb_format(state->arena, "this machine has only %d such device(s)", count));
    }
    for (int32_t ordinal = 0; ordinal < count && !state->context; ordinal++) {
        if (wanted_ordinal == ANY_ORDINAL || wanted_ordinal == ordinal) {
            try_device(state, driver, ordinal);
        }
    }
}

/* `wanted` is a driver's name, and perhaps a colon and an ordinal. */
static void try_named(search *state) {
    pb_text known = {.arena = state->arena};
    for (int32_t i = 0; i < state->driver_count; i++) {
        const pb_driver *driver = state->drivers[i];
        pb_print(&known, ", %s%s", driver->name, driver->is_host ? "" : ":N");
        if (strncmp(state->wanted, driver->name, strlen(driver->name)) != 0) {
            continue;
        }
        const char *rest = state->wanted + strlen(driver->name);
        int64_t ordinal = ANY_ORDINAL;
        if (!*rest ||
            (*rest++ == ':' && pb_parse_integer(&rest, &ordinal) && ordinal >= 0 && !*rest)) {
            try_driver(state, driver, ordinal);
            return;
        }
    }
    pb_fail(state->arena, PB_INVALID, "unknown device '%s'; the devices are auto%s", state->wanted,
            pb_text_string(&known));
}

static void try_all(search *state) {
    for (int32_t i = 0; i < state->driver_count && !state->context; i++) {
        /* The host is cheap to ask, and the error should say what it needs. */
        if (state->drivers[i]->is_host || has_code_for(state->program, state->drivers[i])) {
            try_driver(state, state->drivers[i], ANY_ORDINAL);
        }
    }
}

static pb_context *find_device(search *state) {
    if (strcmp(state->wanted, "auto") == 0) {
        try_all(state);
    } else {
        try_named(state);
    }
    if (state->context) {
        return state->context;
    }
    pb_text held = {.arena = state->arena};
    for (int32_t i = 0; i < state->program->targets.count; i++) {
        pb_print(&held, "%s%s", i ? ", " : "", state->program->targets.items[i].name);
    }
    pb_fail(state->arena, state->code, "cannot run a program compiled for %s here: %s",
            pb_text_string(&held), pb_text_string(&state->refusals));
}

pb_error *pb_context_create_among(const pb_driver *const *drivers, int32_t driver_count,
                                  const pb_program *program, const pb_options *options,
                                  pb_context **context) {
    if (!context) {
        return pb_error_new(PB_INVALID, "the place for the context is NULL");
    }
    *context = NULL;
    if (!program) {
        return pb_error_new(PB_INVALID, "the program is NULL");
    }
    if (pb_program_lacks_weights(program)) {
        return pb_error_new(PB_INVALID,
                            "the program was compiled without its weights; give a safetensors file "
                            "as the option 'weights' when loading it, or call pb_program_bind");
    }
    int64_t threads = 0;
    PB_RETURN_IF_ERROR(pb_options_verify(options, PB_FOR_CONTEXT));
    PB_RETURN_IF_ERROR(pb_options_get_integer(options, "threads", 0, PB_MAX_THREADS, &threads));

    PB_LOCAL_ARENA(arena);
    PB_CATCH(&arena, error) {
        return error;
    }
    search state = {
        .arena = &arena,
        .drivers = drivers,
        .driver_count = driver_count,
        .program = program,
        .wanted = pb_options_get(options, "device", "auto"),
        .settings.threads = (int32_t)threads,
        .refusals = {.arena = &arena},
        .code = PB_UNAVAILABLE,
    };
    if (options) {
        state.settings.external_pool = options->external_pool;
        state.settings.allocator = options->allocator;
    }
    *context = find_device(&state);
    return NULL;
}

pb_error *pb_context_create(const pb_program *program, const pb_options *options,
                            pb_context **context) {
    return pb_context_create_among(built_in, PB_COUNT(built_in), program, options, context);
}

/* Writes the error, which it takes over, as the reason why a device cannot be used. */
static bool write_if_unavailable(pb_json json, const char *device, pb_error *error) {
    if (error) {
        pb_adopt_error(json.arena, error);
        pb_json fields = pb_json_object(json, NULL);
        pb_json_string(fields, "name", device);
        pb_json_string(fields, "unavailable", pb_error_message(error));
    }
    return error != NULL;
}

static void write_device(pb_json json, const pb_driver *driver, int32_t ordinal) {
    const char *device = device_name(json.arena, driver, ordinal);
    pb_device_info info = {0};
    if (write_if_unavailable(json, device, driver->describe(ordinal, &info))) {
        return;
    }
    pb_json fields = pb_json_object(json, NULL);
    pb_json_string(fields, "name", device);
    pb_json_string(fields, "description", info.model);
    pb_json_string(fields, "architecture", info.architecture);
    pb_json_integer(fields, "memory_bytes", info.memory_bytes);
    if (driver->is_host) {
        pb_json_integer(fields, "threads", info.processors);
    } else {
        pb_json_integer(fields, "driver_version", info.driver_version);
    }
}

static void write_devices(pb_json json, const void *subject) {
    (void)subject;
    pb_json list = pb_json_list(json, NULL);
    for (int32_t i = 0; i < PB_COUNT(built_in); i++) {
        int32_t count = 0;
        if (write_if_unavailable(list, built_in[i]->name, built_in[i]->count_devices(&count))) {
            continue;
        }
        for (int32_t ordinal = 0; ordinal < count; ordinal++) {
            write_device(list, built_in[i], ordinal);
        }
    }
}

pb_error *pb_devices_describe(char **json) {
    return pb_json_export(write_devices, NULL, json);
}
