/* What a GPU's driver and the runtime know of a decision: the one-thread kernel that tells a
 * conditional node of a graph which body of a branch to run, or whether a loop goes on. */
#ifndef PB_RUNTIME_DECISION_H
#define PB_RUNTIME_DECISION_H

#include <stdint.h>

/* Its first two arguments, which are the driver's to fill in. */
typedef struct pb_decision_arguments {
    uint64_t handle;  /* of the conditional node */
    int64_t is_first; /* 1 before a loop, and 0 at the end of its body */
} pb_decision_arguments;

/* The region PB_REGION_STATUS, where loops run on the device. */
typedef struct pb_loop_status {
    int32_t status;      /* any but 0 ends every loop */
    int32_t symbol;      /* of the loop that began an iteration last */
    int64_t done, limit; /* its iterations */
} pb_loop_status;

/* The statuses that are not faults. */
enum {
    PB_STATUS_CANCELLING = -1, /* the host asks for that, */
    PB_STATUS_CANCELLED = -2,  /* and a loop has ended early for it */
    PB_STATUS_OVERRUN = -3,    /* the loop's counter would pass its symbol's maximum */
};

#endif
