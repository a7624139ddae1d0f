/* Making errors. An error is owned by whoever holds it, and gathers context as it rises. */
#ifndef PB_BASE_ERROR_H
#define PB_BASE_ERROR_H

#include <stdarg.h>

#include "pb.h"

#define PB_PRINTF(format_position, first_argument)                                                 \
    __attribute__((format(printf, format_position, first_argument)))

#define PB_COUNT(array) ((int32_t)(sizeof(array) / sizeof((array)[0])))

/* Returns from the calling function if `call` gives an error. */
#define PB_RETURN_IF_ERROR(call)                                                                   \
    do {                                                                                           \
        pb_error *pb_returned_error = (call);                                                      \
        if (pb_returned_error) {                                                                   \
            return pb_returned_error;                                                              \
        }                                                                                          \
    } while (0)

/* Never NULL: if the message cannot be allocated, the result is pb_out_of_memory(). */
__attribute__((returns_nonnull)) pb_error *pb_error_new(pb_code code, const char *format, ...)
    PB_PRINTF(2, 3);
__attribute__((returns_nonnull)) pb_error *pb_error_new_list(pb_code code, const char *format,
                                                             va_list arguments) PB_PRINTF(2, 0);

/* An error that needs no allocation. Freeing it is harmless. */
__attribute__((returns_nonnull)) pb_error *pb_out_of_memory(void);

/* "<what was being done>: <the system's words for `number`>", as PB_IO or PB_OUT_OF_MEMORY. */
__attribute__((returns_nonnull)) pb_error *pb_error_from_errno(int number, const char *format, ...)
    PB_PRINTF(2, 3);

/* Consumes `error` and gives "<context>: <its message>". NULL stays NULL. */
pb_error *pb_error_wrap(pb_error *error, const char *format, ...) PB_PRINTF(2, 3);

/* NULL stays NULL. */
pb_error *pb_error_copy(const pb_error *error);

#endif
