// Move whole rows about. A thread copies one Word, the widest unit that divides a row, so one kernel
// serves every dtype. A null `fill` stands for a row of zeros.

template <class Word>
__device__ Word read_word(const void* rows, i64 row, i64 words, i64 word) {
  return rows ? static_cast<const Word*>(rows)[row * words + word] : Word{};
}

template <class Word>
__global__ void gather_rows(const void* __restrict__ values, i64 rows, const int* __restrict__ indices,
                            const void* __restrict__ fill, i64 words, i64 total_words, void* out) {
  const i64 item = thread_number();
  if (item >= total_words) return;
  const i64 index = indices[item / words], word = item % words;
  const bool present = u64(index) < u64(rows);
  static_cast<Word*>(out)[item] = read_word<Word>(present ? values : fill, present ? index : 0, words, word);
}

template <class Word>
__global__ void pad_rows(const void* __restrict__ values, const i64* __restrict__ row_splits, i64 width,
                         const void* __restrict__ fill, i64 words, i64 total_words, void* out) {
  const i64 item = thread_number();
  if (item >= total_words) return;
  const i64 slot = item / words, word = item % words;
  const i64 segment = slot / width, row = row_splits[segment] + slot % width;
  const bool present = row < row_splits[segment + 1];
  static_cast<Word*>(out)[item] = read_word<Word>(present ? values : fill, present ? row : 0, words, word);
}

template <class Word>
__global__ void take_segments(const void* __restrict__ values, const i64* __restrict__ starts,
                              const i64* __restrict__ row_splits, i64 segments, i64 words, i64 total_words,
                              void* out) {
  const i64 item = thread_number();
  if (item >= total_words) return;
  const i64 row = item / words, segment = segment_of(row_splits, segments, row);
  const i64 source = starts[segment] + row - row_splits[segment];
  static_cast<Word*>(out)[item] = read_word<Word>(values, source, words, item % words);
}

__global__ void segment_ids(const i64* __restrict__ row_splits, i64 segments, i64 rows, int* out) {
  const i64 row = thread_number();
  if (row < rows) out[row] = segment_of(row_splits, segments, row);
}
