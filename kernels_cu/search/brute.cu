// The nearest neighbours by comparing every pair, in trees that are laid out but neither sorted nor bounded.
// A warp takes a tile of queries through its cloud, so that each point is read once for all of them.

template <class Real>
struct __align__(16) Tile {
  Real values[TILE];
};

template <int NORM, class Real>
__device__ Tile<Real> measure_tile(const Real* __restrict__ point, const Real* __restrict__ queries,
                                   i64 dimensions) {
  Tile<Real> totals = {};
#pragma unroll 4
  for (i64 axis = 0; axis < dimensions; ++axis) {
    const Real own = point[axis * WARP];
    const Tile<Real> others = *(const Tile<Real>*)(queries + axis * WARP);
#pragma unroll
    for (int query = 0; query < TILE; ++query) {
      totals.values[query] = add_axis<NORM>(totals.values[query], exact::subtract(own, others.values[query]));
    }
  }
  return totals;
}

template <class Real>
__global__ void knn_by_brute_force(Tree<Real> tree, Tree<Real> queries, i64 norm, i64 take_root,
                                   i64 k, int* indices, Real* distances) {
  const i64 slot = thread_number() / WARP * TILE, dimensions = tree.dimensions;
  if (queries.rows[slot] < 0) return;
  const i64 cloud = segment_of(queries.leaf_splits, queries.clouds, slot / WARP);
  const Real* tile = queries.coordinates + slot / WARP * dimensions * WARP + slot % WARP;

  Shortlist<Real> nearest[TILE];
#pragma unroll
  for (int query = 0; query < TILE; ++query) {
    const i64 first = max(queries.rows[slot + query], 0) * k;
    nearest[query].begin(distances + first, indices + first, k, bits_of(infinity<Real>()));
  }
  for (i64 leaf = tree.leaf_splits[cloud]; leaf < tree.leaf_splits[cloud + 1]; ++leaf) {
    const Real* point = tree.coordinates + leaf * dimensions * WARP + lane_number();
    const u32 row = tree.rows[leaf * WARP + lane_number()];
    const Tile<Real> totals = norm == 2   ? measure_tile<2>(point, tile, dimensions)
                              : norm == 1 ? measure_tile<1>(point, tile, dimensions)
                                          : measure_tile<MAX_NORM>(point, tile, dimensions);
#pragma unroll
    for (int query = 0; query < TILE; ++query) nearest[query].offer({bits_of(totals.values[query]), row});
  }
#pragma unroll
  for (int query = 0; query < TILE; ++query) {
    if (queries.rows[slot + query] >= 0) nearest[query].finish(take_root);
  }
}
