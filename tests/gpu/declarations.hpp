/* Static checks that what pb declares agrees with a vendor's headers. */
#include <cstddef>
#include <type_traits>

/* pb writes handles and device addresses as plain pointers, and enumerations as ints. */
template <typename Ours, typename Theirs> constexpr bool is_alike() {
    if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
        using Pointee = std::remove_pointer_t<Ours>;
        if constexpr (std::is_void_v<Pointee>) {
            return true;
        } else {
            return is_alike<Pointee, std::remove_pointer_t<Theirs>>();
        }
    } else {
        return sizeof(Ours) == sizeof(Theirs) &&
               std::is_floating_point_v<Ours> == std::is_floating_point_v<Theirs>;
    }
}

template <typename Result, typename TheirResult, typename... Ours, typename... Theirs>
constexpr bool agree(Result (*)(Ours...), TheirResult (*)(Theirs...)) {
    return is_alike<Result, TheirResult>() && (is_alike<Ours, Theirs>() && ...);
}

#define CHECK(type, name) static_assert(agree((type) nullptr, (decltype(&name))nullptr), #name);
#define SHARED_CALL(field, name) CHECK(decltype(pb_gpu_calls::field), name)
#define STATUS_CALL(name, ...) CHECK(int (*)(__VA_ARGS__), name)
#define CONSTANT(name, value) static_assert((int)name == (value), #name);
#define FIELD(Ours, ours, Theirs, theirs)                                                          \
    static_assert(offsetof(Ours, ours) == offsetof(Theirs, theirs) &&                              \
                  sizeof(((Ours *)0)->ours) == sizeof(((Theirs *)0)->theirs));
