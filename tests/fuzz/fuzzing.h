/* What the fuzzers share. Each is a libFuzzer program; run.py seeds and runs them. */
#ifndef PB_TESTS_FUZZ_FUZZING_H
#define PB_TESTS_FUZZ_FUZZING_H

#include <pb.h>
#include <stdbool.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A path with these contents, until the next call. */
const char *as_file(const void *data, size_t size);

/* Frees the error, and gives whether there was none. An internal one is a finding. */
bool survives(pb_error *error);

/* A view that leaves its source, on inputs of zeros at a few sizes, is a finding. */
void require_views_in_bounds(const pb_graph *graph);

/* Takes a graph through the whole compiler, up to but without machine code, and frees it. */
void digest_graph(pb_graph *graph);

#endif
