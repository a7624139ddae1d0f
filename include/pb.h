/* pb: a tensor compiler that fits inside another program.
 *
 * Build a graph (or import one), compile it into a program, and run the program in a context.
 * A program can be saved as an artifact: one .pbart file, which the runtime library,
 * libpb_runtime.a, loads and runs with no compiler.
 *
 * Conventions:
 * - A call that can fail returns a pb_error, or NULL for success. The caller frees the error.
 *   After a failure, a result passed back through a pointer is NULL.
 * - A graph and a set of options keep their first error instead, and report it when they are
 *   used, so building needs no check on every line.
 * - pb copies what it is given, unless a comment says otherwise. Strings are UTF-8.
 * - Every *_free function accepts NULL.
 * - Tensors are dense and row-major. A bool is one byte, 0 or 1.
 */
#ifndef PB_H
#define PB_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PB_API __attribute__((visibility("default")))

#define PB_VERSION "0.2.0"

/* The version of the library that is linked, which may be later than PB_VERSION. */
PB_API const char *pb_version(void);

/* ---- Errors ---------------------------------------------------------------------------------- */

typedef struct pb_error pb_error;

typedef int32_t pb_code;
enum {
    PB_OK = 0,
    PB_INVALID = 1,       /* a wrong argument, shape, type, option or index */
    PB_UNSUPPORTED = 2,   /* valid, but beyond what pb does */
    PB_OUT_OF_MEMORY = 3, /* on the host or on a device */
    PB_IO = 4,            /* a file cannot be read or written */
    PB_CORRUPT = 5,       /* a file is truncated, altered or of another format */
    PB_UNAVAILABLE = 6,   /* a compiler, driver or device is missing */
    PB_DEVICE = 7,        /* a driver reported a failure */
    PB_LIMIT = 8,         /* one of the documented limits is exceeded */
    PB_CANCELLED = 9,
    PB_INTERNAL = 10, /* a defect in pb */
    PB_TOO_SMALL = 11 /* an output whose size depends on the data does not fit its buffer */
};

PB_API pb_code pb_error_code(const pb_error *error);        /* PB_OK for NULL */
PB_API const char *pb_error_message(const pb_error *error); /* lives as long as the error */
PB_API void pb_error_free(pb_error *error);

/* Frees a string that pb returned through a `char **`. */
PB_API void pb_string_free(char *string);

/* ---- Element types --------------------------------------------------------------------------- */

typedef int32_t pb_type;
enum {
    PB_F32 = 1,
    PB_F16 = 2,
    PB_BF16 = 3,
    PB_F64 = 4,
    PB_BOOL = 5,
    PB_I8 = 6,
    PB_I16 = 7,
    PB_I32 = 8,
    PB_I64 = 9,
    PB_U8 = 10,
    PB_U16 = 11,
    PB_U32 = 12,
    PB_U64 = 13
};

PB_API const char *pb_type_name(pb_type type); /* "f32"; NULL for an unknown type */
PB_API int32_t pb_type_bits(pb_type type);     /* bits in memory; 0 for an unknown type */

/* Memory that pb reads, and memory that pb writes. Sizes are in bytes. */
typedef struct pb_bytes {
    const void *data;
    size_t size;
} pb_bytes;

typedef struct pb_buffer {
    void *data;
    size_t size;
} pb_buffer;

/* Frees memory that pb returned through a `pb_buffer *`. */
PB_API void pb_buffer_free(pb_buffer buffer);

/* ---- Options --------------------------------------------------------------------------------- */

/* Keys and values. Wherever options are taken, NULL means the defaults, and a key that the call
 * does not know is an error. docs/options.md lists the keys. */
typedef struct pb_options pb_options;

/* Reports a long call's progress, on the calling thread. `stage` names the work under way. A
 * nonzero result cancels the call. */
typedef int32_t (*pb_progress_callback)(void *user, const char *stage, int64_t done, int64_t total);

PB_API pb_options *pb_options_create(void); /* never NULL */
PB_API void pb_options_free(pb_options *options);

/* Keys such as "target" may be set several times; for the others the last value wins. */
PB_API void pb_options_set(pb_options *options, const char *key, const char *value);
PB_API void pb_options_set_progress(pb_options *options, pb_progress_callback callback, void *user);

/* Gives a new value for a weight, for pb_load or pb_program_bind. `data` is not copied: it must
 * live until that call returns. */
