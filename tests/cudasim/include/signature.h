// Describes a kernel from its C++ type, so that Python can check the arguments and call it.
#pragma once

#include "language.h"

namespace cudasim {

template <class T>
constexpr char kind_of() {
    if constexpr (__is_class(T) || __is_union(T)) return 'V';
    else if constexpr (__is_enum(T)) return kind_of<__underlying_type(T)>();
    else if constexpr (__is_same(T, bool)) return 'b';
    else if constexpr (__is_same(T, float) || __is_same(T, double)) return 'f';
    else return T(-1) < T(0) ? 'i' : 'u';
}

// `const volatile T*` matches however the element is qualified, and deduces it bare.
template <class T>
constexpr Parameter describe_pointer(const volatile T*) {
    if constexpr (__is_same(T, void)) return {'V', true, 0};
    else return {kind_of<T>(), true, sizeof(T)};
}

template <class T>
constexpr Parameter parameter = {kind_of<T>(), false, sizeof(T)};

template <class T>
constexpr Parameter parameter<T*> = describe_pointer(static_cast<T*>(nullptr));

template <class T>
CUDASIM_UNCHECKED inline T unpack(const char* bytes) {
    struct __attribute__((packed)) Unaligned {
        T value;
    };
    return reinterpret_cast<const Unaligned*>(bytes)->value;
}

template <auto kernel, class Pointer>
struct Caller;

template <auto kernel, class... Parameters>
struct Caller<kernel, void (*)(Parameters...)> {
    template <int... positions>
    CUDASIM_UNCHECKED static void run_thread(const char* const* arguments) {
        kernel(unpack<Parameters>(arguments[positions])...);
    }
};

// The loader allocates a module's thread-local segment when it is first touched.
static void* allocate_static_shared() {
    static thread_local char anchor;
    return &anchor;
}

template <auto kernel, class... Parameters>
constexpr Kernel describe(const char* name, void (*)(Parameters...)) {
    constexpr int count = sizeof...(Parameters);
    auto run_thread = Caller<kernel, decltype(kernel)>::template run_thread<__integer_pack(count)...>;
    return {name, run_thread, allocate_static_shared, count, {parameter<Parameters>...}};
}

}  // namespace cudasim
