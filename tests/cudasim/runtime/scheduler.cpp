// Runs a block's threads as fibers. Whenever one waits or ends, a random ready thread takes over.
#include <cstdarg>
#include <cstdio>

#include "block.h"

uint3 threadIdx, blockIdx, blockDim, gridDim;
int cudasim_lane;

namespace cudasim {

alignas(64) char stacks[max_threads * stack_bytes];
Block block;
Failure failure;

namespace {

// A block that makes this many atomic or volatile accesses is taken to be spinning for ever.
constexpr unsigned max_polls = 50'000'000;

// One such access in this many is a switch: enough to interleave threads, and cheaper than every time.
constexpr unsigned polls_per_switch = 4;

const Kernel* kernel;
const char* const* arguments;
Context host;
Thread* ready[max_threads];
unsigned ready_count, polls;
Bits random_state;

[[noreturn]] void return_to_host() {
    Context abandoned;
    cudasim_switch(&abandoned, host);
    __builtin_unreachable();
}

Thread& choose_next_thread() {
    if (ready_count == 0) report_deadlock();
    Thread*& slot = ready[random_below(ready_count)];
    Thread& chosen = *slot;
    slot = ready[--ready_count];

    block.running = &chosen;
    threadIdx = chosen.position;
    cudasim_lane = chosen.index % warp_size;
    return chosen;
}

// A thread that has not started takes over the stack of one that has just ended. A kernel that never waits
// thus runs as a plain loop on one warm stack.
[[noreturn]] void run_threads() {
    do {
        kernel->run_thread(arguments);
        if (--block.live == 0) return_to_host();
        leave_collectives(*block.running);
    } while (choose_next_thread().context == nullptr);

    Context abandoned;
    cudasim_switch(&abandoned, block.running->context);
    __builtin_unreachable();
}

Context context_of(const Thread& thread) {
    if (thread.context) return thread.context;
    return new_context(stacks + (thread.index + 1) * stack_bytes, run_threads);
}

}  // namespace

void seed_scheduler(Bits seed) { random_state = seed; }

// SplitMix64, scaled to the limit.
unsigned random_below(unsigned limit) {
    Bits mixed = random_state += 0x9E3779B97F4A7C15;
    mixed = (mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9;
    mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EB;
    return (mixed >> 32) * limit >> 32;
}

void run_block(const Kernel& launched, const char* const* launch_arguments) {
    kernel = &launched;
    arguments = launch_arguments;
    block.live = block.size;
    block.started_at = ++block.now;
    block.last_barrier_at = ++block.now;  // so that `started_at` is ordered before every thread
    reset_collectives();

    ready_count = polls = 0;
    for (int index = 0; index < block.size; index++) {
        block.threads[index].context = nullptr;
        wake(block.threads[index]);
    }
    cudasim_switch(&host, context_of(choose_next_thread()));
}

void wake(Thread& thread) { ready[ready_count++] = &thread; }

void sleep_until_woken() {
    Thread& sleeper = *block.running;
    Thread& next = choose_next_thread();
    if (&next != &sleeper) cudasim_switch(&sleeper.context, context_of(next));
}

void let_others_run(const void* caller) {
    if (++polls > max_polls) fail(caller, "endless loop around an atomic or volatile access");
    if (random_below(polls_per_switch) != 0) return;
    wake(*block.running);
    sleep_until_woken();
}

void fail(const void* caller, const char* format, ...) {
    va_list values;
    va_start(values, format);
    int length = std::vsnprintf(failure.message, sizeof failure.message, format, values);
    va_end(values);
    std::snprintf(failure.message + length, sizeof failure.message - length,
                  ", in thread (%u, %u, %u) of block (%u, %u, %u)", threadIdx.x, threadIdx.y, threadIdx.z,
                  blockIdx.x, blockIdx.y, blockIdx.z);
    failure.caller = caller;
    return_to_host();
}

}  // namespace cudasim
