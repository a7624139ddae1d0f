/* SHA-256, for names that must never collide: of kernels, and of cache entries. */
#ifndef PB_CODEGEN_DIGEST_H
#define PB_CODEGEN_DIGEST_H

#include <stddef.h>

enum {
    PB_DIGEST_LENGTH = 64
};

/* Lower-case hexadecimal, terminated. */
void pb_digest(const void *data, size_t size, char hex[PB_DIGEST_LENGTH + 1]);

#endif
