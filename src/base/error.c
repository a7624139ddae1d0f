#include "base/error.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct pb_error {
    pb_code code;
    const char *message; /* follows the struct, in the same allocation */
};

static pb_error out_of_memory = {PB_OUT_OF_MEMORY, "out of memory"};

pb_error *pb_out_of_memory(void) {
    return &out_of_memory;
}

/* The formatted text, followed by ": " and the cause if there is one. */
PB_PRINTF(3, 0)
static pb_error *compose(pb_code code, const char *cause, const char *format, va_list arguments) {
    va_list measured;
    va_copy(measured, arguments);
    int length = vsnprintf(NULL, 0, format, measured);
    va_end(measured);
    if (length < 0) {
        return &out_of_memory;
    }
    size_t size = (size_t)length + (cause ? strlen(": ") + strlen(cause) : 0) + 1;
    pb_error *error = malloc(sizeof *error + size);
    if (!error) {
        return &out_of_memory;
    }
    char *message = (char *)(error + 1);
    vsnprintf(message, size, format, arguments);
    if (cause) {
        snprintf(message + length, size - (size_t)length, ": %s", cause);
    }
    *error = (pb_error){code, message};
    return error;
}

pb_error *pb_error_new_list(pb_code code, const char *format, va_list arguments) {
    return compose(code, NULL, format, arguments);
}

pb_error *pb_error_new(pb_code code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    pb_error *error = compose(code, NULL, format, arguments);
    va_end(arguments);
    return error;
}

pb_error *pb_error_from_errno(int number, const char *format, ...) {
    const char *cause = strerror(number);
    va_list arguments;
    va_start(arguments, format);
    pb_error *error =
        compose(number == ENOMEM ? PB_OUT_OF_MEMORY : PB_IO, cause, format, arguments);
    va_end(arguments);
    return error;
}

pb_error *pb_error_wrap(pb_error *error, const char *format, ...) {
    if (!error) {
        return NULL;
    }
    va_list arguments;
    va_start(arguments, format);
    pb_error *wrapped = compose(error->code, error->message, format, arguments);
    va_end(arguments);
    if (wrapped == &out_of_memory) {
        return error; /* the cause without its context says more than "out of memory" */
    }
    pb_error_free(error);
    return wrapped;
}

pb_error *pb_error_copy(const pb_error *error) {
    return error ? pb_error_new(error->code, "%s", error->message) : NULL;
}

pb_code pb_error_code(const pb_error *error) {
    return error ? error->code : PB_OK;
}

const char *pb_error_message(const pb_error *error) {
    return error ? error->message : "no error";
}

void pb_error_free(pb_error *error) {
    if (error != &out_of_memory) {
        free(error);
    }
}
