/* The process's one pool of worker threads. Each context has a team, through which it borrows
 * workers for one launch at a time. The workers end with the last team. */
#ifndef PB_CPU_RUN_POOL_H
#define PB_CPU_RUN_POOL_H

#include "base/error.h"
#include "platform/threads.h"

typedef void (*pb_cpu_kernel)(const void *arguments, int64_t first_task, int64_t end_task,
                              void *scratch);

typedef struct pb_team pb_team;

/* A team of at most `threads`, the caller included, each with its own scratch memory. With a
 * lender, it uses that one's threads and not the pool. */
pb_error *pb_team_create(int32_t threads, size_t scratch_bytes, pb_lender lender, pb_team **team);
void pb_team_free(pb_team *team);

/* Runs each task once, and returns when all are done. Different teams may do so at once. It can
 * fail only in a forked child, which has to start its workers anew. */
pb_error *pb_team_run(pb_team *team, pb_cpu_kernel kernel, const void *arguments, int64_t tasks);

#endif
