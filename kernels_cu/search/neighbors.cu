// Neighbour searches by the tree, with a warp for each query.

// A query takes `k` elements of the result, or those that `row_splits` gives it. Without launch bounds it
// takes half as many registers again, and so fewer warps hide its loads.
//
// It starts at the leaf that holds it, or would. From the top it would often go astray, since boxes along a
// Morton curve overlap. Without `homes` the queries are the tree's own leaves, from `first_home` on.
template <class Real, bool EUCLIDEAN_3D>
__global__ void __launch_bounds__(BLOCK, 3)
    knn(Tree<Real> tree, Tree<Real> queries, Search search, i64 first_home, const int* homes, i64 k,
        const i64* row_splits, int* indices, Real* distances) {
  const i64 slot = thread_number() / WARP;
  const Query<Real, EUCLIDEAN_3D> query(queries, slot, search);
  if (query.row < 0) return;
  const i64 first = row_splits ? row_splits[query.row] : query.row * k;
  if (row_splits) k = row_splits[query.row + 1] - first;
  if (k == 0) return;

  Shortlist<Real> nearest;
  nearest.begin(distances + first, indices + first, k, query.limit);
  if (!query.is_missing() && tree.sizes[query.cloud]) {
    int leaf = homes ? homes[slot] : first_home + slot / WARP;
    Walk<Real, EUCLIDEAN_3D, NEAREST_FIRST> walk(tree, query, {}, leaf);
    do nearest.offer(query.candidate(tree, leaf));
    while ((leaf = walk.next_leaf(nearest.bound)) >= 0);
  }
  nearest.finish(search.take_root);
}

// With `pairs`, queries add their counts to it, and give 0 once it has passed `most_pairs`. Only large
// counts are added: the small ones are quick to finish, and would all contend for one address.
template <class Real, bool EUCLIDEAN_3D>
__global__ void radius_count(Tree<Real> tree, Tree<Real> queries, Search search, i64 cap, i64 most_pairs,
                             u64* pairs, int* counts) {
  const Query<Real, EUCLIDEAN_3D> query(queries, thread_number() / WARP, search);
  if (query.row < 0) return;
  if (pairs && __ballot_sync(ALL_LANES, peek(pairs) > u64(most_pairs))) cap = 0;
  const i64 first_slot = tree.leaf_splits[query.cloud] * WARP;
  const i64 end_slot = first_slot + tree.sizes[query.cloud];
  u32 skipped = 0;  // this lane's share of the points in whole entries
  auto count_entry = [&](i64, i64 start, i64 end, bool whole) {
    if (whole) skipped += min(end, end_slot) - max(start, first_slot);
    return whole;
  };
  Walk<Real, EUCLIDEAN_3D, NEAREST_FIRST, decltype(count_entry)> walk(tree, query, count_entry);
  i64 count = 0;
  for (int leaf = 0; count < cap && leaf >= 0;) {
    leaf = walk.next_leaf({query.limit, ~0u});
    const bool near = leaf >= 0 && query.to_point(tree, leaf) <= query.limit;
    count += __popc(__ballot_sync(ALL_LANES, near));
    if (!__ballot_sync(ALL_LANES, skipped != 0)) continue;
    for (int step = 1; step < WARP; step *= 2) skipped += __shfl_xor_sync(ALL_LANES, skipped, step);
    count += skipped, skipped = 0;
  }
  if (lane_number() != 0) return;
  counts[query.row] = count = min(count, cap);
  if (pairs && count >= LARGE_COUNT) atomicAdd(pairs, u64(count));
}

template <class Real, bool EUCLIDEAN_3D>
__global__ void radius_search(Tree<Real> tree, Tree<Real> queries, Search search, const i64* row_splits,
                              int* indices, Real* distances) {
  const Query<Real, EUCLIDEAN_3D> query(queries, thread_number() / WARP, search);
  if (query.row < 0) return;
  Walk<Real, EUCLIDEAN_3D, CURVE_ORDER> walk(tree, query);
  i64 position = row_splits[query.row];
  for (int leaf; (leaf = walk.next_leaf({query.limit, ~0u})) >= 0;) {
    const auto found = query.candidate(tree, leaf);
    const u32 lanes = __ballot_sync(ALL_LANES, found.distance <= query.limit);
    if (found.distance <= query.limit) {
      const i64 at = position + __popc(lanes & lanes_before());
      const Real distance = real_of(found.distance);
      indices[at] = found.row, distances[at] = search.take_root ? exact::square_root(distance) : distance;
    }
    position += __popc(lanes);
  }
}
