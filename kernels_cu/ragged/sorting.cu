// Prefix sums and a stable radix sort.
//
// Both cut their input into a few hundred tiles, one per block. A first kernel summarises each tile, and in
// a second each block adds up the summaries before its own. So no block ever waits for another.

struct Tile {
  i64 start, stop;
};

__device__ inline Tile tile_of_block(i64 tile_size, i64 count) {
  return {blockIdx.x * tile_size, min((blockIdx.x + 1) * tile_size, count)};
}

// ---- Prefix sums

__global__ void sum_tiles(const int* __restrict__ counts, i64 count, i64 tile_size, u32* tile_totals) {
  const Tile tile = tile_of_block(tile_size, count);
  u32 sum = 0;
#pragma unroll 4
  for (i64 index = tile.start + threadIdx.x; index < tile.stop; index += BLOCK) sum += counts[index];
  const u32 total = block_scan(sum).total;
  if (threadIdx.x == 0) tile_totals[blockIdx.x] = total;
}

// offsets[i] is the sum of the counts before i, for i up to `count` inclusive. Sums stay below 2^32.
__global__ void scan_tiles(const int* __restrict__ counts, i64 count, i64 tile_size,
                           const u32* __restrict__ tile_totals, i64* offsets) {
  u32 earlier = 0;
  for (u32 other = threadIdx.x; other < blockIdx.x; other += BLOCK) earlier += tile_totals[other];
  u32 running = block_scan(earlier).total;

  const Tile tile = tile_of_block(tile_size, count + 1);
  for (i64 round = tile.start; round < tile.stop; round += BLOCK * SCAN_ITEMS) {
    const i64 first = round + threadIdx.x * SCAN_ITEMS;
    u32 before[SCAN_ITEMS], sum = 0;
#pragma unroll
    for (int item = 0; item < SCAN_ITEMS; ++item) {
      before[item] = sum;
      if (first + item < count) sum += counts[first + item];
    }
    const Scan<u32> scan = block_scan(sum);
#pragma unroll
    for (int item = 0; item < SCAN_ITEMS; ++item) {
      if (first + item < tile.stop) offsets[first + item] = running + scan.before + before[item];
    }
    running += scan.total;
  }
}

// ---- Radix sort: one pass orders the rows by one digit, and keeps the order of rows that share it.
// A block has one thread per digit. Keys above `limit`, negative ones included, count as `limit`.

constexpr int DIGITS = 1 << DIGIT_BITS;
constexpr int SORT_WARPS = DIGITS / WARP;

__device__ inline u32 clamp_key(int key, i64 limit) { return min(u32(key), u32(limit)); }
__device__ inline u32 digit_of(u32 key, i64 shift) { return (key >> shift) % DIGITS; }

__global__ void __launch_bounds__(DIGITS)
count_digits(const int* __restrict__ keys, i64 count, i64 limit, i64 shift, i64 tile_size, u32* tile_counts) {
  __shared__ u32 counts[DIGITS];
  counts[threadIdx.x] = 0;
  __syncthreads();
  const Tile tile = tile_of_block(tile_size, count);
#pragma unroll 8
  for (i64 index = tile.start + threadIdx.x; index < tile.stop; index += DIGITS) {
    atomicAdd(counts + digit_of(clamp_key(keys[index], limit), shift), 1u);
  }
  __syncthreads();
  tile_counts[blockIdx.x * DIGITS + threadIdx.x] = counts[threadIdx.x];
}

// Where this block's first row with this thread's digit goes.
__device__ inline u32 first_position(const u32* __restrict__ tile_counts) {
  u32 in_earlier_tiles = 0, in_all_tiles = 0;
#pragma unroll 16
  for (u32 tile = 0; tile < gridDim.x; ++tile) {
    const u32 count = tile_counts[tile * DIGITS + threadIdx.x];
    if (tile < blockIdx.x) in_earlier_tiles += count;
    in_all_tiles += count;
  }
  return block_scan(in_all_tiles).before + in_earlier_tiles;
}

// How many rows with this digit the warp has seen before this lane's. Counts the lanes in `seen`.
__device__ inline u32 rank_in_warp(u32* seen, u32 digit, bool valid) {
  const u32 alike = __match_any_sync(ALL_LANES, valid ? digit : DIGITS);
  const u32 rank = seen[digit] + __popc(alike & lanes_before());
  __syncwarp();
  if (valid && alike >> lane_number() == 1) seen[digit] = rank + 1;
  __syncwarp();
  return rank;
}

// A null `rows` stands for 0, 1, 2 and so on.
__global__ void __launch_bounds__(DIGITS)
scatter_by_digit(const int* __restrict__ keys, const int* __restrict__ rows, i64 count, i64 limit, i64 shift,
                 i64 tile_size, const u32* __restrict__ tile_counts, int* sorted_keys, int* sorted_rows) {
  __shared__ u32 by_warp[SORT_WARPS][DIGITS];  // first each warp's counts, then its first positions
  const int warp = threadIdx.x / WARP;
  u32 position = first_position(tile_counts);

  const Tile tile = tile_of_block(tile_size, count);
  for (i64 round = tile.start; round < tile.stop; round += DIGITS * SORT_ITEMS) {
    const i64 first = round + warp * WARP * SORT_ITEMS + lane_number();
    u32 key[SORT_ITEMS], rank[SORT_ITEMS];
    int row[SORT_ITEMS];
#pragma unroll
    for (int item = 0; item < SORT_ITEMS; ++item) {
      const i64 index = min(first + item * WARP, tile.stop - 1);
      key[item] = clamp_key(keys[index], limit);
      row[item] = rows ? rows[index] : index;
    }
    __syncwarp();
    for (int digit = lane_number(); digit < DIGITS; digit += WARP) by_warp[warp][digit] = 0;
    __syncwarp();
#pragma unroll
    for (int item = 0; item < SORT_ITEMS; ++item) {
      rank[item] = rank_in_warp(by_warp[warp], digit_of(key[item], shift), first + item * WARP < tile.stop);
    }

    __syncthreads();
    for (int other = 0; other < SORT_WARPS; ++other) {
      const u32 seen = by_warp[other][threadIdx.x];
      by_warp[other][threadIdx.x] = position;
      position += seen;
    }
    __syncthreads();

#pragma unroll
    for (int item = 0; item < SORT_ITEMS; ++item) {
      if (first + item * WARP >= tile.stop) break;
      const u32 target = by_warp[warp][digit_of(key[item], shift)] + rank[item];
      sorted_keys[target] = key[item];
      sorted_rows[target] = row[item];
    }
  }
}

// row_splits[group] is the number of sorted keys below `group`, for groups up to `groups` inclusive.
__global__ void find_group_starts(const int* __restrict__ sorted_keys, i64 count, i64 groups,
                                  i64* row_splits) {
  const i64 group = thread_number();
  if (group > groups) return;
  u32 low = 0, high = count;
  while (low < high) {
    const u32 middle = (low + high) / 2;
    if (sorted_keys[middle] < group) low = middle + 1; else high = middle;
  }
  row_splits[group] = low;
}