PB_API void pb_options_set_weight(pb_options *options, const char *name, pb_type type,
                                  const int64_t *shape, size_t rank, const void *data, size_t size);

/* Adds a typical value of an input, which the option "quantize" calibrates with. The first values
 * of all inputs form the first sample, and so on. `data` is not copied: it must live until
 * pb_compile returns. */
PB_API void pb_options_add_sample(pb_options *options, const char *input, pb_type type,
                                  const int64_t *shape, size_t rank, const void *data, size_t size);

/* The caller's own parallel loop. It calls task(data, i) once for each i below `count`, on any
 * threads and in any order, and returns when all have returned. No task waits for another. */
typedef void (*pb_task)(void *data, int32_t index);
typedef void (*pb_parallel_callback)(void *user, int32_t count, pb_task task, void *data);

/* A CPU context made with these options starts no threads, and calls `callback` instead, with a
 * count of at most the option "threads". */
PB_API void pb_options_set_parallel(pb_options *options, pb_parallel_callback callback, void *user);

/* The caller's own allocator. It returns memory aligned to 256 bytes on a device such as "cpu" or
 * "cuda:0", or NULL if it has none. pb releases memory only when the device is done with it. */
typedef void *(*pb_allocate_callback)(void *user, const char *device, size_t size);
typedef void (*pb_release_callback)(void *user, const char *device, void *memory);

/* A context made with these options uses the callbacks for its workspace, its variables, its copies
 * of tensors, and pb_device_allocate. */
PB_API void pb_options_set_allocator(pb_options *options, pb_allocate_callback allocate,
                                     pb_release_callback release, void *user);

/* ---- Graphs (not in the runtime library) ----------------------------------------------------- */

/* One thread builds a graph at a time; any number may compile it at once. */
typedef struct pb_graph pb_graph;

/* A tensor in a graph. PB_NONE stands for an optional input that is left out, and is what a
 * building call returns once the graph has an error. */
typedef int32_t pb_value;
enum {
    PB_NONE = 0
};

/* One entry of a shape: a fixed size, or the id of a symbolic one. Ids are below PB_SYMBOLIC. */
typedef int64_t pb_dim;
#define PB_SYMBOLIC (-(INT64_C(1) << 62))

/* The maximum of a dimension that only memory limits. */
#define PB_UNBOUNDED (INT64_C(1) << 40)

/* Returns NULL if memory runs out. The other calls accept a NULL graph, and report that error. */
PB_API pb_graph *pb_graph_create(void);
PB_API void pb_graph_free(pb_graph *graph);

/* The graph's first error, or NULL. The graph owns it. */
PB_API const pb_error *pb_graph_error(const pb_graph *graph);

/* Names the layer that later calls belong to, for errors, profiles and generated source. */
PB_API void pb_graph_label(pb_graph *graph, const char *label);

/* Starts an entry point, one of the program's functions. Later inputs, outputs and assignments
 * belong to it. Entry points share weights and variables. By default there is one, "main". */
PB_API void pb_graph_entry(pb_graph *graph, const char *name);

/* Declares a symbolic dimension: a size that each run chooses from a range. Kernels are tuned for
 * the typical size. The maximum may be PB_UNBOUNDED. */
PB_API pb_dim pb_graph_dim(pb_graph *graph, const char *name, int64_t minimum, int64_t typical,
                           int64_t maximum);

PB_API pb_value pb_input(pb_graph *graph, const char *name, pb_type type, const pb_dim *shape,
                         size_t rank);
PB_API void pb_output(pb_graph *graph, const char *name, pb_value value);

/* Constants. A weight is named. A literal or a scalar is not, and may be built into the code. */
PB_API pb_value pb_weight(pb_graph *graph, const char *name, pb_type type, const pb_dim *shape,
                          size_t rank, const void *data, size_t size);
PB_API pb_value pb_literal(pb_graph *graph, pb_type type, const pb_dim *shape, size_t rank,
                           const void *data, size_t size);
PB_API pb_value pb_scalar(pb_graph *graph, pb_type type, double value);

/* A named constant that is built into the code, like a literal. Binding new weights fails if they
 * give it another value, because the model must then be compiled again. */
PB_API pb_value pb_folded_weight(pb_graph *graph, const char *name, pb_type type,
                                 const pb_dim *shape, size_t rank, const void *data, size_t size);

/* An i64 vector of numbers and symbolic sizes, for an op's input that gives a shape or axes. */
PB_API pb_value pb_dims(pb_graph *graph, const pb_dim *dims, size_t count);

