// Searches for queries that lie close together, for Euclidean float32 in three dimensions.
//
// A warp takes a leaf of queries, one to a lane, through the tree on one walk. So a point is read once for
// all of them, and a lane's list stays in its own registers. A key is a distance's bits and then a row.

constexpr int BATCH = 16;  // candidates that a lane collects, to be sorted and merged at once
constexpr int WARPS = THREADS / WARP;

__device__ inline u64 key_of(u32 distance, u32 row) { return u64(distance) << 32 | row; }

__device__ inline void put_in_order(u64& low, u64& high) {
  const bool swaps = high < low;
  const u64 lower = swaps ? high : low;
  high = swaps ? low : high, low = lower;
}

// Batcher's odd-even merge of the COUNT keys from FIRST on that are STEP apart, whose halves are sorted.
template <int FIRST, int COUNT, int STEP>
__device__ void merge_halves(u64 (&keys)[BATCH]) {
  if constexpr (COUNT > 2) {
    merge_halves<FIRST, COUNT / 2, 2 * STEP>(keys), merge_halves<FIRST + STEP, COUNT / 2, 2 * STEP>(keys);
  }
#pragma unroll
  for (int place = COUNT > 2; place + 1 < COUNT; place += 2) {
    put_in_order(keys[FIRST + place * STEP], keys[FIRST + (place + 1) * STEP]);
  }
}

template <int FIRST = 0, int COUNT = BATCH>
__device__ void sort_keys(u64 (&keys)[BATCH]) {
  if constexpr (COUNT > 2) sort_keys<FIRST, COUNT / 2>(keys), sort_keys<FIRST + COUNT / 2, COUNT / 2>(keys);
  merge_halves<FIRST, COUNT, 1>(keys);
}

// A lane's nearest, in order. For a `k` below SIZE the first places hold zeros, so the last is always the
// bound.
template <int SIZE>
struct OwnList {
  u64 keys[SIZE];
  u64 (*batch)[WARP + 1];  // padded against bank conflicts when it is read the other way
  int waiting = 0;

  __device__ OwnList(int k, u32 limit) {
    __shared__ u64 batches[WARPS][SIZE > 1 ? BATCH : 1][WARP + 1];
    batch = batches[threadIdx.x / WARP];
#pragma unroll
    for (int place = 0; place < SIZE; ++place) keys[place] = place < SIZE - k ? 0 : key_of(limit, ~0u);
  }

  __device__ u64 bound() const { return keys[SIZE - 1]; }

  __device__ void offer(u32 distance, u32 row) {
    if constexpr (SIZE == 1) keys[0] = min(keys[0], key_of(distance, row));
    else if (distance <= u32(bound() >> 32)) batch[waiting++][lane_number()] = key_of(distance, row);
  }

  // If any lane has more than so many candidates, all take theirs in, by a bitonic merge.
  __device__ void absorb(int most) {
    if constexpr (SIZE > 1) {
      if (!__any_sync(ALL_LANES, waiting > most)) return;
      u64 fresh[BATCH];
#pragma unroll
      for (int place = 0; place < BATCH; ++place)
        fresh[place] = place < waiting ? batch[place][lane_number()] : ~0ull;
      sort_keys(fresh);
#pragma unroll
      for (int place = 0; place < BATCH; ++place)
        keys[SIZE - 1 - place] = min(keys[SIZE - 1 - place], fresh[place]);
#pragma unroll
      for (int step = SIZE / 2; step; step /= 2) {
#pragma unroll
        for (int place = 0; place < SIZE; ++place) {
          if (!(place & step)) put_in_order(keys[place], keys[place | step]);
        }
      }
      waiting = 0;
    }
  }

  // Offer a leaf's points, four at a time. With `settles`, no candidate is left waiting. Leaf -1 has none.
  __device__ void visit(const Tree<float>& tree, const Probe<float, true>& query, int leaf, bool settles) {
    struct __align__(16) Quad { float values[4]; };
    const Quad* quads = (const Quad*)tree.coordinates + i64(leaf) * 3 * WARP / 4;
#pragma unroll 1
    for (int part = leaf < 0 ? WARP / 4 - 1 : 0; part < WARP / 4; ++part) {
      if (leaf >= 0) {
        const Quad axes[] = {quads[part], quads[WARP / 4 + part], quads[WARP / 2 + part]};
        const uint4 four = ((const uint4*)tree.rows)[i64(leaf) * WARP / 4 + part];
        const u32 rows[] = {four.x, four.y, four.z, four.w};
#pragma unroll
        for (int point = 0; point < 4; ++point) {
          offer(query.sum<2>(
                    [&](int axis, float own) { return exact::subtract(axes[axis].values[point], own); }),
                rows[point]);
        }
      }
      absorb(settles && part == WARP / 4 - 1 ? 0 : BATCH - 4);
    }
  }

