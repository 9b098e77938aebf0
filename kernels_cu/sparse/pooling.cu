// The gradient of a maximum over windows. A thread takes one channel of a window, and then of an input row.

template <class Real>
__global__ void find_winners(const Real* __restrict__ features, const int* __restrict__ members,
                             const i64* __restrict__ row_splits, const int* __restrict__ pairs, i64 windows,
                             i64 channels, int* winners) {
  const i64 window = thread_number() / channels, channel = thread_number() % channels;
  if (window >= windows) return;
  int winner = -1;
  Real best = 0;
  for (i64 position = row_splits[window]; position < row_splits[window + 1]; ++position) {
    const Real value = features[members[position] * channels + channel];
    if (winner < 0 || exact::less(best, value) || (isnan(value) && !isnan(best))) {
      winner = pairs[position], best = value;
    }
  }
  winners[thread_number()] = winner;
}

template <class Real>
__global__ void collect_wins(const Real* __restrict__ grad, const int* __restrict__ winners,
                             const int* __restrict__ windows, const i64* __restrict__ row_splits,
                             const int* __restrict__ pairs, i64 rows, i64 channels, Real* out) {
  const i64 row = thread_number() / channels, channel = thread_number() % channels;
  if (row >= rows) return;
  Real total = 0;
  for (i64 position = row_splits[row]; position < row_splits[row + 1]; ++position) {
    const i64 at = windows[position] * channels + channel;
    if (winners[at] == pairs[position]) total = exact::add(total, grad[at]);
  }
  out[thread_number()] = total;
}
