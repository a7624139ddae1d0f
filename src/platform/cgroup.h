/* The limits that Linux's control groups, and so containers, put on this process. */
#ifndef PB_PLATFORM_CGROUP_H
#define PB_PLATFORM_CGROUP_H

#include <stdint.h>

/* Each is INT64_MAX where there is none. */
int64_t pb_cgroup_processors(void);
int64_t pb_cgroup_memory_bytes(void);

#endif
