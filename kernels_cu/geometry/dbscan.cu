// Connected components of the points that are within a distance of each other, with no list of pairs.
//
// They grow in a lock-free union-find over the rows, in which a root is its set's lowest row, so the result
// does not depend on the order of the threads. A warp walks the tree for each point. If an entry is wholly
// within reach, the point joins its first point alone, and flags it: its other points then join that one.
// So a flagged entry that is in the point's set already has nothing to add, and dense clouds stay fast.

__device__ inline int root_of(int* parents, int row) {
  const int first = peek(parents + row);
  int root = first;
  for (int above; (above = peek(parents + root)) != root;) root = above;
  if (root != first) atomicMin(parents + row, root);
  return root;
}

__device__ inline void join(int* parents, int first, int second) {
  while (true) {
    first = root_of(parents, first), second = root_of(parents, second);
    const int low = min(first, second), high = max(first, second);
    if (low == high || atomicCAS(parents + high, high, low) == high) return;
  }
}

template <class Real>
__global__ void join_neighbors(Tree<Real> tree, Search search, int* parents, int* flags) {
  const Query<Real, true> query(tree, thread_number() / WARP, search);
  if (query.row < 0) return;
  const i64 first_slot = tree.leaf_splits[query.cloud] * WARP;
  const i64 end_slot = tree.leaf_splits[query.cloud + 1] * WARP;
  auto join_entry = [&](i64 entry, i64 start, i64 end, bool whole) {
    if (start < first_slot || min(end, tree.leaves * WARP) > end_slot) return false;  // it spans other clouds
    const bool flagged = peek(flags + entry);
    if (!whole) return flagged && root_of(parents, tree.rows[start]) == root_of(parents, query.row);
    if (!flagged) atomicExch(flags + entry, 1);
    join(parents, query.row, tree.rows[start]);
    return true;
  };
  Walk<Real, true, CURVE_ORDER, decltype(join_entry)> walk(tree, query, join_entry);
  // A later leaf's points find this one for themselves.
  for (int leaf; (leaf = walk.next_leaf({query.limit, ~0u})) >= 0 && leaf <= thread_number() / WARP / WARP;) {
    const auto found = query.candidate(tree, leaf);
    if (found.distance <= query.limit) join(parents, query.row, found.row);
  }
}

template <class Real>
__global__ void join_flagged(Tree<Real> tree, int* parents, const int* __restrict__ flags) {
  const i64 slot = thread_number();
  if (slot >= tree.leaves * WARP || isnan(tree.coordinates[slot / WARP * 3 * WARP + slot % WARP])) return;
  i64 first_entry = 0, entries = tree.leaves, span = WARP;
  do {
    if (flags[first_entry + slot / span]) join(parents, tree.rows[slot], tree.rows[slot / span * span]);
    entries = nodes_for(entries), first_entry += entries * WARP, span *= WARP;
  } while (entries > 1);
}

template <class Real>
__global__ void name_components(Tree<Real> tree, int* parents, int* names) {
  const i64 slot = thread_number();
  if (slot >= tree.leaves * WARP || tree.rows[slot] < 0) return;
  const bool missing = isnan(tree.coordinates[slot / WARP * 3 * WARP + slot % WARP]);
  names[tree.rows[slot]] = missing ? -1 : root_of(parents, tree.rows[slot]);
}
