/* Pictures in the binary PPM format, with 8 bits a channel. */
#ifndef PB_EXAMPLES_PPM_H
#define PB_EXAMPLES_PPM_H

#include <pb.h>

typedef struct picture {
    int64_t height, width;
    uint8_t (*pixels)[3]; /* red, green and blue, row by row; they lie within `file` */
    pb_buffer file;       /* the caller frees its data */
} picture;

picture read_ppm(const char *path);

#endif
