/* A program's images: loaded when a context first needs one, and kept until the program ends, so
 * that further contexts on a device are cheap. */
#ifndef PB_RUNTIME_IMAGES_H
#define PB_RUNTIME_IMAGES_H

#include "runtime/device.h"

/* A device, and the target that runs there. */
typedef struct pb_placement {
    const pb_driver *driver;
    int32_t ordinal;
    const pb_program_target *target;
} pb_placement;

typedef struct pb_shared_image {
    struct pb_shared_image *next;
    pb_placement placement;
    pb_image *image;
    pb_program *prepared; /* has the constants of an unpacked program, where the image uses them */
    void *constants[];    /* their addresses on the device */
} pb_shared_image;

/* Any thread may call this. */
pb_error *pb_program_image(const pb_program *program, pb_placement placement,
                           const pb_shared_image **image);

#endif
