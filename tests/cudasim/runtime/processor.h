// Fibers and the floating-point mode: all that the runtime needs to know of the CPU.
#pragma once

#include <cstddef>
#include <cstdint>

namespace cudasim {

using Context = void*;  // the stack pointer of a suspended fiber

// Suspends the caller into `*suspended`, and continues `resumed`.
extern "C" void cudasim_switch(Context* suspended, Context resumed);

// A context that will call `body`, which must not return, on the stack that ends at `stack_top`.
Context new_context(char* stack_top, void (*body)());

std::uint64_t floating_point_mode();
void set_floating_point_mode(std::uint64_t mode);

}  // namespace cudasim
