/* The suppression skeleton. Each box is tested against those that are kept so far, a vector of them
 * at a time, until one suppresses it. Each of the TASKS has ROOM for them in each of FIELDS lists.
 */

typedef VECTOR(REAL) reals;

enum {
    LOW = 0,
    HIGH = 2, /* each of these two has a field for each axis */
    AREA = 4,
    CHUNKS_TOGETHER = 4, /* are tested before one branch */
};
_Static_assert(AREA + 1 == FIELDS, "the emitter makes room for each");

typedef struct boxes {
    reals fields[FIELDS];
} boxes;

/* GREATER and LESSER give `b` if either is NaN. */
#if IS_F32
typedef VECTOR(i32) conditions;
#define GREATER greater_of
#define LESSER lesser_of
#else
typedef VECTOR(i64) conditions;
HOOK reals pick(conditions condition, reals yes, reals no) {
    return (reals)(((conditions)yes & condition) | ((conditions)no & ~condition));
}
#define GREATER(a, b) pick((a) > (b), a, b)
#define LESSER(a, b) pick((a) < (b), a, b)
#endif

HOOK reals area_of(const boxes *of) {
    reals zero = {0};
    return GREATER(zero, of->fields[HIGH] - of->fields[LOW]) *
           GREATER(zero, of->fields[HIGH + 1] - of->fields[LOW + 1]);
}

/* In each lane. */
HOOK boxes load_box(const arguments *a, index_t row, index_t place) {
    boxes loaded;
    UNROLLED for (int edge = 0; edge < AREA; edge++) {
        loaded.fields[edge] = SPLAT(REAL, load_edge(a, row, place, edge));
    }
    loaded.fields[AREA] = area_of(&loaded);
    return loaded;
}

/* A NaN may be lost on the way to `shared`, but it stays in its box's area. */
HOOK reals overlaps(const arguments *a, const REAL *kept, const boxes *own) {
    boxes common;
    UNROLLED for (int edge = 0; edge < AREA; edge++) {
        reals other = LOAD_VECTOR(REAL, kept + edge * ROOM);
        common.fields[edge] =
            edge < HIGH ? GREATER(other, own->fields[edge]) : LESSER(other, own->fields[edge]);
    }
    reals shared = area_of(&common);
    return shared / (LOAD_VECTOR(REAL, kept + AREA * ROOM) + own->fields[AREA] - shared);
}

HOOK bool is_suppressed(const arguments *a, const REAL *kept, index_t count, const boxes *own,
                        REAL threshold) {
    for (index_t start = 0; start < count;) {
        conditions any = {0};
        for (index_t end = smaller(start + CHUNKS_TOGETHER * WIDTH, count); start < end;
             start += WIDTH) {
            any |= overlaps(a, kept + start, own) > threshold;
        }
        EACH_LEVEL {
            any |= EXCHANGE(any, level);
        }
        if (any[0]) {
            return true;
        }
    }
    return false;
}

/* It fills a vector, so that the last test's spare lanes repeat this box. */
HOOK void keep(const arguments *a, REAL *kept, const boxes *own) {
    UNROLLED for (int field = 0; field < FIELDS; field++) {
        STORE_VECTOR(REAL, kept + field * ROOM, own->fields[field]);
    }
}

HOOK void suppress_row(const arguments *a, index_t row, REAL *kept) {
    index_t place = 0;
    for (index_t count = 0; place < LENGTH && count < load_quota(a, row, place); place++) {
        boxes own = load_box(a, row, place);
        bool is_kept = !is_suppressed(a, kept, count, &own, load_threshold(a, row, place));
        if (is_kept) {
            keep(a, kept + count++, &own);
        }
        store(a, row, place, is_kept);
    }
    for (; place < LENGTH; place++) {
        store(a, row, place, false);
    }
}

KERNEL_FUNCTION {
    for (index_t task = first_task; task < end_task; task++) {
        for (index_t row = task; row < ROWS; row += TASKS) {
            suppress_row(a, row, a->kept + task * FIELDS * ROOM);
        }
    }
}
