// The tree's traversal. A warp serves each query: its lanes test a node's 32 boxes, or a leaf's 32 points.

constexpr int MAX_LEVELS = 6;  // enough for 2^30 leaves

[[maybe_unused]] constexpr int LARGE_COUNT = 256;  // see `radius_count`

struct Search {
  i64 norm, take_root;
  double limit, floor;
};

// The query in a slot of the queries' own tree. The warps of a block are close in space, and share a cache.
template <class Real, bool EUCLIDEAN_3D>
struct Query : Probe<Real, EUCLIDEAN_3D> {
  using Bits = BitsOf<Real>;
  i64 cloud;
  int row;
  Bits limit, floor;

  __device__ Query(const Tree<Real>& queries, i64 slot, const Search& search)
      : Probe<Real, EUCLIDEAN_3D>(queries.coordinates + slot / WARP * queries.dimensions * WARP + slot % WARP,
                                  WARP, queries.dimensions, search.norm),
        cloud(segment_of(queries.leaf_splits, queries.clouds, slot / WARP)),
        row(queries.rows[slot]),
        limit(bits_of(exact::convert<Real>(search.limit))),
        floor(bits_of(exact::convert<Real>(search.floor))) {}

  __device__ bool is_missing() const { return isnan(*this->first); }
  __device__ Neighbor<Bits> candidate(const Tree<Real>& tree, i64 leaf) const {
    return {max(this->to_point(tree, leaf), floor), u32(tree.rows[leaf * WARP + lane_number()])};
  }
};

// A place in the part of the tree that has one cloud: a node, and its level.
struct Levels {
  int first_leaf, last_leaf, last_of_all, top;
  int level = 0, node = 0;
  int first_node = 0;  // of this level

  template <class Real>
  __device__ Levels(const Tree<Real>& tree, i64 cloud, int size)
      : first_leaf(tree.leaf_splits[cloud]), last_leaf(first_leaf + (u32(size) + WARP - 1) / WARP - 1),
        last_of_all(tree.leaves - 1), top(size ? (31 - __clz((first_leaf ^ last_leaf) | 1)) / 5 : 0) {}

  __device__ static int above(int leaf, int levels) { return leaf >> 5 * levels; }
  __device__ bool holds(int entry) const {
    return entry >= above(first_leaf, level) && entry <= above(last_leaf, level);
  }
  __device__ void climb() { first_node += above(last_of_all, ++level) + 1, node >>= 5; }
  __device__ void descend(int lane) {
    first_node -= above(last_of_all, level--) + 1, node = node * WARP + lane;
  }
  __device__ void start_at_top() {
    for (node = above(first_leaf, 1); level < top;) climb();
  }
};

enum Order { NEAREST_FIRST, CURVE_ORDER };

// A lane offers each entry in reach to `take(entry, first slot, end slot, whether all of it is in reach)`.
// One that is taken is not visited.
struct TakeNone {};

template <class Take>
constexpr bool TAKES = true;
template <>
constexpr bool TAKES<TakeNone> = false;

// For each level, a lane keeps the distance to its entry of the node in hand, until a visit.
// A walk starts at the top; or at a `home` leaf that it leaves out, and then enters each node above as it
// climbs.
template <class Real, bool EUCLIDEAN_3D, Order ORDER, class Take = TakeNone>
struct Walk : Levels {
  using Bits = BitsOf<Real>;
  static constexpr Bits VISITED = ~Bits(0);

  const Tree<Real>& tree;
  const Query<Real, EUCLIDEAN_3D>& query;
  Take take;
  Bits (*pending)[BLOCK];
  int highest_entered;

  __device__ Walk(const Tree<Real>& tree, const Query<Real, EUCLIDEAN_3D>& query, Take take = {},
                  int home = -1)
      : Levels(tree, query.cloud, query.is_missing() ? 0 : tree.sizes[query.cloud]),
        tree(tree),
        query(query),
        take(take) {
    __shared__ Bits distances[MAX_LEVELS][BLOCK];
    pending = distances;
    if (home < 0) start_at_top(); else node = above(home, 1);
    highest_entered = level;
    enter(home);
  }

  __device__ void enter(int visited_entry = -1) {
    const int entry = node * WARP + lane_number();
    Bits distance = VISITED;
    if (holds(entry) && entry != visited_entry) {
      distance = max(query.to_box(tree, first_node + node), query.floor);
      if constexpr (TAKES<Take>) {
        const i64 span = i64(WARP) << 5 * level;
        const bool whole = query.template to_box<true>(tree, first_node + node) <= query.limit;
        if (distance <= query.limit &&
            take(i64(first_node) * WARP + entry, entry * span, (entry + 1) * span, whole)) {
          distance = VISITED;
        }
      }
    }
    pending[level][threadIdx.x] = distance;
  }

  // The next leaf that may hold a point before `bound`, which may tighten as the walk goes; or -1.
  __device__ int next_leaf(Neighbor<Bits> bound) {
    while (true) {
      const Bits distance = pending[level][threadIdx.x];
      bool open = distance < bound.distance;
      if (__any_sync(ALL_LANES, distance == bound.distance)) {
        const u32 lowest_row = tree.lowest_rows[i64(first_node + node) * WARP + lane_number()];
        open |= (distance == bound.distance) & (lowest_row <= bound.row);
      }
      const u32 lanes = __ballot_sync(ALL_LANES, open);
      if (!lanes) {
        if (level == top) return -1;
        const int child = node;
        climb();
        if (level > highest_entered) highest_entered = level, enter(child);
        continue;
      }
      int lane = __ffs(lanes) - 1;
      if (ORDER == NEAREST_FIRST && lanes & (lanes - 1)) {
        const u32 leading_bits = distance >> (8 * sizeof(Bits) - 32);
        lane = ~warp_max(open ? ~(leading_bits / WARP * WARP + lane_number()) : 0) % WARP;
      }
      if (lane == lane_number()) pending[level][threadIdx.x] = VISITED;
      if (level == 0) return node * WARP + lane;
      descend(lane);
      enter();
    }
  }
};
