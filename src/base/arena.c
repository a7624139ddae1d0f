/* Small allocations are cut from chunks; a large one gets its own block. Chunks and blocks are
 * released through the same list as every other resource. */
#include "base/arena.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define __SANITIZE_ADDRESS__ 1 /* NOLINT: clang's spelling of gcc's macro */
#endif
#endif

enum {
    CHUNK_SIZE = 64 * 1024,
#ifdef __SANITIZE_ADDRESS__
    LARGEST_CUT = 0, /* separate blocks let the sanitizer see overruns */
#else
    LARGEST_CUT = CHUNK_SIZE / 8,
#endif
};

struct pb_cleanup {
    struct pb_cleanup *next;
    void (*release)(void *resource);
    void *resource;
};

void pb_arena_release(pb_arena *arena) {
    while (arena->cleanups) {
        struct pb_cleanup *cleanup = arena->cleanups;
        arena->cleanups = cleanup->next;
        cleanup->release(cleanup->resource);
        free(cleanup);
    }
    arena->free_start = NULL;
    arena->free_size = 0;
}

void pb_handler_install(pb_handler *handler, pb_arena *arena) {
    handler->arena = arena;
    handler->enclosing = arena->handler;
    arena->handler = &handler->jump;
}

void pb_handler_remove(pb_handler *handler) {
    if (handler->arena) {
        handler->arena->handler = handler->enclosing;
        handler->arena = NULL;
    }
}

pb_error *pb_handler_catch(pb_handler *handler) {
    pb_error *error = handler->arena->error;
    if (error) {
        handler->arena->error = NULL;
        pb_handler_remove(handler);
    }
    return error;
}

pb_error *pb_try(pb_arena *arena, void (*body)(void *data), void *data) {
    PB_CATCH(arena, error) {
        return error;
    }
    body(data);
    return NULL;
}

void pb_raise(pb_arena *arena, pb_error *error) {
    while (!arena->handler) {
        arena = arena->outer;
    }
    arena->error = error;
    longjmp(*arena->handler, 1);
}

void pb_fail(pb_arena *arena, pb_code code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    pb_error *error = pb_error_new_list(code, format, arguments);
    va_end(arguments);
    pb_raise(arena, error);
}

void pb_defer(pb_arena *arena, void (*release)(void *resource), void *resource) {
    struct pb_cleanup *cleanup = malloc(sizeof *cleanup);
    if (!cleanup) {
        release(resource);
        pb_raise(arena, pb_out_of_memory());
    }
    *cleanup = (struct pb_cleanup){arena->cleanups, release, resource};
    arena->cleanups = cleanup;
}

void *pb_adopt(pb_arena *arena, void *memory) {
    if (!memory) {
        pb_raise(arena, pb_out_of_memory());
    }
    pb_defer(arena, free, memory);
    return memory;
}

void *pb_allocate(pb_arena *arena, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX) {
        pb_raise(arena, pb_out_of_memory());
    }
    bytes = bytes ? bytes : 1;
    if (bytes > LARGEST_CUT) {
        return pb_adopt(arena, calloc(bytes, 1));
    }
    bytes = (bytes + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    if (bytes > arena->free_size) {
        arena->free_start = pb_adopt(arena, calloc(CHUNK_SIZE, 1));
        arena->free_size = CHUNK_SIZE;
    }
    void *memory = arena->free_start;
    arena->free_start += bytes;
    arena->free_size -= bytes;
    return memory;
}

void *pb_allocate_tensor(pb_arena *arena, size_t size) {
    size_t padded = (size + !size + PB_ALIGNMENT - 1) / PB_ALIGNMENT * PB_ALIGNMENT;
    void *memory = size <= PTRDIFF_MAX ? aligned_alloc(PB_ALIGNMENT, padded) : NULL;
    if (!memory) {
        pb_fail(arena, PB_OUT_OF_MEMORY, "out of memory: a tensor needs %zu bytes", size);
    }
    return pb_adopt(arena, memory);
}

void *pb_duplicate(pb_arena *arena, const void *items, size_t count, size_t size) {
    void *copy = pb_allocate(arena, count, size);
    if (count > 0 && size > 0) {
        memcpy(copy, items, count * size);
    }
    return copy;
}

char *pb_duplicate_string(pb_arena *arena, const char *string) {
    return pb_duplicate(arena, string, strlen(string) + 1, 1);
}

static void free_error(void *error) {
    pb_error_free(error);
}

void pb_adopt_error(pb_arena *arena, pb_error *error) {
    pb_defer(arena, free_error, error);
}

static void release_inner(void *inner) {
    pb_arena_release(inner);
}

pb_arena *pb_inner_arena(pb_arena *outer) {
    pb_arena *inner = PB_NEW(outer, pb_arena, 1);
    inner->outer = outer;
    pb_defer(outer, release_inner, inner);
    return inner;
}