/* State that a context keeps between runs. With `data` NULL it starts as zeros. The result is its
 * value at the start of a run; pb_assign gives its value after the current entry point. */
PB_API pb_value pb_variable(pb_graph *graph, const char *name, pb_type type, const pb_dim *shape,
                            size_t rank, const void *data, size_t size);
PB_API void pb_assign(pb_graph *graph, pb_value variable, pb_value value);

/* Adds any op of pb_ops.h by name and returns its first result. `attributes` is NULL or text such
 * as "strides=2,2 auto_pad=SAME_UPPER". `results` may be NULL where only the first is wanted. */
PB_API pb_value pb_op(pb_graph *graph, const char *name, const pb_value *inputs, size_t input_count,
                      const char *attributes, pb_value *results, size_t result_count);

/* Defines custom ops for pb_op, and for the ONNX models that this graph imports. Each is written as
 * expressions or as kernel source, in the language of docs/custom-ops.md. */
PB_API void pb_define_ops(pb_graph *graph, const char *text);

/* A JSON list of the ops, with the inputs, results and attributes of each. */
PB_API pb_error *pb_ops_describe(char **json);

/* Control flow. A body is called once, immediately, to build its part of the graph. It may use any
 * value from outside, and writes `count` values to `results`. */
typedef void (*pb_body)(void *user, pb_graph *graph, const pb_value *arguments, pb_value *results);

/* The bodies get no arguments, and must give results of the same types and shapes. */
PB_API void pb_if(pb_graph *graph, pb_value condition, pb_body then_body, pb_body else_body,
                  void *user, pb_value *results, size_t count);

/* Runs at most `trip_count` times, and only while the first carried value, a bool scalar, is true.
 * The body's arguments are the `count` carried values and then the i64 iteration number. */
PB_API void pb_loop(pb_graph *graph, pb_value trip_count, const pb_value *initial, pb_body body,
                    void *user, pb_value *results, size_t count);

/* Writes the gradient of the sum of `result` with respect to each source: an input, a weight, a
 * variable, a result of stop_gradient, or in a loop's body a carried value. Gradients are ordinary
 * graph values. */
PB_API void pb_gradients(pb_graph *graph, pb_value result, const pb_value *sources,
                         pb_value *gradients, size_t count);

/* Makes the current entry point a training step, which updates the variables to lower the sum of
 * `loss`. `rate` is the learning rate, a float scalar. A count of 0 means all the float variables
 * that the loss depends on. The options choose the optimizer: see docs/training.md. */
PB_API void pb_minimize(pb_graph *graph, pb_value loss, pb_value rate, const pb_value *variables,
                        size_t count, const pb_options *options);

/* PB_NONE if the graph has no variable of that name. */
PB_API pb_value pb_find_variable(const pb_graph *graph, const char *name);

PB_API pb_type pb_value_type(const pb_graph *graph, pb_value value); /* 0 for an unknown value */
PB_API size_t pb_value_rank(const pb_graph *graph, pb_value value);
PB_API pb_dim pb_value_dim(const pb_graph *graph, pb_value value, size_t axis);

/* The reverse of pb_dims. If `value` holds `count` integers or bools that are constants or are
 * computed from shapes alone, this writes them to `dims` and returns 1. Otherwise it returns 0.
 * Equal symbolic sizes have equal ids. */
PB_API int32_t pb_value_known(pb_graph *graph, pb_value value, pb_dim *dims, size_t count);

/* Adds a model from a file, in ONNX or pb's text form; or a language model, from a GGUF file or a
 * Hugging Face folder. Its inputs and outputs become the graph's. The text form may hold kernel
 * source only if the path ends in .txt or the option "model_format" is "text". */
PB_API void pb_import(pb_graph *graph, const char *path, const pb_options *options);

/* The same for a model in memory. With the option "map", `data` must outlive the graph. */
PB_API void pb_import_memory(pb_graph *graph, const void *data, size_t size,
                             const pb_options *options);

/* The files that importing has read, numbered from 0; NULL past the last. The graph owns the path.
 * Compiling the graph, and saving its program, refuse to replace these. */
PB_API const char *pb_graph_file(const pb_graph *graph, int32_t number);

/* Applies an ONNX model to values of this graph, and writes its outputs to `results`. */
PB_API void pb_import_call(pb_graph *graph, const char *path, const pb_options *options,
                           const pb_value *inputs, size_t input_count, pb_value *results,
                           size_t result_count);

