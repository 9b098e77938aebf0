// Reduce each segment of rows to one row, in the CPU's order: left to right within runs of RUN_LENGTH rows,
// and then over the runs' totals. A null `order` stands for 0, 1, 2 and so on, and null `weights` for ones.

template <class Total>
__device__ Total combine(Total total, Total value, i64 operation) {
  if (operation == MIN) return exact::less(value, total) || value != value ? value : total;
  if (operation == MAX) return exact::less(total, value) || value != value ? value : total;
  return exact::add(total, value);
}

// One channel of the rows, in segment order.
template <class Value, class Total>
struct Column {
  const Value* __restrict__ values;
  const int* __restrict__ order;
  const Value* __restrict__ weights;
  i64 channels;

  __device__ Total operator[](i64 position) const {
    const Value value = values[(order ? order[position] : position) * channels];
    return exact::convert<Total>(weights ? exact::multiply(value, weights[position]) : value);
  }

  // Rows are read a batch at a time, because the loads can overlap and the additions cannot.
  template <int BATCH = 4>
  __device__ Total fold(i64 first, i64 end, i64 operation) const {
    Total total = (*this)[first];
    if (operation == SUM || operation == MEAN) total = exact::add(total, Total(0));  // sums start from +0
    for (i64 position = first + 1; position < end; position += BATCH) {
      Total batch[BATCH];
#pragma unroll
      for (int item = 0; item < BATCH; ++item) batch[item] = (*this)[min(position + item, end - 1)];
#pragma unroll
      for (int item = 0; item < BATCH; ++item) {
        if (position + item < end) total = combine(total, batch[item], operation);
      }
    }
    return total;
  }
};

// Fold every run of full length, so that a long segment is shared among threads. Such runs do not overlap,
// so the one that starts at `position` can own slot position / RUN_LENGTH, and covers that slot's last row.
template <class Value, class Total>
__global__ void fold_full_runs(const Value* values, const int* order, const Value* weights,
                               const i64* __restrict__ row_splits, i64 segments, i64 channels, i64 operation,
                               Total* run_totals) {
  const i64 item = thread_number(), covered = (item / channels + 1) * RUN_LENGTH - 1;
  if (covered >= row_splits[segments]) return;
  const i64 segment = segment_of(row_splits, segments, covered);
  const i64 run = covered - (covered - row_splits[segment]) % RUN_LENGTH;
  if (run + RUN_LENGTH > row_splits[segment + 1]) return;
  const Column<Value, Total> column = {values + item % channels, order, weights, channels};
  run_totals[item] = column.template fold<16>(run, run + RUN_LENGTH, operation);
}

template <class Value, class Total>
__global__ void segment_reduce(const Value* values, const int* order, const Value* weights,
                               const i64* __restrict__ row_splits, i64 segments, i64 channels, i64 operation,
                               const Total* run_totals, Value* out) {
  const i64 item = thread_number(), segment = item / channels, channel = item % channels;
  if (segment >= segments) return;
  const i64 first = row_splits[segment], end = row_splits[segment + 1];
  const i64 full_runs = (end - first) / RUN_LENGTH, rest = first + full_runs * RUN_LENGTH;

  Total total = 0;
  if (full_runs) {
    const Column<Total, Total> runs = {run_totals + channel, nullptr, nullptr, channels};
    total = runs.template fold<16>(first / RUN_LENGTH, first / RUN_LENGTH + full_runs, operation);
  }
  if (rest < end) {
    const Column<Value, Total> column = {values + channel, order, weights, channels};
    const Total last = column.fold(rest, end, operation);
    total = full_runs ? combine(total, last, operation) : last;
  }
  if (operation == MEAN && first < end) total /= Total(end - first);
  out[item] = exact::convert<Value>(total);
}

// The first row of each run of equal labels bids (length, inverted position): the longest, then the first.
__global__ void bid_for_mode(const i64* __restrict__ labels, const i64* __restrict__ row_splits,
                             i64 segments, u64* best_bids) {
  const i64 position = thread_number();
  if (position >= row_splits[segments]) return;
  const i64 segment = segment_of(row_splits, segments, position), label = labels[position];
  if (position > row_splits[segment] && labels[position - 1] == label) return;
  i64 last = position, end = row_splits[segment + 1];
  while (end - last > 1) {
    const i64 middle = (last + end) / 2;
    if (labels[middle] == label) last = middle; else end = middle;
  }
  atomicMax(best_bids + segment, u64(end - position) << 32 | ~u32(position));
}

// Each element that equals its segment's extreme, or is NaN as that is, bids its row: the lowest wins.
// `owners` has each position's segment.
template <class Value>
__global__ void bid_for_extreme(const Value* __restrict__ values, const int* __restrict__ order,
                                const int* __restrict__ owners, const i64* __restrict__ end, i64 channels,
                                const Value* __restrict__ extremes, int* winners) {
  const i64 position = thread_number() / channels, channel = thread_number() - position * channels;
  if (position >= *end) return;
  const i64 row = order ? order[position] : position, item = owners[position] * channels + channel;
  const Value value = values[row * channels + channel], extreme = extremes[item];
  const bool ties = extreme != extreme ? value != value
                                       : !exact::less(value, extreme) && !exact::less(extreme, value);
  if (ties) atomicMin(reinterpret_cast<u32*>(winners) + item, u32(row));
}

template <class Real>
__global__ void route_to_winners(const Real* __restrict__ grad, const int* __restrict__ winners, i64 count,
                                 const int* __restrict__ groups, i64 rows, i64 channels, Real* out) {
  const i64 row = thread_number() / channels;
  if (row >= rows) return;
  const i64 group = groups[row], item = group * channels + thread_number() % channels;
  out[thread_number()] = u64(group) < u64(count) && winners[item] == row ? grad[item] : Real(0);
}
