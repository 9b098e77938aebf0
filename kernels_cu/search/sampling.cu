// Farthest-point sampling, with a block for each cloud. Each point has its distance to the nearest sample.

// A point's bid to be the next sample. A score is the bits of its distance plus one, or 0 once it is taken.
template <class Bits>
struct __align__(2 * sizeof(Bits)) Bid {
  Bits score;
  u32 row;

  __device__ void raise(Bid other) {
    bool wins = (other.score > score) | ((other.score == score) & (other.row < row));
    if constexpr (sizeof(Bits) == 4) wins = (u64(other.score) << 32 | row) > (u64(score) << 32 | other.row);
    *this = wins ? other : *this;
  }
  __device__ Bid best_of_warp() const {
    const Bits best = warp_max(score);
    return {best, ~warp_max(score == best ? ~row : 0)};
  }
  // Calls alternate between two sets of places, so that one barrier is enough.
  template <int WARPS>
  __device__ Bid best_of_block(u32 turn) const {
    __shared__ Bid warp_bids[2][WARPS];
    const Bid best = best_of_warp();
    if (lane_number() == 0) warp_bids[turn % 2][threadIdx.x / WARP] = best;
    __syncthreads();
    return warp_bids[turn % 2][threadIdx.x % WARPS].best_of_warp();
  }
};

// A block's part of the plan, which has the batch's splits, the samples' splits, and each cloud's starting
// row.
struct Job {
  int first_row, rows, first_sample, turns, start;

  __device__ explicit Job(const i64* plan) {
    const i64 *splits = plan + blockIdx.x, *sample_splits = splits + gridDim.x + 1;
    first_row = splits[0], rows = splits[1] - splits[0];
    first_sample = sample_splits[0], turns = sample_splits[1] - sample_splits[0];
    start = sample_splits[gridDim.x + 1];
  }

  // The first finite row from the start on, going round at the end of a cloud that has one.
  template <class Real>
  __device__ u32 first_finite(const Real* points, i64 dimensions) const {
    for (i64 offset = start - first_row;; offset += WARP) {
      const i64 row = first_row + (offset + lane_number()) % rows;
      const u32 lanes = __ballot_sync(ALL_LANES, is_finite(points + row * dimensions, dimensions));
      if (lanes) return __shfl_sync(ALL_LANES, row, __ffs(lanes) - 1);
    }
  }
};

__global__ void count_missing(const float* __restrict__ points, i64 rows, const i64* __restrict__ splits,
                              i64 clouds, int* missing) {
  const i64 row = thread_number();
  if (row < rows && !is_finite(points + 3 * row, 3)) atomicAdd(missing + segment_of(splits, clouds, row), 1);
}

// A small cloud stays in registers, and each sample is measured against all of it.
template <int THREADS, int OWN_POINTS>
__global__ void __launch_bounds__(THREADS)
sample_in_registers(const float* __restrict__ points, const i64* __restrict__ plan, int* samples) {
  const Job job(plan);
  if (job.turns == 0) return;
  float xyz[OWN_POINTS][3];
  u32 scores[OWN_POINTS];
#pragma unroll
  for (int own = 0; own < OWN_POINTS; ++own) {
    const int place = own * THREADS + threadIdx.x;
    const float* point = points + 3 * (i64(job.first_row) + min(place, job.rows - 1));
    for (int axis = 0; axis < 3; ++axis) xyz[own][axis] = point[axis];
    scores[own] = place < job.rows && is_finite(point, 3) ? ~0u : 0;
  }
  u32 row = job.first_finite(points, 3);
  const u32 first_own_row = job.first_row + threadIdx.x;
  for (int turn = 0; turn < job.turns; ++turn) {
    if (threadIdx.x == 0) samples[job.first_sample + turn] = row;
    const Probe<float, true> sample(points + 3 * i64(row), 1, 3, 2);
    Bid<u32> best = {0, ~0u};
#pragma unroll
    for (int own = 0; own < OWN_POINTS; ++own) {
      const u32 own_row = first_own_row + own * THREADS;
      const u32 distance =
          sample.sum<2>([&](int axis, float at) { return exact::subtract(xyz[own][axis], at); });
      scores[own] = own_row == row ? 0 : min(scores[own], distance + 1);
      if (scores[own] > best.score) best = {scores[own], own_row};
    }
    row = best.best_of_block<THREADS / WARP>(turn).row;
  }
}

// A thread's region of a cloud: some whole nodes of leaves, and in three dimensions the box around them.
template <class Real, bool EUCLIDEAN_3D>
struct Region {
  Real lower[3], upper[3];

  __device__ Region(const Tree<Real>& tree, int first_leaf, int end_leaf) {
    for (int axis = 0; axis < 3 * EUCLIDEAN_3D; ++axis) {
      Real low = infinity<Real>(), high = -low;
      for (int leaf = first_leaf; leaf < end_leaf; ++leaf) {
        const Real* box = tree.boxes + (i64(leaf / WARP) * 3 + axis) * 2 * WARP + leaf % WARP;
        low = exact::smaller(low, box[0]), high = exact::larger(high, box[WARP]);
      }
      lower[axis] = low, upper[axis] = high;
    }
  }

