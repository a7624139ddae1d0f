/* Runs AArch64 kernels under qemu-user, without building the runtime for that processor.
 *
 * All that the program touches is laid out in one file. A small generated main maps that file and
 * makes the launches in order, and the outputs are then read back from it. */
#include <inttypes.h>
#include <string.h>

#include "base/integer.h"
#include "base/text.h"
#include "cpu/variants.h"
#include "platform/file.h"
#include "platform/folder.h"
#include "platform/process.h"

typedef struct image {
    pb_arena *arena;
    const int64_t *slots;
    PB_VECTOR(pb_bytes) pieces;
    int64_t size;
    PB_VECTOR(int64_t) starts[PB_REGION_COUNTERS + 1];
} image;

/* `data` is NULL for zeros. */
static void add_piece(image *memory, pb_region region, const void *data, size_t size) {
    size_t padded = (size_t)pb_round_up((int64_t)size + 1, PB_ALIGNMENT);
    void *copy = pb_allocate(memory->arena, padded, 1);
    if (data) {
        memcpy(copy, data, size);
    }
    PB_PUSH(memory->arena, memory->pieces, {copy, padded});
    PB_PUSH(memory->arena, memory->starts[region], memory->size);
    memory->size += (int64_t)padded;
}

static int64_t address_of(const image *memory, pb_place place) {
    bool is_numbered = place.region <= PB_REGION_CONSTANT;
    return memory->starts[place.region].items[is_numbered ? place.number : 0] +
           memory->slots[place.offset];
}

static void print_step(pb_text *text, const image *memory, const pb_program_target *target,
                       const pb_step *step) {
    if (step->kind == PB_STEP_COPY) {
        pb_print(text, "memcpy(m + %" PRId64 ", m + %" PRId64 ", %" PRId64 ");\n",
                 address_of(memory, step->to), address_of(memory, step->from),
                 memory->slots[step->value]);
    }
    if (step->kind != PB_STEP_LAUNCH) {
        assert_true(step->kind == PB_STEP_COPY || step->kind == PB_STEP_CHECK);
        return;
    }
    const pb_program_kernel *kernel = &target->kernels.items[step->launch.kernel];
    pb_print(text, "void %s(long *, long, long, void *);\n%s((long[]){", kernel->symbol,
             kernel->symbol);
    PB_EACH (argument, step->launch.arguments) {
        if (argument->kind == PB_ARGUMENT_POINTER) {
            pb_print(text, "(long)m + %" PRId64 ", ", address_of(memory, argument->place));
        } else {
            pb_print(text, "%" PRId64 ", ", memory->slots[argument->slots.items[0]]);
        }
    }
    pb_print(text, "0}, 0, %" PRId64 ", aligned_alloc(64, %" PRId64 "));\n",
             memory->slots[step->launch.grid[0]], kernel->traits.scratch_bytes);
}

static void run_program(pb_arena *arena, const char *const *arguments, const char *input) {
    pb_outcome outcome = pb_process_run(arena, &(pb_command){arguments, {input, strlen(input)}});
    if (!outcome.succeeded) {
        pb_fail(arena, PB_INTERNAL, "%s %s: %s", arguments[0], outcome.ending, outcome.output);
    }
}

static image lay_out(pb_arena *arena, const pb_program *program, const tensors *run) {
    int64_t *slots = PB_NEW(arena, int64_t, program->formulas.count);
    assert_true(pb_formulas_evaluate(program->formulas.items, program->formulas.count, run->symbols,
                                     slots));
    image memory = {arena, slots};
    PB_EACH (input, run->inputs) {
        add_piece(&memory, PB_REGION_INPUT, input->data, input->size);
    }
    PB_EACH (output, run->outputs) {
        add_piece(&memory, PB_REGION_OUTPUT, NULL, output->size);
    }
    PB_EACH (constant, program->constants) {
        add_piece(&memory, PB_REGION_CONSTANT, constant->data, constant->size);
    }
    pb_slot workspace = program->targets.items[0].routines.items[0].workspace_bytes;
    add_piece(&memory, PB_REGION_WORKSPACE, NULL, (size_t)slots[workspace]);
    add_piece(&memory, PB_REGION_STATUS, NULL, sizeof(int32_t));
    return memory;
}

void emulate(pb_arena *arena, const pb_program *program, const tensors *run) {
    const pb_program_target *target = &program->targets.items[0];
    image memory = lay_out(arena, program, run);
    pb_text source = {.arena = arena};
    pb_print(&source,
             "#include <fcntl.h>\n#include <stdlib.h>\n#include <string.h>\n#include <sys/mman.h>\n"
             "int main(int count, char **words) {\n"
             "char *m = mmap(0, %" PRId64 ", PROT_READ | PROT_WRITE, MAP_SHARED, "
             "open(words[1], O_RDWR), 0);\n",
             memory.size);
    PB_EACH (step, target->routines.items[0].steps) {
        print_step(&source, &memory, target, step);
    }
    pb_print(&source, "}\n");

    const char *folder = pb_temporary_folder(arena);
    const char *module = pb_format(arena, "%s/kernels.so", folder);
    const char *file = pb_format(arena, "%s/memory", folder);
    const char *driver = pb_format(arena, "%s/driver", folder);
    pb_raise_if(arena, pb_file_replace(module, target->modules.items, 1, false));
    pb_raise_if(arena,
                pb_file_replace(file, memory.pieces.items, (size_t)memory.pieces.count, false));
    run_program(arena,
                (const char *[]){pb_process_find(arena, "aarch64-linux-gnu-gcc"), "-o", driver,
                                 "-x", "c", "-", "-x", "none", module, NULL},
                pb_text_string(&source));
    run_program(arena,
                (const char *[]){pb_process_find(arena, "qemu-aarch64"), "-L",
                                 "/usr/aarch64-linux-gnu", driver, file, NULL},
                "");

    const char *after = pb_file_map(arena, file, NULL).data;
    for (int32_t i = 0; i < run->outputs.count; i++) {
        memcpy(run->outputs.items[i].data, after + memory.starts[PB_REGION_OUTPUT].items[i],
               run->outputs.items[i].size);
    }
}
