/* Collects a kernel's constants and arguments, and joins them with its hooks and embedded files
 * into one self-contained source. */
#include "codegen/source.h"

#include <inttypes.h>
#include <string.h>

#include "base/integer.h"
#include "codegen/backend.h"
#include "codegen/digest.h"
#include "codegen/embedded.h"
#include "codegen/sharing.h"

enum {
    SYMBOL_DIGITS = 24, /* of the digest of what is generated: far too many to collide */
    /* A skeleton's loop may step past the last index by a tile or a grid, so leave it room. */
    NARROW_INDEX_LIMIT = INT32_MAX - (1 << 24),
};

void pb_emit(pb_schedule *schedule, const pb_choice *choice, pb_emitted *emitted) {
    pb_arena *arena = schedule->arena;
    pb_kernel kernel = {.plan = &choice->plan,
                        .schedule = schedule,
                        .arena = arena,
                        .indices = schedule->indices,
                        .terms = &schedule->terms,
                        .dialect = *schedule->target->dialect,
                        .choice = choice,
                        .emitted = emitted,
                        .constants = {arena},
                        .helpers = {arena},
                        .hooks = {arena}};
    int32_t nodes = schedule->graph->nodes.count;
    int32_t launches = emitted->launches.count;
    choice->configuration.method->emit(&kernel, choice->configuration.settings);
    PB_ASSERT(arena, schedule->graph->nodes.count == nodes);
    PB_ASSERT(arena, emitted->launches.count == launches + 1);
}

/* ---- Constants ---- */

void pb_kernel_define(pb_kernel *kernel, const char *name, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    pb_print(&kernel->constants, "#define %s ", name);
    pb_print_list(&kernel->constants, format, arguments);
    pb_print(&kernel->constants, "\n");
    va_end(arguments);
}

void pb_kernel_constant(pb_kernel *kernel, const char *name, int64_t value) {
    pb_kernel_define(kernel, name, value < 0 ? "(%" PRId64 ")" : "%" PRId64, value);
}

void pb_kernel_size(pb_kernel *kernel, const char *name, pb_index size) {
    pb_kernel_define(kernel, name, "(%s)", pb_print_index(kernel, size, (pb_variable_names){0}));
}

void pb_kernel_real(pb_kernel *kernel, const char *name, double value) {
    pb_kernel_define(kernel, name, "%s",
                     pb_kernel_literal(kernel, PB_F32, pb_bits_from_real(PB_F32, value)));
}

void pb_kernel_zeroed_rows(pb_kernel *kernel) {
    pb_zeroed_rows zeroed = kernel->plan->zeroed_rows;
    pb_kernel_constant(kernel, "ZEROES_EMPTY_ROWS", zeroed >= PB_ZEROES_EMPTY_ROWS);
    pb_kernel_constant(kernel, "ZEROES_NAN_ROWS", zeroed == PB_ZEROES_NAN_ROWS);
}

pb_index pb_kernel_cover(pb_kernel *kernel, pb_index count, int64_t size) {
    pb_kernel_reach(kernel, pb_index_plus(kernel->indices, count, size));
    return pb_index_ceiling_div(kernel->indices, count, size);
}

void pb_kernel_helper(pb_kernel *kernel, const char *line) {
    if (!pb_map_get(&kernel->helper_lines, line, strlen(line), false)) {
        pb_map_set(kernel->arena, &kernel->helper_lines, line, strlen(line), true);
        pb_print(&kernel->helpers, "%s\n", line);
    }
}

/* ---- Arguments ---- */

static void add_argument(pb_kernel *kernel, pb_launch_argument argument) {
    argument.name = pb_duplicate_string(kernel->arena, argument.name);
    PB_PUSH(kernel->arena, kernel->arguments, argument);
}

void pb_kernel_pointer(pb_kernel *kernel, const char *name, pb_storage storage, pb_use use) {
    pb_kernel_reach(kernel, kernel->schedule->storages.items[storage].size);
    add_argument(kernel, (pb_launch_argument){PB_ARGUMENT_POINTER, name, storage, .use = use});
}

void pb_kernel_tensor_map(pb_kernel *kernel, const char *name, pb_storage storage, pb_index offset,
                          pb_use use, const pb_index *recipe, int32_t count) {
    pb_index_vector values = {pb_duplicate(kernel->arena, recipe, (size_t)count, sizeof *recipe),
                              count, count};
    add_argument(kernel,
                 (pb_launch_argument){PB_ARGUMENT_TENSOR_MAP, name, storage, offset, use, values});
}

