/* An arena owns everything that one graph, compilation or program allocates, and frees it at once.
 *
 * It also carries failure. pb_try runs a function; pb_fail, or an allocation that cannot be served,
 * unwinds straight back to it. Because the arena owns all that was made on the way, the code in
 * between needs neither checks nor clean-up. Two rules keep that true:
 * - whatever is not arena memory (a mapping, a descriptor) is handed to pb_defer or pb_adopt;
 * - unwinding never crosses a caller's frame, a held lock or a thread.
 */
#ifndef PB_BASE_ARENA_H
#define PB_BASE_ARENA_H

#include <setjmp.h>
#include <stdbool.h>

#include "base/error.h"

/* A zeroed arena is empty and ready. */
typedef struct pb_arena {
    struct pb_cleanup *cleanups;
    char *free_start;
    size_t free_size;
    jmp_buf *handler;       /* the innermost pb_try or PB_CATCH */
    pb_error *error;        /* in flight to that handler */
    struct pb_arena *outer; /* where failures go when this arena has no handler */
} pb_arena;

/* Runs the deferred calls, last first, frees the memory, and leaves the arena empty. */
void pb_arena_release(pb_arena *arena);

/* Calls body(data), and returns the failure that ended it, or NULL. Calls may nest. */
pb_error *pb_try(pb_arena *arena, void (*body)(void *data), void *data);

/* The same for the rest of the function that it stands in. A failure there comes back to the block,
 * which must return:
 *
 *     PB_CATCH(arena, error) {
 *         return error;
 *     }
 *
 * As after any setjmp, the block must not read a local variable that changes further down. Only the
 * block may free the pb_arena itself. */
#define PB_CATCH(arena, error)                                                                     \
    pb_handler pb_catcher __attribute__((cleanup(pb_handler_remove)));                             \
    pb_handler_install(&pb_catcher, (arena));                                                      \
    (void)setjmp(pb_catcher.jump);                                                                 \
    pb_error *error = pb_handler_catch(&pb_catcher);                                               \
    if (error)

/* An arena that is released when its function returns. That function must catch its failures. */
#define PB_LOCAL_ARENA(name) pb_arena name __attribute__((cleanup(pb_arena_release))) = {0}

typedef struct pb_handler {
    jmp_buf jump;
    jmp_buf *enclosing;
    pb_arena *arena; /* NULL once it is removed */
} pb_handler;

void pb_handler_install(pb_handler *handler, pb_arena *arena);
void pb_handler_remove(pb_handler *handler);

/* The failure in flight, or NULL. Taking one removes the handler. */
pb_error *pb_handler_catch(pb_handler *handler);

_Noreturn void pb_fail(pb_arena *arena, pb_code code, const char *format, ...) PB_PRINTF(3, 4);

/* Fails with `error`, which it takes over. */
_Noreturn void pb_raise(pb_arena *arena, pb_error *error);

static inline void pb_raise_if(pb_arena *arena, pb_error *error) {
    if (error) {
        pb_raise(arena, error);
    }
}

/* States an invariant of pb's own. A broken one is a PB_INTERNAL failure, never an abort. */
#define PB_ASSERT(arena, condition)                                                                \
    ((condition) ? (void)0                                                                         \
                 : pb_fail((arena), PB_INTERNAL, "internal error: %s is false in %s", #condition,  \
                           __func__))

/* Zeroed memory for `count` items, aligned for any type. */
__attribute__((returns_nonnull)) void *pb_allocate(pb_arena *arena, size_t count, size_t size);
#define PB_NEW(arena, type, count) ((type *)pb_allocate((arena), (size_t)(count), sizeof(type)))

/* Uninitialised memory for a tensor, aligned to PB_ALIGNMENT. */
enum {
    PB_ALIGNMENT = 64 /* a cache line, and the widest vector */
};
__attribute__((returns_nonnull)) void *pb_allocate_tensor(pb_arena *arena, size_t size);

void *pb_duplicate(pb_arena *arena, const void *items, size_t count, size_t size);
char *pb_duplicate_string(pb_arena *arena, const char *string);

/* Calls release(resource) when the arena is released, or at once if this call fails. */
void pb_defer(pb_arena *arena, void (*release)(void *resource), void *resource);

/* Takes over an error, to be freed with the arena. */
void pb_adopt_error(pb_arena *arena, pb_error *error);

/* An arena for what is released sooner, which fails into `outer` and ends with it at the latest. */
pb_arena *pb_inner_arena(pb_arena *outer);

/* Takes over memory from malloc, and returns it. NULL is an out-of-memory failure. */
void *pb_adopt(pb_arena *arena, void *memory);

#endif
