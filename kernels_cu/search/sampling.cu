// Farthest-point sampling, with a block for each cloud.
//
// Each point has its distance to the nearest sample, and each leaf knows its farthest point. A new sample can
// change a leaf only if it is nearer to the leaf's box than that, so the rest are skipped.

// A point's bid to be the next sample. A score is the bits of its distance plus one, or 0 once it is taken.
template <class Bits>
struct Bid {
  Bits score;
  u32 row;

  __device__ void raise(Bid other) {
    if (other.score > score || (other.score == score && other.row < row)) *this = other;
  }
  __device__ Bid best_of_warp() const {
    const Bits best = warp_max(score);
    return {best, ~warp_max(score == best ? ~row : 0)};
  }
};

// The first finite row from `start` on, going round at the end of a cloud that has one.
template <class Real>
__device__ i64 next_finite(const Real* points, i64 dimensions, i64 first, i64 rows, i64 start) {
  for (i64 offset = start - first;; offset += WARP) {
    const i64 row = first + (offset + lane_number()) % rows;
    const u32 lanes = __ballot_sync(ALL_LANES, is_finite(points + row * dimensions, dimensions));
    if (lanes) return __shfl_sync(ALL_LANES, row, __ffs(lanes) - 1);
  }
}

// plan: the batch's splits, the samples' splits, and each cloud's starting row.
template <class Real, bool EUCLIDEAN_3D, int THREADS>
__global__ void __launch_bounds__(THREADS)
farthest_point_sample(Tree<Real> tree, const Real* __restrict__ points, const i64* __restrict__ plan,
                BitsOf<Real>* scores, BitsOf<Real>* leaf_scores, u32* leaf_rows, int* queue, int* samples) {
  using Bits = BitsOf<Real>;
  __shared__ int queued[2];  // for even and odd turns, so that one can be cleared while the other is read
  __shared__ Bid<Bits> warp_bids[THREADS / WARP];
  const i64 cloud = blockIdx.x, *splits = plan + cloud, *sample_splits = splits + tree.clouds + 1;
  const int turns = sample_splits[1] - sample_splits[0], warp = threadIdx.x / WARP;
  if (turns == 0) return;
  const int first_leaf = tree.leaf_splits[cloud], end_leaf = first_leaf + nodes_for(tree.sizes[cloud]);
  const i64 start = sample_splits[tree.clouds + 1];
  u32 row = next_finite(points, tree.dimensions, splits[0], splits[1] - splits[0], start);
  if (threadIdx.x == 0) queued[0] = 0;
  __syncthreads();

  for (int turn = 0; turn < turns; ++turn) {
    if (threadIdx.x == 0) samples[sample_splits[0] + turn] = row;
    const Probe<Real, EUCLIDEAN_3D> sample(points + row * tree.dimensions, 1, tree.dimensions, 2);
    Bid<Bits> best = {0, ~0u};

    // Queue the leaves that may change. The others bid as before.
    for (int leaf = first_leaf / WARP * WARP + threadIdx.x; leaf < end_leaf; leaf += THREADS) {
      if (leaf < first_leaf) continue;
      const Bid<Bits> bid = turn ? Bid<Bits>{leaf_scores[leaf], leaf_rows[leaf]} : Bid<Bits>{0, row};
      if (bid.row == row || sample.to_box(tree, leaf / WARP) + 1 < bid.score) {
        queue[first_leaf + atomicAdd(queued + turn % 2, 1)] = leaf;
      } else {
        best.raise(bid);
      }
    }
    __syncthreads();

    if (threadIdx.x == 0) queued[1 - turn % 2] = 0;
    for (int index = warp; index < queued[turn % 2]; index += THREADS / WARP) {
      const i64 leaf = queue[first_leaf + index], slot = leaf * WARP + lane_number();
      const Bits distance = sample.to_point(tree, leaf);
      Bid<Bits> bid = {Bits(distance + 1), u32(tree.rows[slot])};
      if (turn) bid.score = min(bid.score, scores[slot]);
      if (bid.row == row || distance > bits_of(infinity<Real>())) bid.score = 0;
      scores[slot] = bid.score;
      bid = bid.best_of_warp();
      if (lane_number() == 0) leaf_scores[leaf] = bid.score, leaf_rows[leaf] = bid.row;
      best.raise(bid);
    }
    best = best.best_of_warp();
    if (lane_number() == 0) warp_bids[warp] = best;
    __syncthreads();
    row = warp_bids[lane_number() % (THREADS / WARP)].best_of_warp().row;
  }
}