  // The lists go through shared memory, so that neighbouring lanes write neighbouring elements.
  __device__ void write(int row, int k, bool take_root, int* indices, float* distances) {
    constexpr int PART = SIZE > 1 ? BATCH : 1;
#pragma unroll
    for (int first = 0; first < SIZE; first += PART) {
      __syncwarp();
#pragma unroll
      for (int place = 0; place < PART; ++place) batch[place][lane_number()] = keys[first + place];
      __syncwarp();
      const int column = first + lane_number() % PART - (SIZE - k);
#pragma unroll 2
      for (int owner = lane_number() / PART; owner < WARP; owner += WARP / PART) {
        const i64 target = __shfl_sync(ALL_LANES, row, owner);
        const u64 key = batch[lane_number() % PART][owner];
        if (target < 0 || column < 0) continue;
        const float distance = u32(key) == ~0u ? infinity<float>() : real_of(u32(key >> 32));
        indices[target * k + column] = key;
        distances[target * k + column] = take_root ? exact::square_root(distance) : distance;
      }
    }
  }
};

// As `Walk`, from the top. A node's entries are sifted at once by the box around the queries, and those that
// remain by each query. NEAREST_FIRST is for the query whose bound is the loosest.
template <Order ORDER>
struct SharedWalk : Levels {
  static constexpr u32 VISITED = ~0u;
  const Tree<float>& tree;
  const Probe<float, true>& query;
  float lower[3], upper[3];
  u32 (*gaps)[THREADS], (*ranks)[THREADS];
  int first_seen, last_seen;  // leaves that are left out
  bool wanted;                // whether this lane needs the last leaf

  __device__ SharedWalk(const Tree<float>& tree, const Probe<float, true>& query, i64 cloud, int first_seen,
                        int last_seen)
      : Levels(tree, cloud, tree.sizes[cloud]),
        tree(tree),
        query(query),
        first_seen(first_seen),
        last_seen(last_seen) {
    __shared__ u32 pending[2][MAX_LEVELS][THREADS];
    gaps = pending[0], ranks = pending[1];
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
      lower[axis] = upper[axis] = query.xyz[axis];
      for (int step = 1; step < WARP; step *= 2) {
        lower[axis] = exact::smaller(lower[axis], __shfl_xor_sync(ALL_LANES, lower[axis], step));
        upper[axis] = exact::larger(upper[axis], __shfl_xor_sync(ALL_LANES, upper[axis], step));
      }
    }
    start_at_top();
  }

  __device__ void enter(u32 reach) {
    const int entry = node * WARP + lane_number(),
              pilot = warp_max(reach / WARP * WARP + lane_number()) % WARP;
    const float* box = tree.boxes + i64(first_node + node) * 6 * WARP + lane_number();
    float gap = 0, rank = 0;
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
      const auto beyond = [&](float low, float high) {
        const float ahead = exact::subtract(box[2 * axis * WARP], high);
        return exact::larger(exact::larger(ahead, exact::subtract(low, box[(2 * axis + 1) * WARP])), 0.f);
      };
      const float at = __shfl_sync(ALL_LANES, query.xyz[axis], pilot);
      gap = add_axis<2>(gap, beyond(lower[axis], upper[axis])), rank = add_axis<2>(rank, beyond(at, at));
    }
    const bool is_seen = level == 0 && entry >= first_seen && entry <= last_seen;
    gaps[level][threadIdx.x] = holds(entry) && !is_seen ? bits_of(gap) : VISITED;
    ranks[level][threadIdx.x] = ~((ORDER == NEAREST_FIRST ? bits_of(rank) / WARP * WARP : 0) + lane_number());
  }

  // The next leaf that may hold a point before some lane's bound; or -1. `takes` is offered each entry of a
  // node, and may deal with it in place of a visit.
  template <class Take = TakeNone>
  __device__ int next_leaf(u64 bound, bool is_first, Take takes = {}) {
    const u32 own_reach = isnan(query.xyz[0]) ? 0 : bound >> 32, reach = warp_max(own_reach);
    for (bool enters = is_first;;) {
      if (enters) enter(own_reach), enters = false;
      const u32 best = warp_max(gaps[level][threadIdx.x] <= reach ? ranks[level][threadIdx.x] : 0);
      if (!best) {
        if (level == top) return -1;
        climb();
        continue;
      }
      const int lane = ~best % WARP;
      if (lane == lane_number()) gaps[level][threadIdx.x] = VISITED;
      const u32 lowest_row = tree.lowest_rows[i64(first_node + node) * WARP + lane];
      wanted =
          (key_of(query.to_box(tree, first_node + node, lane), lowest_row) < bound) & !isnan(query.xyz[0]);
      if (!__any_sync(ALL_LANES, wanted)) continue;
      if constexpr (TAKES<Take>) {
        if (takes(lane)) continue;
      }
      if (level == 0) return node * WARP + lane;
      descend(lane), enters = true;
    }
  }
};

