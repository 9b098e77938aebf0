// What instrumented kernels call. They are compiled with g++'s thread and undefined-behaviour sanitizers,
// but linked against these functions instead of the sanitizers' libraries.
#include <algorithm>

#include "block.h"
#include "memory.h"

using namespace cudasim;

namespace {

// g++ also uses its 16-byte hooks for structs aligned to 8. Stricter types have their own check, below.
void check_aligned_access(const void* address, Size size, Access access, const void* caller) {
    if (reinterpret_cast<std::uintptr_t>(address) & (std::min<Size>(size, 8) - 1)) {
        fail(caller, "misaligned access of %zu bytes", size);
    }
    check_access(address, size, access, caller);
}

void check_contended_access(const void* address, Size size, Access access, const void* caller) {
    let_others_run(caller);
    check_aligned_access(address, size, access, caller);
}

}  // namespace

void cudasim::before_atomic(const void* address, Size size) {
    check_contended_access(address, size, Access::atomic, CUDASIM_CALLER);
}

void cudasim::check_launch_bounds(unsigned max_threads, unsigned) {
    if (static_cast<unsigned>(block.size) <= max_threads) return;
    fail(CUDASIM_CALLER, "a block of %d threads exceeds __launch_bounds__(%u)", block.size, max_threads);
}

#define CUDASIM_ACCESS_HOOK(check, access, size)                          \
    extern "C" CUDASIM_EXPORT void __tsan_##access##size(void* address) { \
        check(address, size, Access::access, CUDASIM_CALLER);             \
    }

#define CUDASIM_ACCESS_HOOKS(size)                                   \
    CUDASIM_ACCESS_HOOK(check_aligned_access, read, size)            \
    CUDASIM_ACCESS_HOOK(check_aligned_access, write, size)           \
    CUDASIM_ACCESS_HOOK(check_contended_access, volatile_read, size) \
    CUDASIM_ACCESS_HOOK(check_contended_access, volatile_write, size)

CUDASIM_ACCESS_HOOKS(1)
CUDASIM_ACCESS_HOOKS(2)
CUDASIM_ACCESS_HOOKS(4)
CUDASIM_ACCESS_HOOKS(8)
CUDASIM_ACCESS_HOOKS(16)

extern "C" {

CUDASIM_EXPORT void __tsan_init() {}

CUDASIM_EXPORT void __tsan_read_range(void* address, Size size) {
    check_access(address, size, Access::read, CUDASIM_CALLER);
}

CUDASIM_EXPORT void __tsan_write_range(void* address, Size size) {
    check_access(address, size, Access::write, CUDASIM_CALLER);
}

CUDASIM_EXPORT void __ubsan_handle_type_mismatch_v1(void*, void*) {
    fail(CUDASIM_CALLER, "misaligned access: the pointer does not suit its type");
}

CUDASIM_EXPORT void __ubsan_handle_out_of_bounds(void*, void*) {
    fail(CUDASIM_CALLER, "out-of-bounds index into an array of fixed size");
}

CUDASIM_EXPORT void __ubsan_handle_float_cast_overflow(void*, void*) {
    fail(CUDASIM_CALLER, "cast of NaN, or of a value out of range, to an integer");
}

CUDASIM_EXPORT void __ubsan_handle_divrem_overflow(void*, void*, void*) {
    fail(CUDASIM_CALLER, "integer division by zero");
}

CUDASIM_EXPORT void __ubsan_handle_shift_out_of_bounds(void*, void*, void*) {
    fail(CUDASIM_CALLER, "shift by a negative count, or by the width of the type or more");
}

}  // extern "C"
