/* What the two halves of the example agree on. */
#ifndef PB_EXAMPLES_DIGITS_H
#define PB_EXAMPLES_DIGITS_H

enum {
    SIDE = 8, /* of an image, whose pixels go from 0 to 16 */
    CLASSES = 10,
    BATCH = 32,
};

#endif
