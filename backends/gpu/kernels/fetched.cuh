/* The loads of a hook, made ahead of it and held in registers.
 *
 * The generator lists them in a type, such as fetched<early<bias_hook>, late<residual_hook>>. An
 * early load reads nothing that the kernel's predecessors write, so it need not wait for them. */
#ifndef PB_GPU_FETCHED_CUH
#define PB_GPU_FETCHED_CUH

/* One bit each. */
enum timing {
    EARLY = 1,
    LATE = 2,
    EARLY_AND_LATE = 3,
};

template <typename Result, typename... Parameters> Result result_of(Result (*)(Parameters...));

template <auto hook, timing when> struct held_load {
    decltype(result_of(hook)) value;

    template <timing now, typename... Parameters> HOOK void fetch(Parameters... parameters) {
        if constexpr (now & when) {
            value = hook(parameters...);
        }
    }
};

template <auto hook> using early = held_load<hook, EARLY>;
template <auto hook> using late = held_load<hook, LATE>;

/* `fetch` makes the loads whose time is `now`. `call` calls a hook with the parameters, and then
 * the values. */
template <typename... Loads> struct fetched {
    template <timing now, typename... Parameters> HOOK void fetch(Parameters...) {
    }

    template <auto hook, typename... Parameters> HOOK auto call(Parameters... parameters) const {
        return hook(parameters...);
    }
};

template <typename First, typename... Rest> struct fetched<First, Rest...> {
    First first;
    fetched<Rest...> rest;

    template <timing now, typename... Parameters> HOOK void fetch(Parameters... parameters) {
        first.template fetch<now>(parameters...);
        rest.template fetch<now>(parameters...);
    }

    template <auto hook, typename... Parameters> HOOK auto call(Parameters... parameters) const {
        return rest.template call<hook>(parameters..., first.value);
    }
};

#endif
