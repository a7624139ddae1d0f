/* What the runtime asks of a back end's run side.
 *
 * An image is a target's code and constants, loaded on one device and shared by contexts. A queue
 * is one context's ordered line of work there. The runtime walks the steps and handles shapes,
 * bounce buffers, faults, and whatever control flow a driver does not take.
 * No call changes what the calling thread had as its current device. */
#ifndef PB_RUNTIME_DEVICE_H
#define PB_RUNTIME_DEVICE_H

#include "base/options.h"
#include "platform/threads.h"
#include "runtime/program.h"

/* Each driver casts these to its own structs. */
typedef struct pb_image pb_image;
typedef struct pb_queue pb_queue;

typedef struct pb_device_info {
    char model[128];       /* for people */
    char architecture[32]; /* the best that it runs, as targets name it */
    int32_t driver_version;
    int64_t memory_bytes;

    /* For cost models. Each is 0 where it is unknown: HIP tells none, and a CPU the first two. */
    int32_t processors; /* a GPU's multiprocessors, or the cores that this process can use */
    int64_t l2_bytes;   /* a GPU's whole second-level cache, or one core's */
    double memory_bytes_per_second; /* the peak */
} pb_device_info;

/* The addresses and sizes of one run. */
typedef struct pb_frame {
    const int64_t *values;                      /* of the program's formulas */
    void *const *bases[PB_REGION_COUNTERS + 1]; /* by region, then by number */
    uint64_t version; /* within a queue, equal versions mean equal values and addresses */
    double *seconds;  /* when profiling: each step adds its own time, at its place in the routine */

    const pb_program *program; /* whose formulas give `values`, */
    const int64_t *symbols;    /* from these */
} pb_frame;

static inline void *pb_frame_address(const pb_frame *frame, pb_place place) {
    return (char *)frame->bases[place.region][place.number] + frame->values[place.offset];
}

typedef struct pb_driver {
    const char *name; /* "cpu", "cuda" */
    bool is_host;     /* its memory is the host's, and its work is done when a call returns */

    /* Fails with PB_UNAVAILABLE, and the way out, when the driver is missing or has no device. */
    pb_error *(*count_devices)(int32_t *count);
    pb_error *(*describe)(int32_t ordinal, pb_device_info *info);

    /* 0 if the device cannot run this target of its own back end, with any version of the driver;
     * else higher is better. */
    int32_t (*rate)(const pb_device_info *info, const pb_program_target *target);

    /* `constants` has a place for each of the program's, and gets the device's address of each
     * that the target uses. The program outlives the image, and the image its queues. */
    pb_error *(*load)(int32_t ordinal, const pb_program *program, const pb_program_target *target,
                      void **constants, pb_image **image);
    void (*unload)(pb_image *image);

    /* `threads` is 0 for the default. They are the external pool's, if there is one. */
    pb_error *(*open)(pb_image *image, int32_t threads, pb_external_pool external_pool,
                      pb_queue **queue);
    void (*close)(pb_queue *queue);

    /* Puts later work on the caller's stream, or on the queue's own, after all earlier work. */
    pb_error *(*use_stream)(pb_queue *queue, bool callers, void *stream);

    /* Whether that stream is being captured into a graph; and the end of its use, after which the
     * caller may destroy it. Both are NULL where there are no streams. */
    bool (*is_capturing)(pb_queue *queue);
    void (*return_stream)(pb_queue *queue);

    pb_error *(*allocate)(pb_queue *queue, size_t size, void **memory);
    void (*release)(pb_queue *queue, void *memory); /* waits for work that may use it */

    /* A word of the queue's that starts as 0, and that both kernels and the host can reach at any
     * time. It starts a pb_loop_status, if the driver takes loops. NULL where kernels can reach any
     * host memory. */
    int32_t *(*shared_word)(pb_queue *queue);

    /* Whether this address is in the device's own memory. NULL for the host. */
    bool (*holds)(pb_queue *queue, const void *address);

    /* These are queued. A copy goes in any direction; host memory must live until `wait`. */
    pb_error *(*copy)(pb_queue *queue, void *to, const void *from, size_t size);
    pb_error *(*clear)(pb_queue *queue, void *memory, size_t size);
    pb_error *(*execute)(pb_queue *queue, const pb_frame *frame, const pb_routine *routine,
                         int32_t first_step, int32_t end_step);

    /* Whether `execute` takes self-contained steps of this kind, with all that is nested in them.
     * It passes over checks. NULL if it takes only launches and copies. */
    bool (*takes)(pb_queue *queue, pb_step_kind kind);

    /* Whether the stream in use still has work. Only a driver that takes loops is asked. */
    bool (*is_working)(pb_queue *queue);

    pb_error *(*wait)(pb_queue *queue);
} pb_driver;

extern const pb_driver pb_cpu_driver;
extern const pb_driver pb_cuda_driver;
extern const pb_driver pb_hip_driver;

/* A device, and the target that runs there. */
typedef struct pb_device_target {
    const pb_driver *driver;
    int32_t ordinal;
    const pb_program_target *target;
} pb_device_target;

/* Loaded when a context first needs it, and kept until the program ends, so that further contexts
 * on a device are cheap. */
typedef struct pb_shared_image {
    struct pb_shared_image *next;
    pb_device_target placement;
    pb_image *image;
    pb_program *prepared; /* has the constants of an unpacked program, where the image uses them */
    void *constants[];    /* their addresses on the device */
} pb_shared_image;

/* Any thread may call this. */
pb_error *pb_program_image(const pb_program *program, pb_device_target placement,
                           const pb_shared_image **image);

#endif
