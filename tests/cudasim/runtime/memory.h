// The memory that a launch may touch.
#pragma once

#include <cstdint>
#include <vector>

#include "interface.h"

namespace cudasim {

struct Span {
    std::uintptr_t begin, end;

    bool holds(std::uintptr_t address, Size size) const {
        return address >= begin && address < end && size <= end - address;
    }
};

// Where the loader put a compiled module.
struct Module {
    Span image;  // constants and __device__ variables, which are not checked
    Span static_shared;
};

enum class Access { read, write, volatile_write, volatile_read, atomic };

void map_memory(const Module& module, Size dynamic_shared_bytes, std::vector<Span> arrays);
void check_access(const void* address, Size size, Access access, const void* caller);

}  // namespace cudasim
