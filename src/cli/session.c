/* Shapes that the user gives are set first, so that random inputs and the outputs follow them
 * wherever they share a symbolic dimension. */
#include "session.h"

#include <stdio.h>

#include "files.h"
#include "model.h"

static void release_context(void *context) {
    pb_context_free(context);
}

tensor session_tensor(const session *s, pb_role role, size_t number) {
    tensor value = {.type = pb_tensor_type(s->program, s->entry, role, (int32_t)number),
                    .rank = pb_tensor_rank(s->program, s->entry, role, (int32_t)number)};
    require(pb_get_shape(s->context, s->entry, role, (int32_t)number, value.shape, value.rank));
    return value;
}

/* `source` says where the shape came from. */
static void set_shape(const session *s, size_t input, const tensor *value, const char *source) {
    pb_error *error = pb_set_shape(s->context, s->entry, (int32_t)input, value->shape, value->rank);
    require(pb_error_wrap(error, "%s has the shape %s", source, shape_text(value)));
}

static void bind_given_inputs(session *s, const arguments *call, const cJSON *entry,
                              missing_inputs missing) {
    const char **paths = values_by_input(call, "--input", entry);
    const char **shapes = values_by_input(call, "--shape", entry);
    for (size_t i = 0; i < s->input_count; i++) {
        const char *name = pb_tensor_name(s->program, s->entry, PB_INPUT, (int32_t)i);
        tensor value = session_tensor(s, PB_INPUT, i);
        if (paths[i] && shapes[i]) {
            fail_usage("both --input and --shape give \"%s\"", name);
        } else if (paths[i]) {
            value = read_input(name, value.type, value.rank, paths[i]);
            set_shape(s, i, &value, paths[i]);
            s->inputs[i] = (pb_bytes){value.data, tensor_size(&value)};
        } else if (shapes[i]) {
            if (!parse_shape(shapes[i], &value)) {
                fail_usage("--shape takes sizes such as 1x3x224x224, not \"%s\"", shapes[i]);
            }
            set_shape(s, i, &value, "--shape");
        } else if (missing == ARE_REFUSED) {
            fail("the input \"%s\" (%s %s) is missing; give it with --input %s=FILE", name,
                 pb_type_name(value.type), shape_text(&value), name);
        }
    }
}

static void make_outputs(session *s) {
    for (size_t i = 0; i < s->output_count; i++) {
        size_t size;
        require(pb_get_size(s->context, s->entry, PB_OUTPUT, (int32_t)i, &size));
        if (!s->outputs[i].data || size > s->outputs[i].size) {
            s->outputs[i] = (pb_buffer){pb_allocate_tensor(&command_arena, size), size};
        }
    }
}

static void make_other_tensors(session *s) {
    for (size_t i = 0; i < s->input_count; i++) {
        if (s->inputs[i].data) {
            continue;
        }
        tensor value = session_tensor(s, PB_INPUT, i);
        fill_at_random(&value, i);
        s->inputs[i] = (pb_bytes){value.data, tensor_size(&value)};
    }
    make_outputs(s);
}

void run_session(session *s) {
    for (;;) {
        pb_error *error =
            pb_run(s->context, s->entry, s->inputs, s->input_count, s->outputs, s->output_count);
        if (pb_error_code(error) != PB_TOO_SMALL) {
            require(error);
            return;
        }
        pb_error_free(error);
        make_outputs(s);
    }
}

session open_session(const arguments *call, missing_inputs missing) {
    session s = {.program = load_artifact(call->path, options_from_flags(call, PB_FOR_LOAD))};
    text_vector weights = flag_values(call, "--weights");
    PB_EACH (path, weights) {
        declare_weights(*path);
    }
    const cJSON *entries = json_member(describe_program(s.program), "entries");
    const char *name = flag_value(call, "--entry");
    s.entry = name ? pb_entry_find(s.program, name) : 0;
    if (s.entry < 0) {
        fail("%s has no entry point \"%s\"; it has %s", call->path, name, names_of(entries));
    }

    require(pb_context_create(s.program, options_from_flags(call, PB_FOR_CONTEXT), &s.context));
    pb_defer(&command_arena, release_context, s.context);
    clear_progress();
    if (*pb_context_passed_over(s.context)) {
        fprintf(stderr, "pb: running on %s, after passing over %s\n", pb_context_device(s.context),
                pb_context_passed_over(s.context));
    }

    s.input_count = (size_t)pb_tensor_count(s.program, s.entry, PB_INPUT);
    s.output_count = (size_t)pb_tensor_count(s.program, s.entry, PB_OUTPUT);
    s.inputs = allocate(s.input_count, sizeof(pb_bytes));
    s.outputs = allocate(s.output_count, sizeof(pb_buffer));
    bind_given_inputs(&s, call, cJSON_GetArrayItem(entries, s.entry), missing);
    make_other_tensors(&s);
    return s;
}
