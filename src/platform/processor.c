/* The x86-64 levels are those of the System V ABI, found by CPUID feature bits, never by model. */
#include "platform/processor.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/integer.h"
#include "platform/cgroup.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <sys/syscall.h>
#endif

#if defined(__aarch64__)
#include <sys/auxv.h>
#endif

/* Each runs the code of the one that it extends. Later ones are better. */
static const struct {
    const char *name;
    int32_t extends;
} levels[] = {
    {"x86-64", -1},   {"x86-64-v2", 0},      {"x86-64-v3", 1},      {"x86-64-v3-vnni", 2},
    {"x86-64-v4", 2}, {"x86-64-v4-vnni", 4}, {"x86-64-v4-bf16", 5}, {"x86-64-v4-amx", 6},
    {"aarch64", -1},  {"aarch64-dot", 8},
};

#if defined(__x86_64__)

typedef struct features {
    uint32_t basic;      /* leaf 1, ecx */
    uint32_t structured; /* leaf 7, ebx */
    uint32_t extended;   /* leaf 0x80000001, ecx */
    uint32_t newer;      /* leaf 7, ecx */
    uint32_t newest;     /* leaf 7.1, eax */
    uint32_t matrices;   /* leaf 7, edx */
    uint32_t saved;      /* XCR0: the registers that the operating system preserves */
} features;

enum {
    SAVES_AVX = 0x06,
    SAVES_AVX512 = 0xe0,
    HAS_AVX_VNNI = 1 << 4, /* which older compilers' headers do not name */
    HAS_AVX512_BF16 = 1 << 5,
    HAS_AMX = 1 << 22 | 1 << 24 | 1 << 25, /* bf16, the registers, and int8 */

    TILE_DATA = 18, /* a component of the saved state */
    SAVES_AMX = 1 << 17 | 1 << TILE_DATA,
    REQUEST_PERMISSION = 0x1023, /* Linux's ARCH_REQ_XCOMP_PERM */
};

/* What each of x86's levels adds. */
static const features level_features[] = {
    {0},
    {.basic = bit_SSE3 | bit_SSSE3 | bit_CMPXCHG16B | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT,
     .extended = bit_LAHF_LM},
    {.basic = bit_FMA | bit_MOVBE | bit_OSXSAVE | bit_AVX | bit_F16C,
     .structured = bit_BMI | bit_AVX2 | bit_BMI2,
     .extended = bit_LZCNT,
     .saved = SAVES_AVX},
    {.newest = HAS_AVX_VNNI},
    {.structured = bit_AVX512F | bit_AVX512DQ | bit_AVX512CD | bit_AVX512BW | bit_AVX512VL,
     .saved = SAVES_AVX512},
    {.newer = bit_AVX512VNNI},
    {.newest = HAS_AVX512_BF16},
    {.matrices = HAS_AMX, .saved = SAVES_AMX},
};

static features detect_features(void) {
    features found = {0};
    uint32_t unused[3];
    __get_cpuid(1, &unused[0], &unused[1], &found.basic, &unused[2]);
    uint32_t last_subleaf = 0;
    __get_cpuid_count(7, 0, &last_subleaf, &found.structured, &found.newer, &found.matrices);
    if (last_subleaf >= 1) {
        __get_cpuid_count(7, 1, &found.newest, &unused[0], &unused[1], &unused[2]);
    }
    __get_cpuid(0x80000001, &unused[0], &unused[1], &found.extended, &unused[2]);
    if (found.basic & bit_OSXSAVE) {
        __asm__ volatile("xgetbv" : "=a"(found.saved), "=d"(unused[0]) : "c"(0));
    }
    /* Linux saves the matrix registers only for a process that asks, and refuses one whose signal
     * stacks could not hold them. */
    if ((found.saved & SAVES_AMX) && syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) != 0) {
        found.saved &= ~(uint32_t)SAVES_AMX;
    }
    return found;
}

static bool includes(features found, features needed) {
    return !((needed.basic & ~found.basic) | (needed.structured & ~found.structured) |
             (needed.extended & ~found.extended) | (needed.saved & ~found.saved) |
             (needed.newer & ~found.newer) | (needed.newest & ~found.newest) |
             (needed.matrices & ~found.matrices));
}

pb_cpu_levels pb_host_levels(void) {
    features found = detect_features();
    pb_cpu_levels supported = 1;
    for (int32_t level = 1; level < PB_COUNT(level_features); level++) {
        bool works =
            (supported >> levels[level].extends & 1) && includes(found, level_features[level]);
        supported |= (pb_cpu_levels)works << level;
    }
    return supported;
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

pb_cpu_levels pb_host_levels(void) {
    return pb_levels_within(getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? "aarch64-dot" : "aarch64");
}

void pb_host_model(char *model, size_t size) {
    snprintf(model, size, "AArch64 processor");
}

#else
#error "pb runs on x86-64 and AArch64"
#endif

/* -1 for an unknown name. */
static int32_t find_level(const char *architecture) {
    int32_t level = PB_COUNT(levels) - 1;
    while (level >= 0 && strcmp(levels[level].name, architecture) != 0) {
        level--;
    }
    return level;
}

pb_cpu_levels pb_levels_within(const char *architecture) {
    pb_cpu_levels within = 0;
    for (int32_t level = find_level(architecture); level >= 0; level = levels[level].extends) {
        within |= 1u << level;
    }
    return within;
}

const char *pb_host_architecture(void) {
    pb_cpu_levels supported = pb_host_levels();
    int32_t best = PB_COUNT(levels) - 1;
    while (best > 0 && !(supported >> best & 1)) {
        best--;
    }
    return levels[best].name;
}

int32_t pb_host_rate(pb_cpu_levels supported, const char *architecture) {
    int32_t level = find_level(architecture);
    return level >= 0 && (supported >> level & 1) ? level + 1 : 0;
}

int64_t pb_host_memory_bytes(void) {
    int64_t physical = pb_larger(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), 0);
    return pb_smaller(physical, pb_cgroup_memory_bytes());
}

int64_t pb_host_l2_bytes(void) {
    return pb_larger(sysconf(_SC_LEVEL2_CACHE_SIZE), 0);
}
