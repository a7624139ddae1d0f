/* Reads the files of both versions of cgroups. */
#include "platform/cgroup.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/integer.h"

/* Reads up to two numbers from a cgroup's file. What is absent, or "max", is 0. */
static void read_numbers(const char *group, const char *file, int64_t numbers[2]) {
    char path[PATH_MAX + 32];
    char line[64] = "";
    snprintf(path, sizeof path, "%s/%s", group, file);
    FILE *stream = fopen(path, "re");
    if (stream) {
        if (!fgets(line, sizeof line, stream)) {
            line[0] = '\0';
        }
        fclose(stream);
    }
    char *rest;
    numbers[0] = strtoll(line, &rest, 10);
    numbers[1] = strtoll(rest, NULL, 10);
}

/* One group's own limit. */
typedef int64_t (*limit_reader)(const char *group);

static int64_t processors_of(const char *group) {
    int64_t quota[2]; /* so many microseconds in each period of so many */
    read_numbers(group, "cpu.max", quota);
    if (quota[0] <= 0) { /* version 1 has a file for each number */
        int64_t period[2];
        read_numbers(group, "cpu.cfs_quota_us", quota);
        read_numbers(group, "cpu.cfs_period_us", period);
        quota[1] = period[0];
    }
    return quota[0] > 0 && quota[1] > 0 ? pb_ceiling_divide(quota[0], quota[1]) : INT64_MAX;
}

static int64_t memory_of(const char *group) {
    int64_t bytes[2];
    read_numbers(group, "memory.max", bytes);
    if (bytes[0] <= 0) {
        read_numbers(group, "memory.limit_in_bytes", bytes);
    }
    return bytes[0] > 0 ? bytes[0] : INT64_MAX;
}

/* Of a group and those above it. A container mounts its own group as the root, so folders that do
 * not exist are passed over. */
static int64_t tightest_above(const char *controller, const char *path, limit_reader limit_of) {
    char group[PATH_MAX];
    size_t root = (size_t)snprintf(group, sizeof group, "/sys/fs/cgroup%s%s",
                                   *controller ? "/" : "", controller);
    snprintf(group + root, sizeof group - root, "%s", path);
    int64_t limit = INT64_MAX;
    while (strlen(group) >= root) {
        limit = pb_smaller(limit, limit_of(group));
        *strrchr(group, '/') = '\0';
    }
    return limit;
}

static int64_t tightest(const char *wanted, limit_reader limit_of) {
    int64_t limit = INT64_MAX;
    FILE *stream = fopen("/proc/self/cgroup", "re");
    if (!stream) {
        return limit;
    }
    /* Each line is "number:controllers:path"; version 2 names no controllers. */
    for (char line[PATH_MAX]; fgets(line, sizeof line, stream);) {
        char *path = line;
        line[strcspn(line, "\n")] = '\0';
        strsep(&path, ":");
        char *controllers = strsep(&path, ":");
        while (path && controllers) {
            const char *controller = strsep(&controllers, ",");
            if (!*controller || strcmp(controller, wanted) == 0) {
                limit = pb_smaller(limit, tightest_above(controller, path, limit_of));
            }
        }
    }
    fclose(stream);
    return limit;
}

int64_t pb_cgroup_processors(void) {
    return tightest("cpu", processors_of);
}

int64_t pb_cgroup_memory_bytes(void) {
    return tightest("memory", memory_of);
}
