/* A program's lifetime. The program itself never changes once it is made; what does (references,
 * and the images that devices have loaded) is kept apart, behind its `sharing` pointer. */
#include "runtime/program.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/integer.h"
#include "platform/pages.h"
#include "runtime/device.h"
#include "runtime/weights.h"

/* A typical weight is smaller than a huge page, so weights are cut from slabs. A slab's untouched
 * end costs only addresses. */
enum {
    SLAB_SIZE = 32 << 20,
    LARGEST_CUT = SLAB_SIZE / 2,
    SMALLEST_CUT = 64 << 10, /* a model with only smaller ones should not pay for a huge page */
};

struct pb_program_sharing {
    pb_program program;
    atomic_int_fast64_t references;
    atomic_int_fast64_t holders; /* of its memory: each derived program, and 1 for the references */
    pb_program *original;        /* NULL unless it is derived */
    pb_lock lock;                /* of `images` */
    pb_shared_image *_Atomic images; /* so that a fork never finds a half-linked one */
    char *slab;
    size_t slab_left;
};

static void drop_program(void *resource) {
    pb_program *program = resource;
    program->arena.outer = NULL;
    pb_program_free(program);
}

void pb_adopt_program(pb_arena *arena, pb_program *program) {
    pb_defer(arena, drop_program, program);
}

pb_program *pb_program_new(pb_arena *arena) {
    struct pb_program_sharing *sharing = calloc(1, sizeof *sharing);
    if (!sharing) {
        pb_raise(arena, pb_out_of_memory());
    }
    atomic_init(&sharing->references, 1);
    atomic_init(&sharing->holders, 1);
    sharing->program = (pb_program){.arena.outer = arena, .sharing = sharing};
    pb_adopt_program(arena, &sharing->program);
    return &sharing->program;
}

pb_program *pb_program_retain(const pb_program *program) {
    atomic_fetch_add(&program->sharing->references, 1);
    return (pb_program *)program;
}

const pb_program *pb_program_original(const pb_program *program) {
    return program->sharing->original ? program->sharing->original : program;
}

pb_program *pb_program_derive(pb_arena *arena, const pb_program *program) {
    pb_program *derived = pb_program_new(arena);
    struct pb_program_sharing *sharing = derived->sharing;
    sharing->original = (pb_program *)pb_program_original(program);
    atomic_fetch_add(&sharing->original->sharing->holders, 1);
    *derived = *program;
    derived->arena = (pb_arena){.outer = arena};
    derived->sharing = sharing;
    derived->constants.items = pb_duplicate(&derived->arena, program->constants.items,
                                            (size_t)program->constants.count, sizeof(pb_bytes));
    derived->constants.capacity = program->constants.count;
    return derived;
}

static void let_go_of_memory(pb_program *program) {
    while (program && atomic_fetch_sub(&program->sharing->holders, 1) == 1) {
        pb_program *original = program->sharing->original;
        pb_arena_release(&program->arena);
        free(program->sharing);
        program = original;
    }
}

void pb_program_free(pb_program *program) {
    if (!program || atomic_fetch_sub(&program->sharing->references, 1) > 1) {
        return;
    }
    struct pb_program_sharing *sharing = program->sharing;
    while (sharing->images) {
        pb_shared_image *shared = sharing->images;
        sharing->images = shared->next;
        shared->placement.driver->unload(shared->image);
        pb_program_free(shared->prepared);
        free(shared);
    }
    let_go_of_memory(program);
}

static void *allocate_pages(pb_arena *arena, size_t size) {
    void *memory;
    pb_raise_if(arena, pb_pages_allocate(size, &memory));
    return pb_adopt(arena, memory);
}

void *pb_program_allocate_constant(pb_program *program, size_t size) {
    struct pb_program_sharing *sharing = program->sharing;
    if (size < SMALLEST_CUT || size > LARGEST_CUT) {
        return allocate_pages(&program->arena, size);
    }
    size = (size_t)pb_round_up((int64_t)size, PB_ALIGNMENT);
    if (size > sharing->slab_left) {
        sharing->slab = allocate_pages(&program->arena, SLAB_SIZE);
        sharing->slab_left = SLAB_SIZE;
    }
    void *memory = sharing->slab;
    sharing->slab += size;
    sharing->slab_left -= size;
    return memory;
}

static pb_error *find_or_load(const pb_program *program, pb_device_target placement,
                              const pb_shared_image **image) {
    for (*image = program->sharing->images; *image; *image = (*image)->next) {
        pb_device_target loaded = (*image)->placement;
        if (loaded.driver == placement.driver && loaded.ordinal == placement.ordinal &&
            loaded.target == placement.target) {
            return NULL;
        }
    }
    PB_LOCAL_ARENA(arena);
    PB_CATCH(&arena, error) {
        return error;
    }
    const pb_program *packed =
        program->is_unpacked ? pb_constants_prepare(&arena, program, placement.target) : program;
    pb_shared_image *shared =
        calloc(1, sizeof *shared + (size_t)program->constants.count * sizeof(void *));
    if (!shared) {
        return pb_out_of_memory();
    }
    error = placement.driver->load(placement.ordinal, packed, placement.target, shared->constants,
                                   &shared->image);
    if (error) {
        free(shared);
        return error;
    }
    if (program->is_unpacked && placement.driver->is_host) {
        shared->prepared = pb_program_retain(packed);
    }
    shared->placement = placement;
    shared->next = program->sharing->images;
    program->sharing->images = shared;
    *image = shared;
    return NULL;
}

pb_error *pb_program_image(const pb_program *program, pb_device_target placement,
                           const pb_shared_image **image) {
    pb_lock_take(&program->sharing->lock);
    pb_error *error = find_or_load(program, placement, image);
    pb_lock_release(&program->sharing->lock);
    return error;
}

int32_t pb_program_namesake(const pb_program *program, int32_t dimension) {
    const pb_program_symbol *symbols = program->symbols.items;
    int32_t first = 0;
    while (first < dimension && (!symbols[first].is_dimension || symbols[first].is_capacity ||
                                 strcmp(symbols[first].name, symbols[dimension].name) != 0)) {
        first++;
    }
    return first;
}
