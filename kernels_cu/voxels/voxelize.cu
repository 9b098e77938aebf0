// Group points into voxels with a hash table of cells.
//
// Threads reach the table in any order, but all that is kept of a cell is its lowest row and its count,
// and neither depends on that order. A prefix sum over the cells' first points then numbers the voxels.

// As `Grid` in _types.py.
template <class Real>
struct Grid {
  i64 origin[3], shift[3], width[3];
  Real lower[3], size[3], first[3], end[3], lowest[3], highest[3];
};

// Both fields are encoded so that zeroed memory is an empty entry.
struct __align__(16) Entry {
  u64 key_plus_one;
  u32 inverted_first_row;
  u32 count;
};

enum Cause { NON_FINITE, OUT_OF_BOUNDS, OVER_MAX_VOXELS, OVER_MAX_POINTS, CAUSES };

constexpr u32 NO_SLOT = 0xffffffffu;
constexpr u64 FIBONACCI = 0x9e3779b97f4a7c15ull;  // 2^64 / golden ratio: spreads lattice keys evenly

struct Cloud {
  i64 number, start, stop;
};

// A null `splits` is one cloud.
__device__ inline Cloud cloud_of(const i64* splits, i64 clouds, i64 rows, i64 row) {
  if (!splits) return {0, 0, rows};
  const i64 number = segment_of(splits, clouds, row);
  return {number, splits[number], splits[number + 1]};
}

// Whether the point is in the grid, and if so its cell's key.
template <class Real>
__device__ bool find_key(const Real* point, const Grid<Real>& grid, u64& key) {
  bool inside = true;
  key = 0;
#pragma unroll
  for (int axis = 0; axis < 3; ++axis) {
    const Real offset = exact::subtract(point[axis], grid.lower[axis]);
    const Real own_cell = exact::round_down(exact::divide(offset, grid.size[axis]));
    const Real cell = min(max(own_cell, grid.lowest[axis]), grid.highest[axis]);
    inside &= isfinite(point[axis]) && cell >= grid.first[axis] && cell < grid.end[axis];
    if (inside) key |= u64(int(cell) - grid.origin[axis]) << grid.shift[axis];
  }
  return inside;
}

// Each cloud probes only its own part of the table, which has two slots for each of its points.
__device__ inline u32 claim_slot(Entry* table, Cloud cloud, u64 key) {
  const u32 start = 2 * cloud.start, stop = 2 * cloud.stop;
  u32 slot = start + __umulhi(u32(key * FIBONACCI >> 32), stop - start);
  while (true) {
    u64 holder = peek(&table[slot].key_plus_one);
    if (holder == 0) holder = atomicCAS(&table[slot].key_plus_one, 0ull, key + 1);
    if (holder == 0 || holder == key + 1) return slot;
    if (++slot == stop) slot = start;
  }
}

// `is_first` ends as 1 for each cell's lowest row: a row is flipped on taking the lead, and on losing it.
template <class Real>
__global__ void insert_points(const Real* __restrict__ points, i64 rows, i64 columns, Grid<Real> grid,
                              const i64* __restrict__ splits, i64 clouds, Entry* table, int* is_first,
                              u32* slots, u64* summary) {
  const i64 row = thread_number();
  u32 slot = NO_SLOT;
  bool finite = true;
  if (row < rows) {
    const Real* point = points + row * columns;
    u64 key;
    if (find_key(point, grid, key)) slot = claim_slot(table, cloud_of(splits, clouds, rows, row), key);
    finite = isfinite(point[0]) & isfinite(point[1]) & isfinite(point[2]);
    slots[row] = slot;
  }

  const u32 same_cell = __match_any_sync(ALL_LANES, slot);
  if (slot != NO_SLOT && !(same_cell & lanes_before())) {
    atomicAdd(&table[slot].count, u32(__popc(same_cell)));
    const u32 rival = atomicMax(&table[slot].inverted_first_row, ~u32(row));
    if (rival < ~u32(row)) {
      atomicXor(is_first + row, 1);
      if (rival) atomicXor(is_first + ~rival, 1);
    }
  }
  block_add(summary + NON_FINITE, !finite);
  block_add(summary + OUT_OF_BOUNDS, row < rows && finite && slot == NO_SLOT);
}

// Complete `summary`: the points dropped by each cause, then the cells found before each split.
// `cells_before` is the prefix sum of `is_first`.
__global__ void summarise(const Entry* __restrict__ table, const u32* __restrict__ slots,
                          const i64* __restrict__ cells_before, i64 rows, const i64* __restrict__ splits,
                          i64 clouds, i64 max_points, i64 max_voxels, u64* summary) {
  const i64 item = thread_number();
  if (item <= clouds) summary[CAUSES + item] = cells_before[splits ? splits[item] : item * rows];

  u32 over_max_voxels = 0, over_max_points = 0;
  if (item < rows && cells_before[item + 1] > cells_before[item]) {
    const i64 count = table[slots[item]].count;
    const i64 place = cells_before[item] - cells_before[cloud_of(splits, clouds, rows, item).start];
    if (place >= max_voxels) over_max_voxels = count; else over_max_points = max(count - max_points, 0ll);
  }
  block_add(summary + OVER_MAX_VOXELS, over_max_voxels);
  block_add(summary + OVER_MAX_POINTS, over_max_points);
}

// Give each point its voxel, and let each voxel's first point describe it.
template <class Real>
__global__ void write_voxels(const Entry* __restrict__ table, const u32* __restrict__ slots,
                             const i64* __restrict__ cells_before, i64 rows, Grid<Real> grid,
                             const i64* __restrict__ splits, const i64* __restrict__ voxel_splits, i64 clouds,
                             i64 max_points, i64 max_voxels, int* coords, int* point_to_voxel,
                             int* first_point, int* counts) {
  const i64 row = thread_number();
  if (row >= rows) return;
  if (slots[row] == NO_SLOT) {
    point_to_voxel[row] = -1;
    return;
  }
  const Entry entry = table[slots[row]];
  const u32 first_row = ~entry.inverted_first_row;
  const Cloud cloud = cloud_of(splits, clouds, rows, row);
  const i64 place = cells_before[first_row] - cells_before[cloud.start];
  const i64 voxel = place >= max_voxels ? -1 : place + (splits ? voxel_splits[cloud.number] : 0);
  point_to_voxel[row] = voxel;
  if (voxel < 0 || row != first_row) return;

  first_point[voxel] = row;
  counts[voxel] = min(i64(entry.count), max_points);
#pragma unroll
  for (int axis = 0; axis < 3; ++axis) {
    const u64 field = (entry.key_plus_one - 1) >> grid.shift[axis] & ((1ull << grid.width[axis]) - 1);
    coords[3 * voxel + axis] = grid.origin[axis] + i64(field);
  }
}

// Leave each voxel's `width` lowest rows in order in `earliest`, which starts as all ones. A row is offered
// to each place in turn, and the higher of the two moves on; so place k ends with the k-th lowest.
__global__ void keep_earliest(const int* __restrict__ point_to_voxel, i64 rows, i64 width, int* earliest) {
  const i64 row = thread_number();
  if (row >= rows || point_to_voxel[row] < 0) return;
  u32* places = reinterpret_cast<u32*>(earliest) + point_to_voxel[row] * width;
  u32 offered = row;
  for (i64 place = 0; place < width && offered < peek(places + width - 1); ++place) {
    // Places only fall, so one that is already lower needs no atomic, which in a crowded voxel would queue.
    if (offered < peek(places + place)) offered = max(offered, atomicMin(places + place, offered));
  }
}