void pb_kernel_counters(pb_kernel *kernel, const char *name, int64_t count) {
    pb_emitted *emitted = kernel->emitted;
    PB_ASSERT(kernel->arena, emitted->counter_bytes <= INT32_MAX);
    pb_storage_info counters = {PB_REGION_COUNTERS, (int32_t)emitted->counter_bytes, PB_U32,
                                pb_index_constant(kernel->indices, count)};
    emitted->counter_bytes += count * (int64_t)sizeof(uint32_t);
    pb_kernel_pointer(kernel, name, pb_storage_add(kernel->schedule, counters),
                      PB_READS | PB_WRITES);
}

/* The argument that stands for thing `id` of a family; `argument` is added if there is none yet. */
static const char *find_argument(pb_kernel *kernel, const char *family, int32_t id,
                                 pb_launch_argument argument) {
    pb_arena *arena = kernel->arena;
    const char *key = pb_format(arena, "%s %d", family, id);
    int64_t place = pb_map_get(&kernel->argument_places, key, strlen(key), kernel->arguments.count);
    if (place == kernel->arguments.count) {
        pb_map_set(arena, &kernel->argument_places, key, strlen(key), place);
        argument.name = pb_format(arena, "%s%" PRId64, family, place);
        add_argument(kernel, argument);
    }
    kernel->arguments.items[place].use |= argument.use;
    return pb_format(arena, "a->%s", kernel->arguments.items[place].name);
}

static pb_launch_argument integer_argument(pb_kernel *kernel, pb_index value) {
    pb_launch_argument argument = {PB_ARGUMENT_INTEGER};
    PB_PUSH(kernel->arena, argument.values, value);
    return argument;
}

void pb_kernel_integer(pb_kernel *kernel, const char *name, int64_t value) {
    pb_launch_argument argument =
        integer_argument(kernel, pb_index_constant(kernel->indices, value));
    argument.name = name;
    add_argument(kernel, argument);
}

void pb_kernel_grid_size(pb_kernel *kernel, const char *name, pb_index size) {
    if (pb_plan_is_static(kernel->indices, kernel->plan)) {
        pb_kernel_size(kernel, name, size);
        return;
    }
    int32_t place = kernel->arguments.count;
    pb_kernel_reach(kernel, size);
    pb_kernel_define(kernel, name, "((index_t)%s)",
                     find_argument(kernel, "grid", place, integer_argument(kernel, size)));
}

void pb_kernel_task_size(pb_kernel *kernel, const char *name, int64_t size, pb_index count) {
    int64_t all;
    if (pb_index_is_constant(kernel->indices, count, &all) && all <= size) {
        pb_kernel_constant(kernel, name, pb_larger(all, 1));
    } else {
        pb_kernel_grid_size(kernel, name, pb_index_constant(kernel->indices, size));
    }
}

int64_t pb_kernel_line_buffer_bytes(const pb_kernel *kernel) {
    return kernel->line_buffer_bytes;
}

static const char *line_buffer_pointer(pb_kernel *kernel, pb_storage storage) {
    pb_schedule *schedule = kernel->schedule;
    const pb_storage_info *lines = &schedule->storages.items[storage];
    int64_t offset = pb_map_get(&kernel->line_buffer_offsets, &storage, sizeof storage, -1);
    if (offset < 0) {
        offset = kernel->line_buffer_bytes;
        pb_map_set(schedule->arena, &kernel->line_buffer_offsets, &storage, sizeof storage, offset);
        int64_t count = pb_index_typical(schedule->indices, lines->size);
        kernel->line_buffer_bytes +=
            pb_round_up(count * (int64_t)pb_type_size(lines->type), PB_ALIGNMENT);
    }
    return pb_format(schedule->arena, "((%s *)(a->line_buffers + %" PRId64 ") - a->first_column)",
                     pb_type_name(lines->type), offset);
}

static const char *storage_argument(pb_kernel *kernel, pb_storage storage, pb_use use) {
    return find_argument(kernel, "buffer", storage,
                         (pb_launch_argument){PB_ARGUMENT_POINTER, .storage = storage, .use = use});
}

static const char *number_argument(pb_kernel *kernel, const char *family, int32_t id,
                                   int64_t value) {
    return find_argument(kernel, family, id,
                         integer_argument(kernel, pb_index_constant(kernel->indices, value)));
}

/* The first access to a storage decides where it starts. */
const char *pb_array_argument(pb_kernel *kernel, pb_storage storage, pb_use use, pb_index *offset) {
    if (kernel->schedule->storages.items[storage].is_line_buffer) {
        return line_buffer_pointer(kernel, storage);
    }
    const char *pointer = storage_argument(kernel, storage, use);
    int64_t start = pb_map_get(&kernel->starts, &storage, sizeof storage, -1);
    if (start < 0) {
        start = pb_start_to_pass(kernel, *offset);
        pb_map_set(kernel->arena, &kernel->starts, &storage, sizeof storage, start);
    }
    if (start == 0) {
        return pointer;
    }
    *offset = pb_index_plus(kernel->indices, *offset, -start);
    return pb_format(kernel->arena, "(%s + %s)", pointer,
                     number_argument(kernel, "start", storage, start));
}

