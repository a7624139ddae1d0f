/* The public calls that add a model's file to a graph. */
#include <string.h>

#include "base/file_kind.h"
#include "base/text.h"
#include "graph/text/text_form.h"
#include "import/checkpoint/checkpoint.h"
#include "import/chosen_outputs.h"
#include "import/onnx/importer.h"
#include "platform/file.h"

typedef struct request {
    pb_graph *graph;
    const char *path; /* for a model in memory, what messages call it */
    const pb_options *options;
    bool is_in_memory, is_folder;
    pb_model_files files;
    pb_bytes contents;

    bool is_call;
    const pb_value *inputs;
    size_t input_count;
    pb_value *results;
    size_t result_count;
} request;

static void import_onnx(const request *asked) {
    pb_arena *arena = asked->graph->arena;
    PB_CATCH(arena, failure) {
        pb_raise(arena, pb_error_wrap(failure, "%s", asked->path));
    }
    pb_refuse_stand_in(arena, asked->contents);
    if (pb_options_get(asked->options, "kv_cache", NULL)) {
        pb_fail(arena, PB_INVALID, "the option 'kv_cache' is for checkpoints, and this is ONNX");
    }
    pb_onnx_model *model = pb_onnx_model_decode(arena, asked->contents);
    pb_choose_outputs(arena, &model->graph, asked->options);
    PB_EACH (entry, model->metadata) {
        pb_metadata_set(arena, &asked->graph->metadata, entry->key, entry->value);
    }
    pb_onnx_importer importer = {.graph = asked->graph,
                                 .arena = arena,
                                 .options = asked->options,
                                 .files = asked->files,
                                 .model = model};
    const char *path;
    for (int32_t i = 0; (path = pb_options_get_nth(asked->options, "ops", i)); i++) {
        pb_file_set_add_input(arena, &asked->graph->files, path, "a file of ops");
        pb_error *error = pb_definitions_add(asked->graph, pb_file_copy(arena, path));
        pb_raise_if(arena, pb_error_wrap(error, "%s", path));
    }
    pb_onnx_require_support(&importer);
    pb_onnx_note_weights(&importer);
    if (asked->is_call) {
        pb_onnx_import_call(&importer, asked->inputs, asked->input_count, asked->results,
                            asked->result_count);
    } else {
        pb_onnx_import_entry(&importer);
    }
}

/* An option that was given and is none of `taken`, which ends with NULL; or NULL. */
static const char *other_option(const pb_options *options, const char *const *taken) {
    for (int32_t i = 0; options && i < options->settings.count; i++) {
        if (!pb_matches_any(options->settings.items[i].key, taken)) {
            return options->settings.items[i].key;
        }
    }
    return options && options->constants.count > 0 ? "constant" : NULL;
}

static void import_checkpoint(const request *asked) {
    pb_arena *arena = asked->graph->arena;
    PB_CATCH(arena, failure) {
        pb_raise(arena, pb_error_wrap(failure, "%s", asked->path));
    }
    if (asked->is_call) {
        pb_fail(arena, PB_UNSUPPORTED, "pb_import_call takes only ONNX models");
    }
    const char *other = other_option(
        asked->options, (const char *[]){"map", "data_folder", "dim", "kv_cache", NULL});
    if (other) {
        pb_fail(arena, PB_INVALID, "the option '%s' does not apply to a checkpoint", other);
    }
    if (asked->is_folder) {
        pb_import_folder(asked->graph, asked->files, asked->options);
    } else {
        pb_import_gguf(asked->graph, asked->contents, asked->options);
    }
}

static bool has_extension(const char *path, const char *extension) {
    const char *dot = strrchr(path, '.');
    return dot && pb_equal_in_any_case(dot, extension);
}

/* For text that was only recognised as such, and that the caller may have taken for data. */
static void refuse_native_code(const request *asked, pb_value first) {
    const pb_graph *graph = asked->graph;
    for (pb_value value = first; value < graph->nodes.count; value++) {
        if (pb_node_at(graph, value)->kind == PB_NODE_CUSTOM) {
            pb_fail(graph->arena, PB_INVALID,
                    "%s is in pb's text form and holds a kernel's source, which is native code; if "
                    "you trust it, set the option 'model_format' to 'text'",
                    asked->path);
        }
    }
}

