/* The process's one pool of worker threads. Each context has a thread group, through which it
 * borrows workers for one launch at a time. The workers end with the last group. */
#ifndef PB_CPU_RUN_THREAD_POOL_H
#define PB_CPU_RUN_THREAD_POOL_H

#include "base/options.h"
#include "platform/threads.h"

typedef void (*pb_cpu_kernel)(const void *arguments, int64_t first_task, int64_t end_task,
                              void *scratch);

typedef struct pb_thread_group pb_thread_group;

/* A group of at most `threads`, the caller included, each with its own scratch memory. With an
 * external pool, it uses that one's threads instead. */
pb_error *pb_thread_group_create(int32_t threads, size_t scratch_bytes,
                                 pb_external_pool external_pool, pb_thread_group **group);
void pb_thread_group_free(pb_thread_group *group);

/* Runs each task once, and returns when all are done. Different groups may do so at once. It can
 * fail only in a forked child, which has to start its workers anew. */
pb_error *pb_thread_group_run(pb_thread_group *group, pb_cpu_kernel kernel, const void *arguments,
                              int64_t tasks);

#endif