  __device__ BitsOf<Real> distance(const Probe<Real, EUCLIDEAN_3D>& sample) const {
    if (!EUCLIDEAN_3D) return 0;
    return sample.template sum<2>([&](int axis, Real own) {
      return exact::larger(
          exact::larger(exact::subtract(lower[axis], own), exact::subtract(own, upper[axis])), Real(0));
    });
  }
};

// Each leaf knows its best bid, and so does each region. A new sample can change one only if it is nearer to
// its box than that, so the rest are skipped. A region that changes finds its bid again a turn later.
template <class Real, bool EUCLIDEAN_3D>
__global__ void __launch_bounds__(TREE_THREADS)
sample_by_tree(Tree<Real> tree, const Real* __restrict__ points, const i64* __restrict__ plan,
               BitsOf<Real>* scores, Bid<BitsOf<Real>>* leaf_bids, u32* overflow, int* samples) {
  using Bits = BitsOf<Real>;
  constexpr u32 WARPS = TREE_THREADS / WARP, QUEUE_SIZE = 1024;
  constexpr Bits UNKNOWN = ~Bits(0);
  constexpr Bid<Bits> NONE = {0, ~0u};
  __shared__ u32 queued[2];  // for even and odd turns, so that one can be cleared while the other is read
  __shared__ u32 queue[QUEUE_SIZE];
  const Job job(plan);
  if (job.turns == 0) return;
  const u32 first_leaf = tree.leaf_splits[blockIdx.x], leaves = nodes_for(tree.sizes[blockIdx.x]);
  const u32 lane = threadIdx.x % WARP, warp = threadIdx.x / WARP, end_leaf = first_leaf + leaves;
  // Regions are dealt to the warps in turn, so that those which a sample changes are opened side by side.
  const u32 span = ((nodes_for(end_leaf) - first_leaf / WARP - 1) / TREE_THREADS + 1) * WARP;
  const u32 warp_start = first_leaf / WARP * WARP + warp * span, own_start = warp_start + lane * WARPS * span;
  const Region<Real, EUCLIDEAN_3D> region(tree, max(own_start, first_leaf), min(own_start + span, end_leaf));
  Bid<Bits> region_bid = own_start < end_leaf ? Bid<Bits>{UNKNOWN, ~0u} : NONE;

  u32 row = job.first_finite(points, tree.dimensions);
  for (u32 leaf = first_leaf + threadIdx.x; leaf < end_leaf; leaf += TREE_THREADS) leaf_bids[leaf] = {0, row};
  if (threadIdx.x == 0) queued[0] = 0;
  overflow += first_leaf, samples += job.first_sample;
  __syncthreads();

  for (u32 turn = 0; turn < job.turns; ++turn) {
    if (threadIdx.x == 0) samples[turn] = row;
    const u32 dimensions = EUCLIDEAN_3D ? 3 : tree.dimensions;
    const Probe<Real, EUCLIDEAN_3D> sample(points + u64(row) * dimensions, 1, dimensions, 2);
    const bool opens = (region.distance(sample) + 1 < region_bid.score) | (region_bid.row == row);
    Bid<Bits> best = opens ? NONE : region_bid;

    // Queue the leaves that may change. The others bid as before.
    for (u32 lanes = __ballot_sync(ALL_LANES, opens); lanes; lanes &= lanes - 1) {
      const u32 owner = __ffs(lanes) - 1, start = warp_start + owner * WARPS * span;
      Bid<Bits> unchanged = NONE;
      bool any_change = false;
#pragma unroll 1
      for (u32 leaf = start + lane; leaf < min(start + span, end_leaf); leaf += WARP) {
        if (leaf < first_leaf) continue;
        const Bid<Bits> bid = leaf_bids[leaf];
        if ((sample.to_box(tree, leaf / WARP, lane) + 1 < bid.score) | (bid.row == row)) {
          const u32 place = atomicAdd(queued + turn % 2, 1u);
          if (place < QUEUE_SIZE) queue[place] = leaf; else overflow[place] = leaf;
          any_change = true;
        } else {
          unchanged.raise(bid);
        }
      }
      best.raise(unchanged);
      unchanged = __any_sync(ALL_LANES, any_change) ? Bid<Bits>{UNKNOWN, ~0u} : unchanged.best_of_warp();
      if (lane == owner) region_bid = unchanged;
    }
    __syncthreads();

    if (threadIdx.x == 0) queued[1 - turn % 2] = 0;
#pragma unroll 1
    for (u32 place = warp, count = queued[turn % 2]; place < count; place += WARPS) {
      const u32 leaf = place < QUEUE_SIZE ? queue[place] : overflow[place];
      const u64 slot = u64(leaf) * WARP + lane;
      Bid<Bits> bid = {turn ? scores[slot] : UNKNOWN, u32(tree.rows[slot])};
      const Bits distance = sample.to_point(tree, leaf);
      const bool is_out = (bid.row == row) | (distance > bits_of(infinity<Real>()));
      scores[slot] = bid.score = is_out ? 0 : min(bid.score, Bits(distance + 1));
      bid = bid.best_of_warp();
      if (lane == 0) leaf_bids[leaf] = bid;
      best.raise(bid);
    }
    row = best.template best_of_block<WARPS>(turn).row;
  }
}