const char *pb_constant_argument(pb_kernel *kernel, pb_term term) {
    const pb_term_node *node = pb_term_at(kernel->terms, term);
    const char *bits = number_argument(kernel, "constant", term, (uint32_t)node->bits);
    return node->type == PB_F32
               ? pb_format(kernel->arena, "bits_f32((u32)%s)", bits)
               : pb_format(kernel->arena, "(%s)%s", pb_type_name(node->type), bits);
}

const char *pb_symbol_argument(pb_kernel *kernel, pb_index symbol) {
    pb_storage stored = (pb_storage)pb_map_get(&kernel->emitted->stored_counters, &symbol,
                                               sizeof symbol, PB_NO_STORAGE);
    if (stored != PB_NO_STORAGE) {
        return pb_format(kernel->arena, "%s[0]", storage_argument(kernel, stored, PB_READS));
    }
    return pb_index_argument(kernel, symbol);
}

const char *pb_index_argument(pb_kernel *kernel, pb_index index) {
    return find_argument(kernel, "size", index, integer_argument(kernel, index));
}

const char *pb_fault_argument(pb_kernel *kernel, int32_t fault) {
    return number_argument(kernel, "fault", fault, kernel->emitted->first_fault + fault + 1);
}

const char *pb_status_argument(pb_kernel *kernel) {
    return storage_argument(kernel, kernel->schedule->status, PB_WRITES);
}

static void print_arguments(pb_text *text, const pb_kernel *kernel) {
    pb_print(text, "typedef struct {\n");
    PB_EACH (argument, kernel->arguments) {
        if (argument->kind == PB_ARGUMENT_POINTER) {
            pb_type type = kernel->schedule->storages.items[argument->storage].type;
            pb_print(text, "    %s%s *%s;\n", argument->use & PB_WRITES ? "" : "const ",
                     pb_type_name(type == PB_BOOL ? PB_U8 : type), argument->name);
        } else {
            pb_print(text, "    %s %s;\n",
                     argument->kind == PB_ARGUMENT_INTEGER ? "i64" : "tensor_map", argument->name);
        }
    }
    if (kernel->line_buffer_bytes > 0) {
        pb_print(text, "    char *line_buffers;\n    index_t first_column;\n");
    }
    pb_print(text, "} arguments;\n");
}

/* ---- The source ---- */

/* Appends an embedded file, with those that it includes, unless it is in `included`. */
static void include(pb_text *text, const char *path, size_t path_size, pb_map *included) {
    if (pb_map_get(included, path, path_size, false)) {
        return;
    }
    pb_map_set(text->arena, included, path, path_size, true);
    const pb_embedded_file *file = pb_embedded_files;
    while (file->path &&
           (strlen(file->path) != path_size || memcmp(file->path, path, path_size) != 0)) {
        file++;
    }
    if (!file->path) {
        pb_fail(text->arena, PB_INTERNAL,
                "internal error: no kernel file is named %.*s; name one by its path from backends/",
                (int)path_size, path);
    }
    static const char directive[] = "\n#include \"";
    const char *rest = file->text;
    for (const char *found; (found = strstr(rest, directive));) {
        pb_append(text, rest, (size_t)(found + 1 - rest));
        const char *name = found + strlen(directive);
        size_t name_size = strcspn(name, "\"");
        include(text, name, name_size, included);
        rest = name + name_size + 1;
    }
    pb_append(text, rest, strlen(rest));
}

/* What is generated of a source: the parts before and after the prelude. */
typedef struct generated {
    const char *head, *body;
} generated;

static generated generated_parts(const pb_kernel *kernel) {
    pb_arena *arena = kernel->arena;
    bool is_wide = kernel->dialect.prefers_wide_indices || kernel->reach > NARROW_INDEX_LIMIT;
    pb_text arguments = {.arena = arena};
    print_arguments(&arguments, kernel);
    return (generated){pb_format(arena, "%s\ntypedef %s index_t;\n",
                                 pb_text_string(&kernel->constants), is_wide ? "long long" : "int"),
                       pb_format(arena, "\n%s\n%s%s\n", pb_text_string(&kernel->helpers),
                                 pb_text_string(&arguments), pb_text_string(&kernel->hooks))};
}

