// What compiled kernels and the runtime know of each other.
#pragma once

struct uint3 {
    unsigned x, y, z;
};

#pragma GCC visibility push(default)
namespace cudasim {

using Bits = unsigned long long;
using Size = decltype(sizeof 0);

constexpr int warp_size = 32;
constexpr int max_parameters = 64;
constexpr Bits poison = 0xCDCDCDCDCDCDCDCDull;

// `Parameter` and `Kernel` are mirrored in native.py.
struct Parameter {
    char kind;  // as NumPy's dtype.kind; 'V' for a struct or void
    bool is_pointer;
    unsigned size;  // of the value, or of the element pointed to
};

struct Kernel {
    const char* name;
    void (*run_thread)(const char* const* arguments);
    void* (*allocate_static_shared)();
    int parameter_count;
    Parameter parameters[max_parameters];
};

enum class Collective { sync, shuffle, ballot, match };

struct Votes {
    int in_favour, cast;
};

extern char dynamic_shared[];

// Waits for every live thread of the block. All must come from the same `site` in the source.
Votes block_barrier(int site, bool vote);

// Waits for every live lane of `mask`, and returns this lane's share of the result.
Bits warp_collective(Collective kind, unsigned mask, Bits value, int source_lane);

// Checks the address, and may let other threads run first.
void before_atomic(const void* address, Size size);

void check_launch_bounds(unsigned max_threads, unsigned min_blocks = 0);
void flush_subnormals(bool enabled);

}  // namespace cudasim
#pragma GCC visibility pop