/* Reads a file that holds one ONNX tensor. On entry *rank is the capacity of `shape`, and on return
 * the tensor's rank. The caller frees the elements with pb_buffer_free. */
PB_API pb_error *pb_onnx_tensor_read(const char *path, pb_type *type, int64_t *shape, size_t *rank,
                                     pb_buffer *elements);

/* Fixes an input of the current entry point to `data`, when importing with these options. */
PB_API void pb_options_set_constant(pb_options *options, const char *input, pb_type type,
                                    const int64_t *shape, size_t rank, const void *data,
                                    size_t size);

/* Writes the graph as "text" (which pb_import reads back), "json" (a summary) or "dot". */
PB_API pb_error *pb_graph_describe(const pb_graph *graph, const char *format, char **text);

/* ---- Programs -------------------------------------------------------------------------------- */

/* Compiled code with its weights: immutable, and safe to share between threads. */
typedef struct pb_program pb_program;

/* Not in the runtime library. */
PB_API pb_error *pb_compile(const pb_graph *graph, const pb_options *options, pb_program **program);

/* Compiles to a static library, at a path that ends in libNAME.a, and writes NAME.h beside it with
 * a typed function for each entry point. A NAME.h that pb did not write is an error. Not in the
 * runtime library. */
PB_API pb_error *pb_compile_library(const pb_graph *graph, const pb_options *options,
                                    const char *path);

/* Compiles the first entry point, runs it on `inputs`, and compares it with the reference
 * interpreter. The error names the first node that differs or first makes a NaN; `report` says how
 * close the outputs are. It takes the options of pb_compile and pb_context_create, and symbolic
 * dimensions have their typical sizes. Not in the runtime library. */
PB_API pb_error *pb_check(const pb_graph *graph, const pb_options *options, const pb_bytes *inputs,
                          size_t input_count, char **report);

/* Writes an artifact. It replaces `path` atomically, so a failure leaves an existing file intact.
 * It refuses to replace the model or the weights that the program came from. */
PB_API pb_error *pb_save(const pb_program *program, const char *path);

/* The same bytes in memory, which the caller frees with pb_buffer_free. */
PB_API pb_error *pb_save_memory(const pb_program *program, pb_buffer *artifact);

/* An artifact holds native code: load only what you would trust as a shared library. Loading runs
 * none of it, unless weights are given. With the option "map", pb_load_memory makes no copy: `data`
 * must then be aligned to 64 bytes, and outlive the program and its contexts. */
PB_API pb_error *pb_load(const char *path, const pb_options *options, pb_program **program);
PB_API pb_error *pb_load_memory(const void *data, size_t size, const pb_options *options,
                                pb_program **program);

/* For the code that pb_compile_library generates. Like pb_load_memory with "map", but the CPU code
 * is already linked in: `kernels` lists the kernels of all the CPU targets, in order. */
typedef void (*pb_linked_kernel)(void);
PB_API pb_error *pb_load_linked(const void *data, size_t size, const pb_linked_kernel *kernels,
                                size_t kernel_count, const pb_options *options,
                                pb_program **program);

/* Makes a new program in which the weights that the options give replace those of the same names.
 * It needs no compiler, but `program` must have been compiled to allow it: see docs/weights.md. */
PB_API pb_error *pb_program_bind(const pb_program *program, const pb_options *options,
                                 pb_program **bound);

/* Contexts keep their program alive, so you may free it before them. */
PB_API void pb_program_free(pb_program *program);

/* A JSON summary: entry points, dimensions, targets and their kernels. It runs no code. */
PB_API pb_error *pb_program_describe(const pb_program *program, char **json);

/* What the imported models say of themselves, such as ONNX's metadata_props. Keys are numbered
 * from 0. An unknown number or key gives NULL. The program owns the strings. */
PB_API const char *pb_metadata_key(const pb_program *program, int32_t number);
PB_API const char *pb_metadata_value(const pb_program *program, const char *key);

/* Entry points are numbered from 0, and so are the tensors of each role. Variables belong to every
 * entry point. An unknown name or number gives -1, NULL or 0. The program owns the strings. */
typedef int32_t pb_role;
enum {
    PB_INPUT = 0,
    PB_OUTPUT = 1,
    PB_VARIABLE = 2
};

PB_API int32_t pb_entry_count(const pb_program *program);
PB_API int32_t pb_entry_find(const pb_program *program, const char *name);
PB_API const char *pb_entry_name(const pb_program *program, int32_t entry);

