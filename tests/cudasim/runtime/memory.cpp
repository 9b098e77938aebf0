// Checks each access for bounds, races and uninitialised shared memory.
#include "memory.h"

#include <cstring>

#include "history.h"

namespace cudasim {

alignas(16) char dynamic_shared[227 * 1024];  // the most that any GPU grants; see module.py

namespace {

struct Region {
    Span span;
    bool is_shared;
    std::vector<Page> pages;

    Region(Span span, bool is_shared)
        : span(span), is_shared(is_shared), pages(span.end / Page::bytes - span.begin / Page::bytes + 1) {}

    Page& page_at(std::uintptr_t address) { return pages[address / Page::bytes - span.begin / Page::bytes]; }
};

std::vector<Region> regions;
Span module_image;

Span span_of(const char* begin, Size size) {
    auto address = reinterpret_cast<std::uintptr_t>(begin);
    return {address, address + size};
}

const char* name_of(Access access) {
    if (access == Access::atomic) return "atomic";
    return access == Access::read || access == Access::volatile_read ? "read" : "write";
}

Region* find_region(std::uintptr_t address, Size size) {
    for (Region& region : regions) {
        if (region.span.holds(address, size)) return &region;
    }
    return nullptr;
}

void check_order(const Visit& earlier, const char* earlier_name, const Region& region, Access access,
                 const void* caller) {
    if (earlier.is_ordered_before_now()) return;
    const char* memory = region.is_shared ? "shared" : "global";
    fail(caller, "race in %s memory: %s after a %s by thread %d of %s block", memory, name_of(access),
         earlier_name, earlier.thread, earlier.is_in_this_block() ? "this" : "another");
}

void check_for_race(Cell& cell, const Region& region, Access access, const void* caller) {
    check_order(cell.write, "write", region, access, caller);
    if (access == Access::read) return cell.record_read();
    for (const Visit& read : cell.reads) check_order(read, "read", region, access, caller);
    cell.write = Visit::now();
}

// Returns whether the block had written this cell of shared memory. If not, it forgets earlier blocks and
// poisons the bytes.
bool claim_shared_cell(Cell& cell, std::uintptr_t address, Size size, Access access) {
    if (cell.write.is_in_this_block()) return true;
    cell = {};
    std::memset(reinterpret_cast<void*>(address), poison & 0xFF, size);

    // A volatile write initialises without taking part in races, so it counts as older than any barrier.
    if (access == Access::volatile_write) cell.write = {block.started_at, block.running->index};
    return false;
}

}  // namespace

void map_memory(const Module& module, Size dynamic_shared_bytes, std::vector<Span> arrays) {
    module_image = module.image;
    regions.clear();
    regions.emplace_back(module.static_shared, true);
    regions.emplace_back(span_of(dynamic_shared, dynamic_shared_bytes), true);

    // Views that overlap become one region, so that a race through two arguments is seen.
    std::sort(arrays.begin(), arrays.end(), [](Span left, Span right) { return left.begin < right.begin; });
    for (auto array = arrays.begin(); array != arrays.end();) {
        Span merged = *array++;
        for (; array != arrays.end() && array->begin < merged.end; ++array) {
            merged.end = std::max(merged.end, array->end);
        }
        regions.emplace_back(merged, false);
    }
}

void check_access(const void* pointer, Size size, Access access, const void* caller) {
    auto begin = reinterpret_cast<std::uintptr_t>(pointer);
    if (span_of(stacks, sizeof stacks).holds(begin, size) || module_image.holds(begin, size)) return;
    Region* region = find_region(begin, size);
    if (!region) fail(caller, "out-of-bounds %s of %zu bytes", name_of(access), size);

    bool can_race = access == Access::read || access == Access::write;
    if (!can_race && !region->is_shared) return;

    // One written byte is enough, because the copy of a struct also reads its padding.
    bool is_initialised = !region->is_shared || access == Access::write || access == Access::volatile_write;
    for (auto address = begin; address < begin + size;) {
        Page& page = region->page_at(address);
        page.fit(begin, size);
        Cell& cell = page.cell_at(address);
        if (region->is_shared) is_initialised |= claim_shared_cell(cell, address, page.cell_bytes(), access);
        if (can_race) check_for_race(cell, *region, access, caller);
        address += page.cell_bytes();
    }
    if (!is_initialised) fail(caller, "%s of uninitialised shared memory", name_of(access));
}

}  // namespace cudasim
