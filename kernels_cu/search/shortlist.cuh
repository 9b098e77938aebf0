// The nearest points that a warp has found for one query, in order, with ties going to the lowest row.

template <class Bits>
struct Neighbor {
  Bits distance;
  u32 row;

  __device__ static Neighbor none() { return {Bits(~Bits(0)), ~0u}; }
  __device__ bool operator<(const Neighbor& other) const {  // with no branch, on which lanes would part
    if constexpr (sizeof(Bits) == 4)
      return (u64(distance) << 32 | row) < (u64(other.distance) << 32 | other.row);
    else return (distance < other.distance) | ((distance == other.distance) & (row < other.row));
  }
  __device__ Neighbor of_lane(int lane) const {
    return {__shfl_sync(ALL_LANES, distance, lane), __shfl_sync(ALL_LANES, row, lane)};
  }
};

// Bitonic sorting across the lanes. Of each pair that differ by `mask`, the lower lane keeps the nearer.
template <class Bits>
__device__ Neighbor<Bits> exchange(Neighbor<Bits> own, int mask) {
  const Neighbor<Bits> other = {__shfl_xor_sync(ALL_LANES, own.distance, mask),
                                __shfl_xor_sync(ALL_LANES, own.row, mask)};
  const int highest_bit = mask & ~(mask / 2);
  return (other < own) == !(lane_number() & highest_bit) ? other : own;
}

template <class Bits>
__device__ Neighbor<Bits> finish_merge(Neighbor<Bits> own, int width) {
#pragma unroll
  for (int step = width / 2; step; step /= 2) own = exchange(own, step);
  return own;
}

template <class Bits>
__device__ Neighbor<Bits> sort_lanes(Neighbor<Bits> own) {
#pragma unroll
  for (int width = 2; width <= WARP; width *= 2) own = finish_merge(exchange(own, width - 1), width / 2);
  return own;
}

// Up to 32 stay in registers, one to a lane. A longer list is kept where the result goes.
template <class Real>
struct Shortlist {
  using Bits = BitsOf<Real>;
  using Entry = Neighbor<Bits>;
  static constexpr int MAX_INSERTIONS = 10;  // more candidates than this are cheaper to sort and merge

  Bits* distances;
  int* rows;
  int k, count;  // in registers, `count` says only whether there are any
  Entry own, bound;  // a candidate has to come before the bound

  __device__ void begin(Real* out_distances, int* out_rows, int wanted, Bits limit) {
    distances = (Bits*)out_distances, rows = out_rows, k = wanted, count = 0;
    own = Entry::none(), bound = {limit, ~0u};
  }

  __device__ Entry at(i64 index) const { return {distances[index], u32(rows[index])}; }
  __device__ void put(i64 index, Entry entry) const {
    distances[index] = entry.distance, rows[index] = entry.row;
  }

  __device__ void insert(Entry candidate) {
    const Entry before = own.of_lane(lane_number() - 1);
    const Entry arriving = (lane_number() > 0) & (candidate < before) ? before : candidate;
    own = candidate < own ? arriving : own;
  }

  // Each candidate finds its place by bisection, and the list makes room for them, from its end down.
  __device__ void merge_in_memory(Entry candidate, int candidates) {
    i64 place = 0;  // the entries before this candidate
    for (i64 end = count; place < end;) {
      const i64 middle = (place + end) / 2;
      if (at(middle) < candidate) place = middle + 1; else end = middle;
    }
    const i64 first = __shfl_sync(ALL_LANES, place, 0);
    for (i64 end = count; end > first; end -= WARP) {
      const i64 index = end - 1 - lane_number();
      int shift = 0;  // the candidates before this entry
#pragma unroll
      for (int step = WARP; step; step /= 2) {
        const i64 other = __shfl_sync(ALL_LANES, place, shift + step - 1);
        if (shift + step <= candidates && other <= index) shift += step;
      }
      const Entry entry = index >= first ? at(index) : Entry::none();
      __syncwarp();
      if (index >= first && index + shift < k) put(index + shift, entry);
    }
    __syncwarp();
    if (lane_number() < candidates && place + lane_number() < k) put(place + lane_number(), candidate);
    __syncwarp();
    count = min(i64(count) + candidates, i64(k));
    if (count == k) bound = at(k - 1);
  }

  // Each lane offers a candidate.
  __device__ void offer(Entry candidate) {
    const bool promising = candidate < bound;
    u32 lanes = __ballot_sync(ALL_LANES, promising);
    if (!lanes) return;
    if (k > WARP || __popc(lanes) > MAX_INSERTIONS) {
      candidate = sort_lanes(promising ? candidate : Entry::none());
      if (k > WARP) return merge_in_memory(candidate, __popc(lanes));
      if (count) {
        const Entry mirrored = candidate.of_lane(WARP - 1 - lane_number());
        candidate = finish_merge(mirrored < own ? mirrored : own, WARP);
      }
      own = candidate;
    } else {
      for (; lanes; lanes &= lanes - 1) insert(candidate.of_lane(__ffs(lanes) - 1));
    }
    const Entry last = own.of_lane(k - 1);
    bound = last < bound ? last : bound, count = 1;
  }

  __device__ void finish(bool take_root) const {
    __syncwarp();
#pragma unroll 1
    for (u32 index = lane_number(); index < k; index += WARP) {
      Entry entry = k <= WARP ? own : index < count ? at(index) : Entry::none();
      if (entry.row == ~0u) entry.distance = bits_of(infinity<Real>());
      if (take_root) entry.distance = bits_of(exact::square_root(real_of(entry.distance)));
      put(index, entry);
    }
  }
};