PB_API int32_t pb_tensor_count(const pb_program *program, int32_t entry, pb_role role);
PB_API int32_t pb_tensor_find(const pb_program *program, int32_t entry, pb_role role,
                              const char *name);
PB_API const char *pb_tensor_name(const pb_program *program, int32_t entry, pb_role role,
                                  int32_t tensor);
PB_API pb_type pb_tensor_type(const pb_program *program, int32_t entry, pb_role role,
                              int32_t tensor);
PB_API size_t pb_tensor_rank(const pb_program *program, int32_t entry, pb_role role,
                             int32_t tensor);

/* ---- Running --------------------------------------------------------------------------------- */

/* The state for running a program on one device: current shapes, variables, and the workspace,
 * which is the memory for intermediate results. One thread uses it at a time. */
typedef struct pb_context pb_context;

/* A JSON list of this machine's devices, with the reason for each kind that cannot be used. */
PB_API pb_error *pb_devices_describe(char **json);

PB_API pb_error *pb_context_create(const pb_program *program, const pb_options *options,
                                   pb_context **context);
PB_API void pb_context_free(pb_context *context);

/* The device in use, such as "cuda:0". The context owns the string. */
PB_API const char *pb_context_device(const pb_context *context);

/* Says why pb skipped other devices that the program has code for, or better targets for this
 * device. It is "" if none were skipped. The context owns the string. */
PB_API const char *pb_context_passed_over(const pb_context *context);

/* Sets an input's shape for later runs, and so the symbolic dimensions in it, which start at their
 * typical sizes. Inputs that share a dimension must agree by the time of a run. */
PB_API pb_error *pb_set_shape(pb_context *context, int32_t entry, int32_t input,
                              const int64_t *shape, size_t rank);

/* A tensor's shape for the current dimensions. A size that depends on data is exact from the end of
 * a run, or its failure with PB_TOO_SMALL, until the next pb_set_shape. Otherwise it is the upper
 * bound, or if there is none a guess, which grows with each such failure. */
PB_API pb_error *pb_get_shape(pb_context *context, int32_t entry, pb_role role, int32_t tensor,
                              int64_t *shape, size_t rank);

/* The bytes that a run needs for a tensor, for the current dimensions. If they depend on data, this
 * is that upper bound or guess. An output that no memory here could hold is PB_OUT_OF_MEMORY. */
PB_API pb_error *pb_get_size(pb_context *context, int32_t entry, pb_role role, int32_t tensor,
                             size_t *size);

/* The bytes of workspace that an entry point needs, for the current dimensions, and for the sizes
 * that it has read from data since they were set. */
PB_API pb_error *pb_workspace_size(pb_context *context, int32_t entry, size_t *size);

/* Makes later runs use the caller's memory as their workspace. It must be on the context's device,
 * aligned to 256 bytes on a GPU and 64 on a CPU. A run whose dimensions need more fails, and one
 * whose data does goes on in the context's own workspace. Nothing is kept there between runs, so
 * contexts that never run at once can share it. NULL restores the context's own workspace. */
PB_API pb_error *pb_set_workspace(pb_context *context, void *memory, size_t size);

/* Runs an entry point and waits for it. Each tensor may be in host memory or in the device's own.
 * An input's buffer must have exactly the tensor's size, and an output's at least that. After
 * PB_TOO_SMALL no variable has changed, so the run can be repeated with larger buffers. */
PB_API pb_error *pb_run(pb_context *context, int32_t entry, const pb_bytes *inputs,
                        size_t input_count, const pb_buffer *outputs, size_t output_count);

/* Like pb_run, but on a GPU it returns once the work is queued on `stream` (a CUstream; NULL is
 * the default stream). The tensors and the stream must live until the work is done. A run's error
 * is reported once: by pb_wait, or by a later pb_enqueue, which then queues nothing. */
PB_API pb_error *pb_enqueue(pb_context *context, int32_t entry, const pb_bytes *inputs,
                            size_t input_count, const pb_buffer *outputs, size_t output_count,
                            void *stream);

/* Waits for all the runs that the context has queued. */
PB_API pb_error *pb_wait(pb_context *context);

/* How many runs have been captured into CUDA or HIP graphs. Those graphs can be replayed until the
 * context is freed. */
PB_API int64_t pb_captured_runs(const pb_context *context);

