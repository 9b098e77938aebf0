// What the convolutions work out from a map's table, once.

// A row's mask says which offsets it has. Sorting by its key puts like rows together, and the heaviest first:
// the rarer an offset is in a sample of the rows, the higher its bit, since all of a tile pays for it.
__global__ void describe_rows(const int* __restrict__ table, i64 offsets, i64 rows, u64* masks, int* keys) {
  __shared__ int counts[KEY_BITS], places[KEY_BITS];
  const int bits = min(offsets, i64(KEY_BITS)), own = threadIdx.x;
  if (own < bits) counts[own] = 0;
  __syncthreads();
  u32 sample = 0;
#pragma unroll 9
  for (int bit = 0; bit < bits; ++bit) {  // a few runs of rows, which take few loads
    const i64 row = min(own / 8 * (rows / (BLOCK / 8)) + own % 8, rows - 1);
    sample |= u32(table[bit * rows + row] >= 0) << bit;
  }
  for (int bit = 0; bit < bits; ++bit) {
    const int count = __popc(__ballot_sync(ALL_LANES, sample >> bit & 1));
    if (lane_number() == 0) atomicAdd(counts + bit, count);
  }
  __syncthreads();
  if (own < bits) {
    int place = 0;
    for (int bit = 0; bit < bits; ++bit) place += counts[bit] + (bit < own) > counts[own];
    places[own] = place;
  }
  __syncthreads();

  const i64 row = thread_number();
  if (row >= rows) return;
  u64 mask = 0;
  u32 key = 0;
#pragma unroll 9
  for (int k = 0; k < offsets; ++k) {
    const u32 present = table[k * rows + row] >= 0;
    mask |= u64(present) << k % 64, key |= present << places[k % KEY_BITS];
  }
  masks[row] = mask, keys[row] = (1 << bits) - 1 - key;
}

// A block takes a run of one offset's rows. With `counts` it counts their pairs, and otherwise it lists them.
__global__ void list_pairs(const int* __restrict__ table, i64 rows, i64 runs, int* counts,
                           const i64* __restrict__ starts, int2* pairs) {
  const i64 first = (blockIdx.x % runs * BLOCK + threadIdx.x) * ROWS_PER_THREAD;
  int sources[ROWS_PER_THREAD], own = 0;
#pragma unroll
  for (int item = 0; item < ROWS_PER_THREAD; ++item) {
    sources[item] = first + item < rows ? table[blockIdx.x / runs * rows + first + item] : -1;
    own += sources[item] >= 0;
  }
  const Scan<int> scan = block_scan(own);
  if (counts) {
    if (threadIdx.x == 0) counts[blockIdx.x] = scan.total;
    return;
  }
  pairs += starts[blockIdx.x] + scan.before;
#pragma unroll
  for (int item = 0; item < ROWS_PER_THREAD; ++item) {
    if (sources[item] >= 0) *pairs++ = {sources[item], int(first + item)};
  }
}
