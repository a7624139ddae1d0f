/* Cases that need the primitives themselves, in the text form. */
#include "conformance/cases.h"

#define LOOP_START                                                                                 \
    "counter t = 0:4:99\n"                                                                         \
    "trips = literal i64[] {5}\n"                                                                  \
    "yes = literal bool[] {true}\n"

/* clang-format off */
const written_case text_cases[] = {
    {"primitive/bit-reductions",
     "x = input u16[9, 70]\n"
     "a = reduce and x along 0\n output a\n"
     "b = reduce xor x along 1\n output b\n"
     "c = scan or x along 1\n output c\n"},
    {"fourier/blocks",
     "dim n = 1:150:900\n x = input f32[3, n]\n"
     "a = fourier x from_real part 0\n b = fourier x from_real part 1\n"
     "y = mul a, b\n output y\n"},
    {"fourier/of-weights",
     "i = index i0*i1 % 7 as [3, 262]\n w = cast i to f32\n c = copy w\n"
     "a = fourier c from_real part 1\n x = input f32[3, 132]\n y = mul a, x\n output y\n"},
    {"primitive/running-maximum",
     "x = input f32[33, 5]\n"
     "y = scan max x along 0\n output y\n"},
    {"primitive/bytes-to-i32",
     "a = input i8[37, 130]\n b = input i8[130, 41]\n c = input u8[3, 20, 64]\n"
     "p = contract a, b to i32\n output p\n"
     "d = transpose c to 0, 2, 1\n q = contract c, d batch 1 to i32\n output q\n"},
    {"primitive/f16-to-f32",
     "a = input f16[40, 3, 24]\n b = input f16[3, 24, 5, 8]\n"
     "y = contract a, b sums 2 to f32\n output y\n"},
    {"primitive/negative-dividend",
     "dim n = 1:9:50\n x = input f32[n, 7]\n"
     "y = view x[(i1 - 5) % n, (i0 - n) / 3 % 7] as [n, 12]\n output y\n"
     "z = index (i0 - n) / 4 + min(i1, n) as [n, 5]\n output z\n"},
    {"lanes/strided",
     "dim n = 1:40:99\n x = input f32[n, 3]\n b = input u8[101]\n d = input f64[2, 37]\n"
     "p = view x[n - 1 - i0, 1] as [n]\n output p\n"
     "q = view b[100 - 2 * i0] as [51]\n output q\n"
     "r = transpose d to 1, 0\n output r\n"},
    {"lanes/wrapped",
     "dim n = 1:40:99\n x = input f32[n]\n c = input bool[50]\n"
     "p = view x[(i0 - 5) % n] as [3 * n]\n output p\n"
     "q = view x[min(max(i0 - 9, 0), n - 1)] as [n + 20]\n output q\n"
     "r = view c[(49 - 3 * i0) % 50] as [41]\n output r\n"},
    {"lanes/positions",
     "x = input f32[30, 41]\n w = input i32[30, 41]\n"
     "i = index i1 - 7 as [30, 41]\n j = index 2 * i0 - i1 as [30, 41]\n"
     "z = literal f32[] {-1}\n e = view z[] as [30, 41]\n c = lt i, j\n"
     "p = select c, x, e\n output p\n q = select c, e, x\n output q\n"
     "l = cast w to i64\n r = rem l, j\n output r\n s = div l, i\n output s\n"
     "f = cast j to f32\n output f\n"},
    {"lanes/bytes",
     "a = input i8[2101]\n b = input i8[2101]\n m = input bool[2101]\n"
     "c = le a, b\n d = xor c, m\n output d\n"
     "e = mul a, b\n f = abs a\n g = select d, e, f\n u = cast g to u8\n"
     "v = cast m to u8\n h = min u, v\n output h\n"
     "r = view g[2100 - i0] as [2101]\n output r\n"},
    {"primitive/wide-index",
     "y = index 3000000000 * i0 + i1 / 3 - 7 as [5, 33]\n output y\n"},
    {"primitive/guarded-gather",
     "x = input f32[6]\n i = input \"i<6\" i64[20]\n g = gather x, i\n"
     "y = view g[i0 - 9] as [40] where i0 >= 9, i0 < 29 else nan\n output y\n"},

    {"control/if",
     "dim n = 1:9:50\n x = input f32[n, 8]\n"
     "size_now = index n as []\n two = literal i64[] {2}\n big = lt two, size_now\n"
     "a, b = if big {\n e = exp x\n s = reduce add e along 0\n yield e, s\n"
     "} else {\n m = reduce max x along 0\n yield x, m\n }\n"
     "c = neg a\n output c\n output b\n"},
    {"control/if-spares-a-fault",
     "x = input f32[4]\n i = input \"i<99\" i64[30]\n c = input \"c<1\" bool[]\n"
     "y = if c {\n g = gather x, i\n yield g\n } else {\n f = cast i to f32\n yield f\n }\n"
     "output y\n"},
    {"control/loop",
     LOOP_START "x = input f32[6, 6]\n w = input f32[6, 6]\n"
     "_, y = loop trips counting t with go = yes, h = x {\n"
     " p = contract h, w\n q = tanh p\n yield go, q\n }\n output y\n"},
    {"control/loop-swaps",
     LOOP_START "x = input i32[40]\n y = input i32[40]\n"
     "_, p, q = loop trips counting t with go = yes, a = x, b = y {\n"
     " r = view a[39 - i0] as [40]\n s = add r, b\n yield go, s, a\n }\n output p\n output q\n"},
    {"control/loop-stops-early",
     LOOP_START "x = input \"x<3\" i32[]\n limit = literal i32[] {9}\n one = literal i32[] {4}\n"
     "_, y = loop trips counting t with go = yes, v = x {\n"
     " next = add v, one\n more = lt next, limit\n yield more, next\n }\n output y\n"},
    {"control/loop-never-runs",
     LOOP_START "x = input f32[5]\n none = input \"none<1\" i64[]\n"
     "_, y = loop none counting t with go = yes, v = x {\n e = exp v\n yield go, e\n }\n"
     "output y\n"},
    {"control/loop-over-rows",
     "dim n = 1:6:40\n counter t = 0:3:39 <= n - 1\n x = input f32[n, 9]\n"
     "trips = index n as []\n yes = literal bool[] {true}\n zeros = literal f32[9] {0}\n"
     "_, y, z = loop trips counting t with go = yes, sum = zeros, all = x {\n"
     " seen = view x[i0, i1] as [t + 1, 9]\n best = reduce max seen along 0\n"
     " next = add sum, best\n at = index t as []\n put = scatter copy all, next, at\n"
     " yield go, next, put\n }\n output y\n output z\n"},
    {"control/cell-with-gates",
     "dim n = 0:5:40\n counter t = 0:3:39 <= n - 1\n x = input f32[n, 7, 9]\n w = input f32[9, 38]\n"
     "u = input f32[19, 38]\n start = input f32[7, 19]\n trips = index n as []\n"
     "tenth = literal f32[7, 19] {0.1}\n"
     "yes = literal bool[] {true}\n zero = literal f32[] {0}\n none = view zero[] as [n, 7, 19]\n"
     "_, y, z = loop trips counting t with go = yes, h = start, all = none {\n"
     " row = view x[n - 1 - t, i0, i1] as [7, 9]\n p = contract row, w\n q = contract h, u\n"
     " s = add p, q\n a = view s[i0, i1] as [7, 19]\n b = view s[i0, i1 + 19] as [7, 19]\n"
     " c = sin a\n d = cos b\n e = mul c, d\n next = mul e, tenth\n at = index n - 1 - t as []\n"
     " put = scatter copy all, next, at\n yield go, next, put\n }\n output y\n output z\n"},
    {"control/recurrence",
     "dim n = 0:9:40\n dim b = 0:3:900\n counter t = 0:3:39 <= n - 1\n x = input f32[n, b, 150]\n"
     "u = input f32[150, 300]\n start = input f32[b, 150]\n trips = index n as []\n"
     "yes = literal bool[] {true}\n small = literal f32[] {0.01}\n scale = view small[] as [b, 150]\n"
     "_, y, z, w = loop trips counting t with go = yes, h = start, sum = start, all = x {\n"
     " s = contract h, u\n a = view s[i0, i1] as [b, 150]\n c = view s[i0, i1 + 150] as [b, 150]\n"
     " row = view x[t, i0, i1] as [b, 150]\n d = add a, row\n e = tanh d\n f = tanh c\n"
     " grown = add sum, f\n g = mul e, grown\n next = mul g, scale\n at = index t as []\n"
     " put = scatter copy all, next, at\n yield go, next, grown, put\n }\n"
     "output y\n output z\n output w\n"},
    {"control/loop-with-its-own-index",
     "dim n = 0:7:40\n counter t = 0:3:2147483647\n x = input f32[n, 5]\n start = input f32[5]\n"
     "endless = literal i64[] {9223372036854775807}\n zero = literal i64[] {0}\n"
     "two = literal i64[] {2}\n end = index n as []\n begins = lt zero, end\n"
     "_, last, y = loop endless counting t with go = begins, i = zero, v = start {\n"
     " row = gather x, i\n sum = add v, row\n next = add i, two\n more = lt next, end\n"
     " yield more, next, sum\n }\n output last\n output y\n"},
    {"control/loop-until-small",
     LOOP_START "x = input f32[5, 33]\n start = input f32[33]\n half = literal f32[33] {0.5}\n"
     "tiny = literal f32[] {0.2}\n"
     "_, y, z = loop trips counting t with go = yes, v = start, sum = start {\n"
     " next = mul v, half\n at = index t as []\n row = gather x, at\n grown = add sum, row\n"
     " most = reduce max next along 0\n more = lt tiny, most\n yield more, next, grown\n }\n"
     "output y\n output z\n"},
    {"control/nested",
     LOOP_START "counter u = 0:2:99\n x = input f32[17]\n"
     "_, y = loop trips counting t with go = yes, v = x {\n"
     " odd = index t % 2 as []\n c = cast odd to bool\n"
     " r = if c {\n count = index t as []\n"
     "  _, s = loop count counting u with on = yes, w = v {\n e = sin w\n yield on, e\n }\n"
     "  yield s\n } else {\n d = add v, x\n yield d\n }\n"
     " yield go, r\n }\n output y\n"},

    {"size/prefix",
     "size k = 0:10:20 <= 20\n x = input f32[20, 3]\n count = input \"count<21\" i64[]\n"
     "read k from count\n p = view x[i0, i1] as [k, 3]\n e = exp p\n output e\n"
     "s = reduce add e along 0\n output s\n"},
    {"size/counted",
     "dim n = 1:30:200\n size k = 0:15:200 <= n\n keep = input bool[n]\n"
     "ones = cast keep to i64\n count = reduce add ones along 0\n read k from count\n"
     "order = sort ones along 0 descending\n y = view order[i0] as [k]\n output y\n"},
    {"fault/size",
     "size k = 0:2:4 <= 4\n count = input i64[]\n read k from count\n"
     "y = index i0 as [k]\n output y\n"},
    {"fault/check",
     "dim n = 1:9:50\n x = input f32[n]\n check n >= 40 else \"too short\"\n y = neg x\n"
     "output y\n"},
    {"fault/require",
     "x = input f32[7, 50]\n y = neg x\n p = lt x, y\n require p else \"too large\"\n output y\n"},
    {"fault/require-in-an-unused-branch",
     "x = input f32[40]\n y = neg x\n p = lt x, y\n c = reduce or p along 0\n"
     "_ = if c {\n require p else \"too large\"\n yield x\n } else {\n yield y\n }\n output y\n"},
    {"control/requirements-hold",
     "dim n = 0:9:50\n x = input f32[n, 33]\n y = abs x\n p = le x, y\n require p else \"never\"\n"
     "s = reduce max y along 0, 1\n q = eq s, s\n require q else \"never\"\n output y\n"},

    {"state/accumulate",
     "total = variable f32[33] {1}\n x = input f32[33]\n next = add total, x\n"
     "assign total = next\n output before = total\n output after = next\n"},
    {"state/swap",
     "a = variable i32[5] {1, 2, 3, 4, 5}\n b = variable i32[5]\n x = input i32[5]\n"
     "s = add b, x\n assign a = s\n assign b = a\n output s\n"},
    {"state/shift",
     "line = variable f32[300, 4] {0.5}\n x = input f32[1, 4]\n"
     "rest = view line[i0, i1] as [299, 4]\n next = concat x, rest along 0\n"
     "assign line = next\n y = reduce add next along 0\n output y\n"},
    {"state/transpose",
     "m = variable f32[40, 40] {1}\n x = input f32[40, 40]\n t = transpose m to 1, 0\n"
     "next = add t, x\n assign m = next\n"},
    {"state/cache",
     "dim n = 1:3:16\n cache = variable f32[16, 8]\n w = weight f32[8, 8] {0.25}\n"
     "entry fill\n x = input f32[n, 8]\n k = contract x, w\n at = index i0 as [n]\n"
     "next = scatter copy cache, k, at\n assign cache = next\n output k\n"
     "entry step\n x = input f32[8]\n at = input \"at<16\" i64[]\n k = contract x, w\n"
     "next = scatter copy cache, k, at\n assign cache = next\n y = contract next, x\n output y\n"
     "entry peek\n y = reduce max cache along 0\n output y\n"},
    {0},
};
/* clang-format on */
