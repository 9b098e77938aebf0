// The block that is running, and the scheduler that takes turns among its threads.
#pragma once

#include <cstdint>

#include "interface.h"
#include "processor.h"

#define CUDASIM_EXPORT __attribute__((visibility("default")))

// The place in the kernel that called the runtime.
#define CUDASIM_CALLER __builtin_return_address(0)

extern CUDASIM_EXPORT uint3 threadIdx, blockIdx, blockDim, gridDim;
extern CUDASIM_EXPORT int cudasim_lane;

namespace cudasim {

constexpr int max_threads = 1024;

// Each stack is far larger than any sensible kernel needs; only the pages that are touched cost memory.
// The odd cache line keeps the tops of the stacks out of each other's cache sets.
constexpr Size stack_bytes = 256 * 1024 + 64;
extern char stacks[max_threads * stack_bytes];

// Advances whenever threads synchronise, and from block to block. Zero means never.
using Time = std::uint32_t;

struct WarpRequest {
    Collective kind;
    unsigned mask;
    Bits value;
    int source_lane;
    const void* caller;
};

struct Thread {
    Context context;  // null until the thread is first suspended
    int index;
    uint3 position;
    WarpRequest request;
    Bits reply;
};

struct Warp {
    unsigned live, waiting;              // lane masks
    Time met_at[warp_size][warp_size];  // the last __syncwarp that two lanes shared
};

struct Block {
    int size, live;
    Time now, started_at, last_barrier_at;
    Thread* running;
    Thread threads[max_threads];
    Warp warps[max_threads / warp_size];

    int warp_count() const { return (size + warp_size - 1) / warp_size; }
};

// Mirrored in native.py.
struct Failure {
    char message[256];
    const void* caller;
};

extern Block block;
extern Failure failure;

// scheduler.cpp
void seed_scheduler(Bits seed);
unsigned random_below(unsigned limit);
void run_block(const Kernel& kernel, const char* const* arguments);
void wake(Thread& thread);
void sleep_until_woken();
void let_others_run(const void* caller);
[[noreturn]] void fail(const void* caller, const char* format, ...) __attribute__((format(printf, 2, 3)));

// collectives.cpp
void reset_collectives();
void leave_collectives(const Thread& finished);
[[noreturn]] void report_deadlock();

}  // namespace cudasim
