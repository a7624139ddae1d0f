/* The x86-64 levels are those of the System V ABI, found by CPUID feature bits, never by model. */
#include "cpu/run/host.h"

#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/integer.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

/* Each runs the code of those before it. */
static const char *const x86_levels[] = {"x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4"};

#if defined(__x86_64__)

typedef struct features {
    uint32_t basic;      /* leaf 1, ecx */
    uint32_t structured; /* leaf 7, ebx */
    uint32_t extended;   /* leaf 0x80000001, ecx */
    uint32_t saved;      /* XCR0: the registers that the operating system preserves */
} features;

enum {
    SAVES_AVX = 0x06,
    SAVES_AVX512 = 0xe0,
};

/* What each level adds to the one before. */
static const features level_features[PB_COUNT(x86_levels)] = {
    {0},
    {.basic = bit_SSE3 | bit_SSSE3 | bit_CMPXCHG16B | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT,
     .extended = bit_LAHF_LM},
    {.basic = bit_FMA | bit_MOVBE | bit_OSXSAVE | bit_AVX | bit_F16C,
     .structured = bit_BMI | bit_AVX2 | bit_BMI2,
     .extended = bit_LZCNT,
     .saved = SAVES_AVX},
    {.structured = bit_AVX512F | bit_AVX512DQ | bit_AVX512CD | bit_AVX512BW | bit_AVX512VL,
     .saved = SAVES_AVX512},
};

static features detect_features(void) {
    features found = {0};
    uint32_t unused[3];
    __get_cpuid(1, &unused[0], &unused[1], &found.basic, &unused[2]);
    __get_cpuid_count(7, 0, &unused[0], &found.structured, &unused[1], &unused[2]);
    __get_cpuid(0x80000001, &unused[0], &unused[1], &found.extended, &unused[2]);
    if (found.basic & bit_OSXSAVE) {
        __asm__ volatile("xgetbv" : "=a"(found.saved), "=d"(unused[0]) : "c"(0));
    }
    return found;
}

static bool includes(features found, features needed) {
    return !((needed.basic & ~found.basic) | (needed.structured & ~found.structured) |
             (needed.extended & ~found.extended) | (needed.saved & ~found.saved));
}

const char *pb_host_architecture(void) {
    features found = detect_features();
    int32_t level = 0;
    while (level + 1 < PB_COUNT(x86_levels) && includes(found, level_features[level + 1])) {
        level++;
    }
    return x86_levels[level];
}

void pb_host_model(char *model, size_t size) {
    uint32_t words[3][4] = {0};
    for (uint32_t i = 0; i < 3; i++) {
        __get_cpuid(0x80000002 + i, &words[i][0], &words[i][1], &words[i][2], &words[i][3]);
    }
    char brand[sizeof words + 1] = "";
    memcpy(brand, words, sizeof words);
    for (size_t end = strlen(brand); end > 0 && brand[end - 1] == ' '; end--) {
        brand[end - 1] = '\0';
    }
    snprintf(model, size, "%s", *brand ? brand + strspn(brand, " ") : "x86-64 processor");
}

#elif defined(__aarch64__)

const char *pb_host_architecture(void) {
    return "aarch64";
}

void pb_host_model(char *model, size_t size) {
    snprintf(model, size, "AArch64 processor");
}

#else
#error "pb runs on x86-64 and AArch64"
#endif

int32_t pb_host_rate(const char *best, const char *architecture) {
    int32_t rating = 0;
    for (int32_t level = 0; level < PB_COUNT(x86_levels); level++) {
        if (strcmp(x86_levels[level], architecture) == 0) {
            rating = level + 1;
        }
        if (strcmp(x86_levels[level], best) == 0) {
            return rating;
        }
    }
    return strcmp(best, architecture) == 0;
}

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

/* The tightest quota, in processors, of a cgroup and those above it. A container mounts its own
 * group as the root, so folders that do not exist are passed over. */
static int64_t tightest_quota(const char *mount, const char *path) {
    char group[PATH_MAX];
    snprintf(group, sizeof group, "%s%s", mount, path);
    int64_t processors = INT32_MAX;
    while (strlen(group) >= strlen(mount)) {
        int64_t quota[2]; /* so many microseconds in each period of so many */
        read_numbers(group, "cpu.max", quota);
        if (quota[0] <= 0) { /* version 1 has a file for each number */
            int64_t period[2];
            read_numbers(group, "cpu.cfs_quota_us", quota);
            read_numbers(group, "cpu.cfs_period_us", period);
            quota[1] = period[0];
        }
        if (quota[0] > 0 && quota[1] > 0) {
            processors = pb_smaller(processors, pb_ceiling_divide(quota[0], quota[1]));
        }
        *strrchr(group, '/') = '\0';
    }
    return processors;
}

static int64_t cgroup_quota(void) {
    int64_t processors = INT32_MAX;
    FILE *stream = fopen("/proc/self/cgroup", "re");
    if (!stream) {
        return processors;
    }
    /* Each line is "number:controllers:path"; version 2 names no controllers. */
    for (char line[PATH_MAX]; fgets(line, sizeof line, stream);) {
        char *path = line;
        line[strcspn(line, "\n")] = '\0';
        strsep(&path, ":");
        char *controllers = strsep(&path, ":");
        while (path && controllers) {
            const char *controller = strsep(&controllers, ",");
            if (!*controller || strcmp(controller, "cpu") == 0) {
                const char *mount = *controller ? "/sys/fs/cgroup/cpu" : "/sys/fs/cgroup";
                processors = pb_smaller(processors, tightest_quota(mount, path));
            }
        }
    }
    fclose(stream);
    return processors;
}

int32_t pb_host_processors(void) {
    cpu_set_t allowed;
    int64_t processors = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                             ? CPU_COUNT(&allowed)
                             : sysconf(_SC_NPROCESSORS_ONLN);
    return (int32_t)pb_larger(1, pb_smaller(processors, cgroup_quota()));
}
