/* Lanes, which on a GPU are a few of one thread's registers, and their loads and stores. */
#ifndef PB_GPU_LANES_CUH
#define PB_GPU_LANES_CUH

/* AMD's compiler would keep an array of bools in memory. */
template <typename T> struct lane_of { typedef T type; };
template <> struct lane_of<bool> { typedef u32 type; };

template <typename T, int count, bool in_pairs = sizeof(T) == 2 && count % 2 == 0> struct lanes {
    typename lane_of<T>::type at[count];

    HOOK auto &operator[](int lane) {
        return at[lane];
    }

    HOOK T operator[](int lane) const {
        return at[lane];
    }
};

/* Lanes of 16 bits stay two to a register. As separate values, a compiler would unpack them
 * straight after a guarded load, and so wait for each such load before starting the next. */
template <typename T, int count> struct lanes<T, count, true> {
    u32 pairs[count / 2] = {};

    struct reference {
        u32 &pair;
        int shift;

        HOOK operator T() const {
            return (T)(pair >> shift);
        }

        HOOK void operator=(T value) {
            pair = (pair & ~(0xffffu << shift)) | (u32)(u16)value << shift;
        }

        HOOK void operator=(const reference &other) {
            *this = (T)other;
        }
    };

    HOOK reference operator[](int lane) {
        return {pairs[lane / 2], lane % 2 * 16};
    }

    HOOK T operator[](int lane) const {
        return (T)(pairs[lane / 2] >> lane % 2 * 16);
    }
};

#define UNROLL _Pragma("unroll")
#define LANES(type, count) lanes<type, count>
#define EACH_LANE(count) UNROLL for (int lane = 0; lane < (count); lane++)
#define EACH_ITEM                                                                                  \
    UNROLL for (int item = 0; item < ITEMS; item++) /* of a thread, where it has ITEMS */

template <int count, typename T> HOOK lanes<T, count> splat(T value) {
    lanes<T, count> result;
    EACH_LANE (count) {
        result[lane] = value;
    }
    return result;
}

/* The bytes of the widest access that divides `count` elements, at a multiple of `alignment`. */
template <typename T> HOOK constexpr int access_bytes(int count, int alignment) {
    int sizes = (count | alignment) * (int)sizeof(T) | 16;
    return sizes & -sizes;
}

template <typename T, int count, int alignment = count>
HOOK lanes<T, count> load_lanes(const void *from) {
    typedef typename machine_word<access_bytes<T>(count, alignment)>::type word;
    word words[count * sizeof(T) / sizeof(word)];
    EACH_LANE ((int)(sizeof words / sizeof(word))) {
        words[lane] = ((const word *)from)[lane];
    }
    lanes<T, count> result;
    COPY_BITS(result, words);
    return result;
}

template <typename T, int count, int alignment = count>
HOOK void store_lanes(void *to, lanes<T, count> value) {
    typedef typename machine_word<access_bytes<T>(count, alignment)>::type word;
    word words[count * sizeof(T) / sizeof(word)];
    COPY_BITS(words, value);
    EACH_LANE ((int)(sizeof words / sizeof(word))) {
        ((word *)to)[lane] = words[lane];
    }
}

/* Loads are plain ones. A compiler may move a read-only load above the wait for predecessors. */
#define LOAD(pointer) (*(pointer))
#define LOAD_LANES(type, count, pointer, alignment) load_lanes<type, count, alignment>(pointer)
#define STORE_LANES(type, count, pointer, alignment, value)                                        \
    store_lanes<type, count, alignment>(pointer, value)
#define RECORD_FAULT(pointer, number) (*(volatile i32 *)(pointer) = (number))

#endif
