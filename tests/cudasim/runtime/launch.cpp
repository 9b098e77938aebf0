// The entry point: runs a grid one block at a time, in shuffled order.
#include <link.h>

#include <cstring>
#include <numeric>

#include "block.h"
#include "memory.h"

namespace cudasim {
namespace {

// Mirrored in native.py.
struct Launch {
    const Kernel* kernel;
    const char* const* arguments;
    const Span* arrays;
    Size array_count;
    Size dynamic_shared_bytes;
    Bits seed;
    uint3 grid_shape, block_shape;
};

Size volume(uint3 shape) { return Size{shape.x} * shape.y * shape.z; }

uint3 position_in(uint3 shape, unsigned index) {
    return {index % shape.x, index / shape.x % shape.y, index / shape.x / shape.y};
}

Module read_segments(const dl_phdr_info& library) {
    auto thread_locals = reinterpret_cast<std::uintptr_t>(library.dlpi_tls_data);
    Module module{};
    for (int index = 0; index < library.dlpi_phnum; index++) {
        const auto& segment = library.dlpi_phdr[index];
        std::uintptr_t segment_end = library.dlpi_addr + segment.p_vaddr + segment.p_memsz;
        if (segment.p_type == PT_LOAD) module.image = {library.dlpi_addr, segment_end};
        if (segment.p_type == PT_TLS) module.static_shared = {thread_locals, thread_locals + segment.p_memsz};
    }
    return module;
}

Module find_module(const Kernel& kernel) {
    struct Search {
        std::uintptr_t anchor;
        Module module;
    } search{reinterpret_cast<std::uintptr_t>(kernel.allocate_static_shared()), {}};

    auto visit = [](dl_phdr_info* library, Size, void* state) -> int {
        Search& search = *static_cast<Search*>(state);
        if (!library->dlpi_tls_data) return false;
        search.module = read_segments(*library);
        return search.module.static_shared.holds(search.anchor, 1);
    };
    dl_iterate_phdr(visit, &search);
    return search.module;
}

void lay_out_threads() {
    block.size = volume(blockDim);
    block.now = 0;
    std::memset(block.warps, 0, block.warp_count() * sizeof(Warp));
    for (int index = 0; index < block.size; index++) {
        block.threads[index].index = index;
        block.threads[index].position = position_in(blockDim, index);
    }
}

void run_grid(const Launch& launch) {
    std::vector<unsigned> remaining(volume(gridDim));
    std::iota(remaining.begin(), remaining.end(), 0);
    while (!remaining.empty() && !failure.message[0]) {
        std::swap(remaining[random_below(remaining.size())], remaining.back());
        blockIdx = position_in(gridDim, remaining.back());
        remaining.pop_back();
        run_block(*launch.kernel, launch.arguments);
    }
}

}  // namespace

// Returns null, or the first failure with its caller as an offset into the module's file.
extern "C" CUDASIM_EXPORT const Failure* cudasim_launch(const void* description) {
    const Launch& launch = *static_cast<const Launch*>(description);
    Module module = find_module(*launch.kernel);
    map_memory(module, launch.dynamic_shared_bytes, {launch.arrays, launch.arrays + launch.array_count});
    gridDim = launch.grid_shape;
    blockDim = launch.block_shape;
    lay_out_threads();
    seed_scheduler(launch.seed);
    failure = {};

    auto host_mode = floating_point_mode();
    flush_subnormals(true);
    run_grid(launch);
    set_floating_point_mode(host_mode);

    if (!failure.message[0]) return nullptr;
    failure.caller = static_cast<const char*>(failure.caller) - module.image.begin;
    return &failure;
}

}  // namespace cudasim