static void import_text(const request *asked) {
    pb_arena *arena = asked->graph->arena;
    if (asked->is_call) {
        pb_fail(arena, PB_UNSUPPORTED, "%s: pb_import_call takes only ONNX models", asked->path);
    }
    if (other_option(asked->options, (const char *[]){"model_format", "map", NULL})) {
        pb_fail(arena, PB_INVALID,
                "%s: the text form states its own shapes, dimensions and constants, and takes no "
                "options for them",
                asked->path);
    }
    pb_value first = asked->graph->nodes.count;
    pb_graph_parse(asked->graph, asked->path, asked->contents);
    if (!pb_options_get(asked->options, "model_format", NULL) &&
        !has_extension(asked->path, ".txt")) {
        refuse_native_code(asked, first);
    }
}

/* Downloads get names such as model.onnx.1 and model.onnx?download=true. */
static bool is_named_onnx(const char *path) {
    const char *slash = strrchr(path, '/');
    return pb_contains_in_any_case(slash ? slash : path, ".onnx") && !has_extension(path, ".txt");
}

/* The text form is code: it can hold kernel source, and its subscripts are trusted. An ONNX model
 * is only data, so a file that the caller takes for one must not turn out to be text. */
static bool is_read_as_text(const request *asked) {
    pb_arena *arena = asked->graph->arena;
    bool is_text = pb_is_text_form(asked->contents);
    const char *format = pb_options_get(asked->options, "model_format",
                                        is_text && !is_named_onnx(asked->path) ? "text" : "onnx");
    bool wants_text = strcmp(format, "text") == 0;
    if (!wants_text && strcmp(format, "onnx") != 0) {
        pb_fail(arena, PB_INVALID, "the option 'model_format' must be 'onnx' or 'text', not '%s'",
                format);
    }
    if (is_text && !wants_text) {
        pb_fail(arena, PB_INVALID,
                "%s is not ONNX but pb's text form, which can hold native code; if you trust it, "
                "set the option 'model_format' to 'text'",
                asked->path);
    }
    if (!is_text && wants_text) {
        pb_fail(arena, PB_CORRUPT, "%s is not in pb's text form", asked->path);
    }
    return is_text;
}

static void open_model(request *asked) {
    pb_arena *arena = asked->graph->arena;
    asked->files = (pb_model_files){
        .arena = arena,
        .path = asked->is_in_memory ? NULL : asked->path,
        .data_folder = pb_options_get(asked->options, "data_folder", NULL),
        .read = &asked->graph->files,
        .mappings = &asked->graph->mappings,
    };
    pb_raise_if(arena, pb_options_get_flag(asked->options, "map", &asked->files.are_mapped));
    pb_bytes *contents = &asked->contents;
    if (!asked->is_in_memory) {
        asked->is_folder = pb_file_status_of(asked->path).is_folder;
        *contents = asked->is_folder ? *contents : pb_model_files_open_model(&asked->files);
    } else if (!contents->data) {
        pb_fail(arena, PB_INVALID, "the model's data is NULL");
    } else if (!asked->files.are_mapped) {
        contents->data = pb_duplicate(arena, contents->data, contents->size, 1);
    }
}

static void import_model(request *asked) {
    PB_CATCH_IN_GRAPH(asked->graph) {
        pb_hand_over(asked->results, asked->result_count, NULL);
        return;
    }
    asked->graph->origin = "";
    pb_arena *arena = asked->graph->arena;
    if (!asked->path) {
        pb_fail(arena, PB_INVALID, "the model's path is NULL");
    }
    if ((asked->input_count && !asked->inputs) || (asked->result_count && !asked->results)) {
        pb_fail(arena, PB_INVALID, "pb_import_call: the inputs or the results are NULL");
    }
    pb_raise_if(arena, pb_options_verify(asked->options, PB_FOR_IMPORT));
    open_model(asked);
    if (asked->is_folder || pb_starts_as_gguf(asked->contents)) {
        import_checkpoint(asked);
    } else {
        (is_read_as_text(asked) ? import_text : import_onnx)(asked);
    }
}

void pb_import(pb_graph *graph, const char *path, const pb_options *options) {
    import_model(&(request){graph, path, options});
}

void pb_import_memory(pb_graph *graph, const void *data, size_t size, const pb_options *options) {
    import_model(
        &(request){graph, "the model", options, .is_in_memory = true, .contents = {data, size}});
}

void pb_import_call(pb_graph *graph, const char *path, const pb_options *options,
                    const pb_value *inputs, size_t input_count, pb_value *results,
                    size_t result_count) {
    import_model(&(request){graph, path, options, .is_call = true, inputs, input_count, results,
                            result_count});
}

const char *pb_graph_file(const pb_graph *graph, int32_t number) {
    bool exists = graph && number >= 0 && number < graph->files.count;
    return exists ? graph->files.items[number].path : NULL;
}
