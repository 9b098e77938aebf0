// Block barriers and warp collectives. As on a GPU, neither waits for a thread that has returned.
#include "block.h"

namespace cudasim {
namespace {

struct Barrier {
    int site;
    Votes votes, outcome;
    Thread* waiting[max_threads];  // one for each vote cast
} barrier;

void release_barrier_if_complete() {
    if (barrier.votes.cast < block.live) return;
    for (int arrival = 0; arrival < barrier.votes.cast; arrival++) wake(*barrier.waiting[arrival]);
    barrier.outcome = barrier.votes;
    barrier.votes = {};
    block.last_barrier_at = ++block.now;
}

// Iterates over the lanes of a mask.
struct Lanes {
    unsigned mask;

    Lanes begin() const { return *this; }
    Lanes end() const { return {0}; }
    int operator*() const { return __builtin_ctz(mask); }
    void operator++() { mask &= mask - 1; }
    bool operator!=(Lanes other) const { return mask != other.mask; }
};

Thread* lanes_of(int warp_index) { return block.threads + warp_index * warp_size; }

unsigned lanes_holding(Bits value, const Thread* lanes, unsigned group) {
    unsigned holders = 0;
    for (int lane : Lanes{group}) holders |= unsigned{lanes[lane].request.value == value} << lane;
    return holders;
}

void record_meeting(Warp& warp, unsigned group) {
    Time now = ++block.now;
    for (int lane : Lanes{group}) {
        for (int other : Lanes{group}) warp.met_at[lane][other] = now;
    }
}

void write_replies(Collective kind, Thread* lanes, unsigned group) {
    unsigned ballot = kind == Collective::ballot ? lanes_holding(1, lanes, group) : 0;
    for (int lane : Lanes{group}) {
        const WarpRequest& request = lanes[lane].request;
        if (kind == Collective::shuffle) {
            bool source_took_part = group >> request.source_lane & 1;
            lanes[lane].reply = source_took_part ? lanes[request.source_lane].request.value : poison;
        } else if (kind == Collective::match) {
            lanes[lane].reply = lanes_holding(request.value, lanes, group);
        } else {
            lanes[lane].reply = ballot;
        }
    }
}

// A collective is complete once every live lane of its mask waits in the same kind, with the same mask.
void release_warp_if_complete(int warp_index, const WarpRequest& request) {
    Warp& warp = block.warps[warp_index];
    Thread* lanes = lanes_of(warp_index);
    unsigned group = request.mask & warp.live;
    if (group & ~warp.waiting) return;
    for (int lane : Lanes{group}) {
        if (lanes[lane].request.kind != request.kind || lanes[lane].request.mask != request.mask) return;
    }

    // Shuffles and votes do not order memory; only __syncwarp does.
    if (request.kind == Collective::sync) record_meeting(warp, group);
    else write_replies(request.kind, lanes, group);

    warp.waiting &= ~group;
    for (int lane : Lanes{group}) wake(lanes[lane]);
}

}  // namespace

Votes block_barrier(int site, bool vote) {
    if (barrier.votes.cast > 0 && barrier.site != site) {
        fail(CUDASIM_CALLER, "divergent barrier: other threads wait at a different __syncthreads");
    }
    barrier.site = site;
    barrier.votes.in_favour += vote;
    barrier.waiting[barrier.votes.cast++] = block.running;
    release_barrier_if_complete();
    sleep_until_woken();
    return barrier.outcome;
}

Bits warp_collective(Collective kind, unsigned mask, Bits value, int source_lane) {
    Thread& thread = *block.running;
    unsigned own_bit = 1u << cudasim_lane;
    if (!(mask & own_bit)) fail(CUDASIM_CALLER, "the calling lane is missing from its mask %#010x", mask);

    thread.request = {kind, mask, value, source_lane, CUDASIM_CALLER};
    block.warps[thread.index / warp_size].waiting |= own_bit;
    release_warp_if_complete(thread.index / warp_size, thread.request);
    sleep_until_woken();
    return thread.reply;
}

void reset_collectives() {
    barrier.votes = {};
    for (int warp_index = 0; warp_index < block.warp_count(); warp_index++) {
        int threads_left = block.size - warp_index * warp_size;
        block.warps[warp_index].live = threads_left >= warp_size ? ~0u : (1u << threads_left) - 1;
        block.warps[warp_index].waiting = 0;
    }
}

void leave_collectives(const Thread& finished) {
    int warp_index = finished.index / warp_size;
    Warp& warp = block.warps[warp_index];
    warp.live &= ~(1u << finished.index % warp_size);
    for (int lane : Lanes{warp.waiting}) {
        release_warp_if_complete(warp_index, lanes_of(warp_index)[lane].request);
    }
    release_barrier_if_complete();
}

// If every live thread were at the barrier it would have opened, so some lane waits in a warp collective.
void report_deadlock() {
    int warp_index = 0;
    while (block.warps[warp_index].waiting == 0) warp_index++;
    const Thread& stuck = lanes_of(warp_index)[*Lanes{block.warps[warp_index].waiting}];
    threadIdx = stuck.position;
    fail(stuck.request.caller, "deadlock: a lane of the mask %#010x never arrives", stuck.request.mask);
}

}  // namespace cudasim
