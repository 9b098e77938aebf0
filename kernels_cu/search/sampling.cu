// Farthest-point sampling, with a block for each cloud. Each point has its distance to the nearest sample.

// A point's bid to be the next sample. A score is the bits of its distance plus one, or 0 once it is taken.
template <class Bits>
struct __align__(2 * sizeof(Bits)) Bid {
  Bits score;
  u32 row;

  __device__ void raise(Bid other) {
    *this = (other.score > score) | ((other.score == score) & (other.row < row)) ? other : *this;
  }
  __device__ Bid best_of_warp() const {
    const Bits best = warp_max(score);
    return {best, ~warp_max(score == best ? ~row : 0)};
  }
  // Calls alternate between two sets of places, so that one barrier is enough.
  template <int WARPS>
  __device__ Bid best_of_block(int turn) const {
    __shared__ Bid warp_bids[2][WARPS];
    const Bid best = best_of_warp();
    if (lane_number() == 0) warp_bids[turn % 2][threadIdx.x / WARP] = best;
    __syncthreads();
    return warp_bids[turn % 2][lane_number() % WARPS].best_of_warp();
  }
};

// A block's part of the plan, which has the batch's splits, the samples' splits, and each cloud's starting row.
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
      const u32 distance = sample.sum<2>([&](int axis, float at) { return exact::subtract(xyz[own][axis], at); });
      scores[own] = own_row == row ? 0 : min(scores[own], distance + 1);
      if (scores[own] > best.score) best = {scores[own], own_row};
    }
    row = best.best_of_block<THREADS / WARP>(turn).row;
  }
}

// Each leaf knows its best bid, and so does each node of leaves. A new sample can change one only if it is
// nearer to its box than that, so the rest are skipped. A node that changes finds its bid again a turn later.
template <class Real, bool EUCLIDEAN_3D>
__global__ void __launch_bounds__(TREE_THREADS)
sample_by_tree(Tree<Real> tree, const Real* __restrict__ points, const i64* __restrict__ plan,
               BitsOf<Real>* scores, Bid<BitsOf<Real>>* leaf_bids, Bid<BitsOf<Real>>* node_bids, int* overflow,
               int* samples) {
  using Bits = BitsOf<Real>;
  constexpr int WARPS = TREE_THREADS / WARP, QUEUE_SIZE = 1024;
  constexpr Bits UNKNOWN = ~Bits(0);
  __shared__ int queued[2];  // for even and odd turns, so that one can be cleared while the other is read
  __shared__ int queue[QUEUE_SIZE];
  const Job job(plan);
  if (job.turns == 0) return;
  const int first_leaf = tree.leaf_splits[blockIdx.x], end_leaf = first_leaf + nodes_for(tree.sizes[blockIdx.x]);
  const int warp = threadIdx.x / WARP, end_node = nodes_for(end_leaf), all_nodes = nodes_for(tree.leaves);
  const int first_node = first_leaf / WARP + warp;  // nodes are dealt to the warps in turn
  node_bids += blockIdx.x;                          // two clouds may share a node, but not its bid
  const auto queue_at = [&](int index) -> int& { return index < QUEUE_SIZE ? queue[index] : overflow[first_leaf + index]; };
  u32 row = job.first_finite(points, tree.dimensions);
  if (threadIdx.x == 0) queued[0] = 0;
  __syncthreads();

  for (int turn = 0; turn < job.turns; ++turn) {
    if (threadIdx.x == 0) samples[job.first_sample + turn] = row;
    const Probe<Real, EUCLIDEAN_3D> sample(points + row * tree.dimensions, 1, tree.dimensions, 2);
    Bid<Bits> best = {0, ~0u};

    // Queue the leaves that may change. The others bid as before.
    for (int base = first_node; base < end_node; base += TREE_THREADS) {
      const int own_node = base + lane_number() * WARPS;
      bool opens = own_node < end_node;
      if (opens && turn && all_nodes > 1) {
        const Bid<Bits> bid = node_bids[own_node];
        const Bits distance = sample.to_box(tree, all_nodes + own_node / WARP, own_node % WARP);
        opens = distance + 1 < bid.score || bid.row == row;
        if (!opens) best.raise(bid);
      }
      for (u32 lanes = __ballot_sync(ALL_LANES, opens); lanes; lanes &= lanes - 1) {
        const int owner = __ffs(lanes) - 1, node = base + owner * WARPS, leaf = node * WARP + lane_number();
        const bool is_own = leaf >= first_leaf && leaf < end_leaf;
        Bid<Bits> bid = !is_own ? Bid<Bits>{0, ~0u} : turn ? leaf_bids[leaf] : Bid<Bits>{0, row};
        const bool changes = sample.to_box(tree, node) + 1 < bid.score || bid.row == row;
        if (changes) queue_at(atomicAdd(queued + turn % 2, 1)) = leaf; else best.raise(bid);
        bid = __any_sync(ALL_LANES, changes) ? Bid<Bits>{UNKNOWN, 0} : bid.best_of_warp();
        if (lane_number() == owner) node_bids[node] = bid;
      }
    }
    __syncthreads();

    if (threadIdx.x == 0) queued[1 - turn % 2] = 0;
    for (int index = WARPS - 1 - warp; index < queued[turn % 2]; index += WARPS) {
      const i64 leaf = queue_at(index), slot = leaf * WARP + lane_number();
      Bid<Bits> bid = {turn ? scores[slot] : UNKNOWN, u32(tree.rows[slot])};
      const Bits distance = sample.to_point(tree, leaf);
      bid.score = bid.row == row || distance > bits_of(infinity<Real>()) ? 0 : min(bid.score, Bits(distance + 1));
      scores[slot] = bid.score;
      bid = bid.best_of_warp();
      if (lane_number() == 0) leaf_bids[leaf] = bid;
      best.raise(bid);
    }
    row = best.template best_of_block<WARPS>(turn).row;
  }
}