/* Runs like pb_run, and gives a JSON list with each launch's layers, time, bytes and operations. */
PB_API pb_error *pb_profile(pb_context *context, int32_t entry, const pb_bytes *inputs,
                            size_t input_count, const pb_buffer *outputs, size_t output_count,
                            char **json);

/* Stops the run in progress: on a CPU before its next kernel, and on a GPU at its next size
 * that depends on data, or iteration of a loop that is long or ends on data. Any thread may call
 * this. */
PB_API void pb_cancel(pb_context *context);

/* While a run is in a loop, its thread calls `callback` about every 50 ms, with the loop's layer,
 * the iterations done and their limit. A NULL callback turns this off. */
PB_API void pb_set_progress(pb_context *context, pb_progress_callback callback, void *user);

/* A variable that grows has the size that pb_get_size gives now, and takes that of what is written.
 */
PB_API pb_error *pb_variable_read(pb_context *context, int32_t variable, void *data, size_t size);
PB_API pb_error *pb_variable_write(pb_context *context, int32_t variable, const void *data,
                                   size_t size);
PB_API pb_error *pb_variables_reset(pb_context *context);

/* Saves or loads all the variables, as a safetensors file. Saving replaces `path` atomically.
 * Loading fails, and changes nothing, unless the file holds exactly the program's variables. */
PB_API pb_error *pb_variables_save(pb_context *context, const char *path);
PB_API pb_error *pb_variables_load(pb_context *context, const char *path);

/* Memory on the context's device, for callers with no GPU library of their own. Free it before the
 * context. A copy goes in any direction, and is complete when the call returns. */
PB_API pb_error *pb_device_allocate(pb_context *context, size_t size, void **memory);
PB_API void pb_device_free(pb_context *context, void *memory);
PB_API pb_error *pb_device_copy(pb_context *context, void *to, const void *from, size_t size);

/* ---- Generating with a language model -------------------------------------------------------- */

/* Continues sequences of tokens, many at once, with a program that was compiled from a checkpoint.
 * Sequences join and leave between steps. One thread uses it at a time. */
typedef struct pb_generator pb_generator;

/* How a sequence's tokens are chosen. They depend on no other sequence's settings or seed. */
typedef struct pb_sampling {
    int64_t max_tokens; /* new ones; at least 1 */
    float temperature;  /* 0 takes the likeliest token, and then the rest do not count */
    int32_t top_k;      /* draws from so many of the likeliest; 0 for all */
    float top_p;        /* and of those, from the fewest with this share; above 0, and 1 for all */
    uint64_t seed;
} pb_sampling;

typedef int32_t pb_ending;
enum {
    PB_GOES_ON = 0,
    PB_END_TOKEN = 1,  /* the token is one of the model's end tokens */
    PB_MAX_TOKENS = 2, /* it is the last that was asked for */
    PB_FAILED = 3      /* there is no token, but an error */
};

typedef struct pb_token {
    int64_t sequence;
    int32_t id;
    pb_ending ending;      /* with any but PB_GOES_ON, the sequence has left */
    const pb_error *error; /* of this sequence alone, such as a full cache; or NULL */
} pb_token;

/* It makes a context of its own, so it takes the options of pb_context_create too. */
PB_API pb_error *pb_generator_create(const pb_program *program, const pb_options *options,
                                     pb_generator **generator);
PB_API void pb_generator_free(pb_generator *generator);

/* As pb_context_device. */
PB_API const char *pb_generator_device(const pb_generator *generator);

/* Adds a sequence, which waits until there is room for it. Sequences are numbered from 0, in the
 * order of these calls. `sequence` may be NULL. */
PB_API pb_error *pb_generator_add(pb_generator *generator, const int32_t *prompt, size_t length,
                                  const pb_sampling *sampling, int64_t *sequence);

/* Drops a sequence, unless it has left already. */
PB_API void pb_generator_remove(pb_generator *generator, int64_t sequence);

/* How many sequences are running or waiting. */
PB_API size_t pb_generator_count(const pb_generator *generator);

/* Runs the model once, and gives at most one token of each sequence: none while its prompt is still
 * being read. The generator owns the tokens and their errors until its next step. After a failure
 * no sequence has advanced. */
PB_API pb_error *pb_generator_step(pb_generator *generator, const pb_token **tokens, size_t *count);

#ifdef __cplusplus
}
#endif

/* Typed helpers, such as pb_matmul(graph, a, b), one for each row of the op table. */
#include "pb_ops.h"

#endif
