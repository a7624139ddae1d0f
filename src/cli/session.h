/* An artifact that is ready to run: a context, one entry point, and its tensors. */
#ifndef PB_CLI_SESSION_H
#define PB_CLI_SESSION_H

#include "arguments.h"
#include "tensor.h"

typedef struct session {
    const pb_program *program;
    pb_context *context;
    int32_t entry;
    pb_bytes *inputs;
    pb_buffer *outputs;
    size_t input_count, output_count;
} session;

typedef enum missing_inputs {
    ARE_REFUSED,
    ARE_RANDOM
} missing_inputs;

/* The tensors are in host memory. */
session open_session(const arguments *call, missing_inputs missing);

/* Runs it once, with larger outputs if they turn out too small. */
void run_session(session *s);

/* A tensor's type and current shape, with no data. */
tensor session_tensor(const session *s, pb_role role, size_t number);

#endif
