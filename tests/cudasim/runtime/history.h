// Who last wrote and read each part of memory. Two accesses race unless synchronisation orders them, so a
// race shows whichever thread happens to run first.
#pragma once

#include <algorithm>
#include <vector>

#include "block.h"

namespace cudasim {

struct Visit {
    Time time;
    int thread;

    static Visit now() { return {block.now, block.running->index}; }

    bool is_in_this_block() const { return time >= block.started_at; }
    bool shares_warp_with(int other) const { return thread / warp_size == other / warp_size; }

    bool is_ordered_before_now() const {
        if (!is_in_this_block()) return time == 0;
        int running = block.running->index;
        if (time < block.last_barrier_at || thread == running) return true;
        const Warp& warp = block.warps[running / warp_size];
        return shares_warp_with(running) && time < warp.met_at[running % warp_size][thread % warp_size];
    }
};

struct Cell {
    Visit write;
    Visit reads[2];  // with two, a writer that was itself a reader still finds the other one

    void record_read() {
        if (reads[0].is_ordered_before_now()) {
            reads[0] = Visit::now();
        } else if (reads[1].is_ordered_before_now() || reads[1].shares_warp_with(reads[0].thread)) {
            reads[1] = Visit::now();
        }
    }
};

// The cells of a stretch of memory, made on first use. Each is as wide as the narrowest access so far, so
// the same bytes can be used at several widths, and neighbouring bytes never seem to race.
class Page {
public:
    static constexpr Size bytes = 512;

    Size cell_bytes() const { return Size{1} << width_log2; }
    Cell& cell_at(std::uintptr_t address) { return cells[address % bytes >> width_log2]; }

    void fit(std::uintptr_t address, Size size) {
        int needed_log2 = __builtin_ctzll(address | size | widest_cell);
        if (cells.empty() || needed_log2 < width_log2) split(needed_log2);
    }

private:
    static constexpr Size widest_cell = 16;

    void split(int narrower_log2) {
        std::vector<Cell> narrower(bytes >> narrower_log2);
        if (!cells.empty()) {
            for (Size index = 0; index < narrower.size(); index++) {
                narrower[index] = cell_at(index << narrower_log2);
            }
        }
        cells = std::move(narrower);
        width_log2 = narrower_log2;
    }

    std::vector<Cell> cells;
    int width_log2 = 0;
};

}  // namespace cudasim
