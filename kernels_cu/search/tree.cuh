// The search tree, and distances in it.
//
// A leaf is 32 consecutive points in curve order, one to a lane, and each cloud starts a new one. Level 0 has
// an entry for each leaf, and each level above it an entry for each node of 32 entries below. One such
// hierarchy spans the batch: a search looks only at the entries that overlap its own cloud's leaves.

static_assert(LEAF_SIZE == WARP, "a warp measures a leaf at once");

template <class Real>
struct Tree {
  const Real* coordinates;  // [leaf][axis][lane], NaN for a missing point or an unused lane
  const int* rows;          // [leaf][lane], -1 for an unused lane
  const Real* boxes;        // [node][axis][lower or upper][lane], level after level
  const int* lowest_rows;   // [node][lane]
  const i64* leaf_splits;   // each cloud's leaves
  const int* sizes;         // each cloud's finite points, which come before its missing ones
  i64 clouds, leaves, dimensions;
};

__device__ inline i64 nodes_for(i64 entries) { return (entries + WARP - 1) / WARP; }

// Add an axis to a distance, with the CPU's bits. A missing point is NaN on every axis, and so stays NaN.
template <int NORM, class Real>
__device__ Real add_axis(Real total, Real gap) {
  if (NORM == 2) return exact::add(total, exact::multiply(gap, gap));
  if (NORM == 1) return exact::add(total, magnitude(gap));
  return real_of(max(bits_of(total), bits_of(magnitude(gap))));
}

// A point to measure from. With EUCLIDEAN_3D, its three axes stay in registers.
template <class Real, bool EUCLIDEAN_3D>
struct Probe {
  using Bits = BitsOf<Real>;
  const Real* first;
  int stride, dimensions, norm;
  Real xyz[3];

  __device__ Probe(const Real* first, int stride, int dimensions, int norm)
      : first(first), stride(stride), dimensions(dimensions), norm(norm), xyz() {
#pragma unroll
    for (int axis = 0; axis < 3 * EUCLIDEAN_3D; ++axis) xyz[axis] = first[axis * stride];
  }

  template <int NORM, class Gap>
  __device__ Bits sum(Gap gap) const {
    Real total = 0;
    if constexpr (EUCLIDEAN_3D) {
      const Real first_gap = gap(0, xyz[0]);
      total = exact::multiply(first_gap, first_gap);
#pragma unroll
      for (int axis = 1; axis < 3; ++axis) total = add_axis<NORM>(total, gap(axis, xyz[axis]));
    } else {
      for (i64 axis = 0; axis < dimensions; ++axis) {
        total = add_axis<NORM>(total, gap(axis, first[axis * stride]));
      }
    }
    return bits_of(total);
  }

  template <class Gap>
  __device__ Bits measure(Gap gap) const {
    return EUCLIDEAN_3D || norm == 2 ? sum<2>(gap) : norm == 1 ? sum<1>(gap) : sum<MAX_NORM>(gap);
  }

  // To this lane's point of a leaf.
  __device__ Bits to_point(const Tree<Real>& tree, u32 leaf) const {
    const Real* point =
        tree.coordinates + lane_number() + u64(leaf) * u32((EUCLIDEAN_3D ? 3 : dimensions) * WARP);
    return measure([=](i64 axis, Real own) { return exact::subtract(point[axis * WARP], own); });
  }

  // To the nearest point of the box of an entry of a node, or to its farthest.
  template <bool FARTHEST = false>
  __device__ Bits to_box(const Tree<Real>& tree, u32 node, u32 entry = lane_number()) const {
    const Real* box = tree.boxes + entry + u64(node) * u32((EUCLIDEAN_3D ? 3 : dimensions) * 2 * WARP);
    return measure([=](i64 axis, Real own) {
      const Real ahead = exact::subtract(box[(2 * axis + FARTHEST) * WARP], own);
      const Real behind = exact::subtract(own, box[(2 * axis + !FARTHEST) * WARP]);
      return exact::larger(exact::larger(ahead, behind), Real(0));
    });
  }
};