// `first_home` and `homes` are as for `knn`. The leaves beside the home come next: where the curve jumps
// within a leaf, they hold the neighbours of its two ends.
template <int SIZE>
__global__ void __launch_bounds__(THREADS, 2)
knn_together(Tree<float> tree, Tree<float> queries, Search search, i64 first_home, const int* homes, i64 k,
             int* indices, float* distances) {
  const i64 slot = thread_number();
  if (slot / WARP >= queries.leaves) return;
  const Query<float, true> query(queries, slot, search);
  OwnList<SIZE> nearest(k, query.limit);
  const u32 present = __ballot_sync(ALL_LANES, !query.is_missing());
  if (present && tree.sizes[query.cloud]) {
    const int middle = present >> WARP / 2 & 1 ? WARP / 2 : __ffs(present) - 1;
    const int home = homes ? homes[slot - lane_number() + middle] : first_home + slot / WARP;
    SharedWalk<NEAREST_FIRST> walk(tree, query, query.cloud, home - (SIZE > 1), home + (SIZE > 1));
    int leaf = home;
    for (int turn = SIZE > 1 ? 0 : 2;; ++turn) {
      nearest.visit(tree, query, leaf, turn == 2 || (turn > 2 && leaf < 0));
      if (turn > 2 && leaf < 0) break;
      if (turn < 2)
        leaf = home + 2 * turn - 1, leaf = leaf < walk.first_leaf || leaf > walk.last_leaf ? -1 : leaf;
      else leaf = walk.next_leaf(nearest.bound(), turn == 2);
    }
  }
  nearest.write(query.row, k, search.take_root, indices, distances);
}

// As `radius_count` if `counts` is given, and otherwise as `radius_search`. In a leaf, the lanes take its
// points, and go through the queries that need it.
__global__ void __launch_bounds__(THREADS, 2)
radius_together(Tree<float> tree, Tree<float> queries, Search search, i64 cap, i64 most_pairs, u64* pairs,
                int* counts, const i64* row_splits, int* indices, float* distances) {
  if (thread_number() / WARP >= queries.leaves) return;
  const Query<float, true> query(queries, thread_number(), search);
  if (pairs && __any_sync(ALL_LANES, peek(pairs) > u64(most_pairs))) cap = 0;
  u32 count = counts || query.row < 0 ? 0 : row_splits[query.row];
  SharedWalk<CURVE_ORDER> walk(tree, query, query.cloud, -1, -1);
  const auto count_whole = [&](int lane) {
    if (!counts) return false;
    const bool whole = query.to_box<true>(tree, walk.first_node + walk.node, lane) <= query.limit;
    if (__any_sync(ALL_LANES, walk.wanted & !whole)) return false;
    const i64 span = i64(WARP) << 5 * walk.level, start = (i64(walk.node) * WARP + lane) * span;
    const i64 first_slot = i64(walk.first_leaf) * WARP, end_slot = first_slot + tree.sizes[query.cloud];
    if (walk.wanted) count += min(start + span, end_slot) - max(start, first_slot);
    return true;
  };
  for (bool is_first = true;; is_first = false) {
    const int leaf = walk.next_leaf(count < cap ? key_of(query.limit, ~0u) : 0, is_first, count_whole);
    if (leaf < 0) break;
    const Probe<float, true> point(tree.coordinates + i64(leaf) * 3 * WARP + lane_number(), WARP, 3, 2);
    const int row = tree.rows[i64(leaf) * WARP + lane_number()];
    for (u32 asking = __ballot_sync(ALL_LANES, walk.wanted); asking; asking &= asking - 1) {
      const int owner = __ffs(asking) - 1;
      const u32 distance = point.sum<2>([&](int axis, float own) {
        return exact::subtract(own, __shfl_sync(ALL_LANES, query.xyz[axis], owner));
      });
      const u32 near = __ballot_sync(ALL_LANES, distance <= query.limit);
      if (!counts) {
        const u32 at = __shfl_sync(ALL_LANES, count, owner) + __popc(near & lanes_before());
        if (distance <= query.limit) {
          indices[at] = row,
          distances[at] = search.take_root ? exact::square_root(real_of(distance)) : real_of(distance);
        }
      }
      if (lane_number() == owner) count += __popc(near);
    }
  }
  if (!counts || query.row < 0) return;
  counts[query.row] = count = min(i64(count), cap);
  if (pairs && count >= LARGE_COUNT) atomicAdd(pairs, u64(count));
}