/* The emitted kernels' scratch text, emptied. It spares the arena a grown buffer for each source.
 */
static pb_text *scratch_text(const pb_kernel *kernel) {
    pb_text *text = &kernel->emitted->scratch;
    text->arena = kernel->arena;
    text->size = 0;
    return text;
}

static const char *assemble(pb_kernel *kernel, const char *symbol, generated parts,
                            const char *skeleton) {
    pb_text *text = scratch_text(kernel);
    pb_map included = {0};
    pb_print(text, "#define KERNEL %s\n%s" PB_PRELUDE_MARK, symbol, parts.head);
    include(text, kernel->dialect.prelude, strlen(kernel->dialect.prelude), &included);
    pb_print(text, PB_HOOKS_MARK "%s", parts.body);
    include(text, skeleton, strlen(skeleton), &included);
    return pb_duplicate_string(text->arena, pb_text_string(text));
}

static const char *symbol_for(pb_arena *arena, const char *kind, const char *identity,
                              size_t size) {
    char digest[PB_DIGEST_LENGTH + 1];
    pb_digest(identity, size, digest);
    return pb_format(arena, "pb_%s_%.*s", kind, SYMBOL_DIGITS, digest);
}

/* The number of the kernel with this source and these traits, which is added if it is new. */
static int32_t intern_kernel(pb_kernel *kernel, const char *skeleton, pb_kernel_traits traits) {
    pb_arena *arena = kernel->arena;
    pb_emitted *emitted = kernel->emitted;
    generated parts = generated_parts(kernel);
    pb_text *identity = scratch_text(kernel);
    pb_print(identity, "%d %d %" PRId64 " %d %s %s\n%s%s", traits.threads, traits.cluster,
             traits.scratch_bytes, traits.starts_early, kernel->dialect.prelude, skeleton,
             parts.head, parts.body);
    const char *symbol = symbol_for(arena, "kernel", identity->data, identity->size);
    int64_t number =
        pb_map_get(&emitted->kernel_numbers, symbol, strlen(symbol), emitted->kernels.count);
    /* The map may remember the kernel of a variant that was dropped. */
    if (number >= emitted->kernels.count ||
        strcmp(emitted->kernels.items[number].symbol, symbol) != 0) {
        number = emitted->kernels.count;
        pb_map_set(arena, &emitted->kernel_numbers, symbol, strlen(symbol), number);
        PB_PUSH(arena, emitted->kernels,
                {symbol, assemble(kernel, symbol, parts, skeleton), kernel->plan->label, traits});
    }
    return (int32_t)number;
}

void pb_kernel_microkernel(pb_kernel *kernel, const char *name, const char *file) {
    pb_arena *arena = kernel->arena;
    pb_emitted *emitted = kernel->emitted;
    generated parts = {generated_parts(kernel).head, ""};
    const char *identity = pb_format(arena, "%s %s\n%s", kernel->dialect.prelude, file, parts.head);
    const char *symbol = symbol_for(arena, "microkernel", identity, strlen(identity));
    bool is_known = false;
    PB_EACH (microkernel, emitted->microkernels) {
        is_known |= strcmp(microkernel->symbol, symbol) == 0;
    }
    if (!is_known) {
        PB_PUSH(arena, emitted->microkernels,
                {symbol, assemble(kernel, symbol, parts, file), kernel->plan->label});
    }
    pb_kernel_define(kernel, name, "%s", symbol);
}

/* Only the source tells an alias from its storage. */
static void resolve_alias(const pb_schedule *schedule, pb_launch_argument *argument) {
    const pb_storage_info *alias = &schedule->storages.items[argument->storage];
    if (alias->aliased == PB_NO_STORAGE) {
        return;
    }
    argument->storage = alias->aliased;
    if (argument->offset != PB_NO_INDEX) {
        pb_index_pool *indices = schedule->indices;
        pb_index bytes =
            pb_index_times(indices, argument->offset, (int64_t)pb_type_size(alias->type));
        pb_type type = schedule->storages.items[alias->aliased].type;
        argument->offset =
            pb_index_div(indices, bytes, pb_index_constant(indices, (int64_t)pb_type_size(type)));
    }
}

void pb_kernel_finish(pb_kernel *kernel, const char *skeleton, pb_index tasks,
                      pb_kernel_traits traits) {
    pb_kernel_reach(kernel, tasks);
    int32_t number = intern_kernel(kernel, skeleton, traits);
    PB_EACH (argument, kernel->arguments) {
        resolve_alias(kernel->schedule, argument);
    }
    PB_PUSH(kernel->arena, kernel->emitted->launches,
            {kernel->choice, number, tasks, kernel->arguments});
}
