// Integer sites: hash them, look up their neighbours, and number new ones by first appearance.
// A table holds rows, or items that stand for sites. A null `splits` is one cloud.

constexpr int MAX_AXES = 4;
constexpr u32 EMPTY = ~0u;

struct Site {
  i64 cloud, at[MAX_AXES];

  __device__ bool operator==(const Site& other) const {
    bool same = cloud == other.cloud;
#pragma unroll
    for (int axis = 0; axis < MAX_AXES; ++axis) same &= at[axis] == other.at[axis];
    return same;
  }

  __device__ i64 first_slot(i64 slots) const {
    u64 code = cloud;
#pragma unroll
    for (int axis = 0; axis < MAX_AXES; ++axis) code = (code ^ code >> 31 ^ at[axis]) * 0x9e3779b97f4a7c15ull;
    return __umul64hi(code, slots);
  }
};

__device__ inline i64 cloud_of(const i64* splits, i64 clouds, i64 row) {
  return splits ? segment_of(splits, clouds, row) : 0;
}

__device__ inline Site site_of(const int* __restrict__ coords, i64 dimensions, i64 cloud, i64 row) {
  Site site = {cloud};
#pragma unroll
  for (int axis = 0; axis < MAX_AXES; ++axis)
    site.at[axis] = axis < dimensions ? coords[row * dimensions + axis] : 0;
  return site;
}

// Take an empty slot for an item, or find the one whose item has the same site. Returns whether it took one.
template <class SiteOf>
__device__ bool claim(u32* table, i64 slots, u32 item, const Site& site, SiteOf site_of_item, i64& slot) {
  for (slot = site.first_slot(slots);; slot = slot + 1 < slots ? slot + 1 : 0) {
    const u32 holder = atomicCAS(table + slot, EMPTY, item);
    if (holder == EMPTY || site_of_item(holder) == site) return holder == EMPTY;
  }
}

// The word after the table's slots ends as a row that repeats a site, if one does.
__global__ void insert_sites(const int* coords, i64 rows, i64 dimensions, const i64* splits, i64 clouds,
                             u32* table, i64 slots) {
  const auto site_of_row = [=](i64 row) {
    return site_of(coords, dimensions, cloud_of(splits, clouds, row), row);
  };
  const i64 row = thread_number();
  i64 slot;
  if (row < rows && !claim(table, slots, row, site_of_row(row), site_of_row, slot))
    atomicMin(table + slots, u32(row));
}

// footprint: the stride, and then each offset.
__global__ void kernel_map_table(const int* coords, i64 dimensions, const i64* __restrict__ splits,
                                 const u32* __restrict__ table, i64 slots, const int* centres, i64 count,
                                 const i64* centre_splits, i64 clouds, const i64* __restrict__ footprint,
                                 i64 offsets, int* neighbors) {
  const i64 k = thread_number() / count, centre = thread_number() % count;
  if (k >= offsets) return;
  Site site = site_of(centres, dimensions, cloud_of(centre_splits, clouds, centre), centre);
#pragma unroll
  for (int axis = 0; axis < MAX_AXES; ++axis) {
    if (axis < dimensions)
      site.at[axis] = site.at[axis] * footprint[axis] + footprint[(k + 1) * dimensions + axis];
  }
  u32 row;
  for (i64 slot = site.first_slot(slots); (row = table[slot]) != EMPTY;
       slot = slot + 1 < slots ? slot + 1 : 0) {
    const bool in_cloud = !splits || (row >= splits[site.cloud] && row < splits[site.cloud + 1]);
    if (in_cloud && site_of(coords, dimensions, site.cloud, row) == site) break;
  }
  neighbors[thread_number()] = row;
}

__global__ void invert_table(const int* __restrict__ table, i64 offsets, i64 rows, i64 count, int* inverse) {
  const i64 k = thread_number() / rows;
  if (k < offsets && table[thread_number()] >= 0)
    inverse[k * count + table[thread_number()]] = thread_number() % rows;
}

// As `Spread` in _types.py, with its arrays end to end in `rule`. An item is a row and one of its shifts.
struct Spread {
  const int* coords;
  const i64 *splits, *rule;
  i64 clouds, dimensions, classes, most_shifts;

  __device__ Site operator()(i64 item) const {
    i64 offset;
    return find(item, offset);
  }

  // The item's site, which has cloud -1 if there is none, and the number of its offset.
  __device__ Site find(i64 item, i64& offset) const {
    const i64 row = item / most_shifts, *numbers = rule + 5 * dimensions;
    const i64 *shift_splits = numbers + classes, *shifts = shift_splits + classes + 1;
    Site site = site_of(coords, dimensions, cloud_of(splits, clouds, row), row);
    i64 number = 0;
#pragma unroll
    for (int axis = 0; axis < MAX_AXES; ++axis) {
      if (axis >= dimensions) break;
      const int own = site.at[axis], modulus = rule[axis], divisor = rule[dimensions + axis];
      number = number * modulus + (own % modulus + modulus) % modulus;
      site.at[axis] = (own / divisor - (own % divisor < 0)) * rule[2 * dimensions + axis];
    }
    const i64 place = segment_of(numbers, classes, number), shift = shift_splits[place] + item % most_shifts;
    if (numbers[place] != number || shift >= shift_splits[place + 1]) return {-1};
    offset = shifts[shift_splits[classes] * dimensions + shift];
#pragma unroll
    for (int axis = 0; axis < MAX_AXES; ++axis) {
      if (axis >= dimensions) break;
      site.at[axis] += shifts[shift * dimensions + axis];
      if (site.at[axis] < rule[3 * dimensions + axis] || site.at[axis] > rule[4 * dimensions + axis])
        site.cloud = -1;
    }
    return site;
  }
};

// Each site's slot ends with its lowest item, whatever the order of the threads. An item is flipped in
// `is_first` on taking the lead, and again on losing it.
__global__ void insert_items(Spread spread, i64 items, u32* table, i64 slots, int* is_first) {
  const i64 item = thread_number();
  if (item >= items) return;
  const Site site = spread(item);
  i64 slot;
  if (site.cloud < 0) return;
  if (!claim(table, slots, item, site, spread, slot)) {
    const u32 rival = atomicMin(table + slot, u32(item));
    if (rival < item) return;
    atomicXor(is_first + rival, 1);
  }
  atomicXor(is_first + item, 1);
}

// Each item names its site in `neighbors`, and the site's first item writes it.
__global__ void write_sites(Spread spread, i64 rows, const u32* __restrict__ table, i64 slots,
                            const i64* __restrict__ sites_before, int* sites, int* neighbors) {
  const i64 item = thread_number(), row = item / spread.most_shifts;
  if (row >= rows) return;
  i64 offset = 0;
  const Site site = spread.find(item, offset);
  if (site.cloud < 0) return;
  i64 slot = site.first_slot(slots);
  while (table[slot] != item && !(spread(table[slot]) == site)) slot = slot + 1 < slots ? slot + 1 : 0;
  const i64 number = sites_before[table[slot]];
  neighbors[offset * rows + row] = number;
#pragma unroll
  for (int axis = 0; axis < MAX_AXES; ++axis) {
    if (table[slot] == item && axis < spread.dimensions)
      sites[number * spread.dimensions + axis] = site.at[axis];
  }
}
