template <int BYTES> struct Unsigned;
template <> struct Unsigned<1> { typedef u8 type; };
template <> struct Unsigned<2> { typedef u16 type; };
template <> struct Unsigned<4> { typedef u32 type; };
template <> struct Unsigned<8> { typedef u64 type; };

// N elements in 32-bit registers. Once loops are unrolled, every position is a constant.
template <class T, int N> struct Packed {
  typedef typename Unsigned<sizeof(T)>::type Bits;
  static constexpr int BYTES = sizeof(T), WORDS = (N * BYTES + 3) / 4;
  u32 word[WORDS] = {};

  DEVICE T operator[](int i) const {
    if constexpr (BYTES == 8) return bit_cast<T>(u64(word[2 * i + 1]) << 32 | word[2 * i]);
    else return bit_cast<T>(Bits(word[i * BYTES / 4] >> i * BYTES % 4 * 8));
  }
  DEVICE void set(int i, T value) {
    Bits bits = bit_cast<Bits>(value);
    if constexpr (BYTES == 8) word[2 * i] = u32(bits), word[2 * i + 1] = u32(bits >> 32);
    else {
      int shift = i * BYTES % 4 * 8;
      word[i * BYTES / 4] = (word[i * BYTES / 4] & ~(u32(Bits(~0u)) << shift)) | u32(bits) << shift;
    }
  }
  template <int W> DEVICE Words<W> words(int i) const {
    Words<W> some;
#pragma unroll
    for (int w = 0; w < W; w++) some.at[w] = word[i * BYTES / 4 + w];
    return some;
  }
  template <int W> DEVICE void put(int i, Words<W> some) {
#pragma unroll
    for (int w = 0; w < W; w++) word[i * BYTES / 4 + w] = some.at[w];
  }
  DEVICE void repack() {
#pragma unroll
    for (int w = 0; w < WORDS; w++) forget(word[w]);
  }
};

template <int W, class T> DEVICE Words<W>* wide(T* element) { return (Words<W>*)element; }
template <int W, class T> DEVICE const Words<W>* wide(const T* element) { return (const Words<W>*)element; }

template <class T, class Move> DEVICE T by_words(T value, Move move) {
  Packed<T, 1> held;
  held.set(0, value);
#pragma unroll
  for (int w = 0; w < held.WORDS; w++) held.word[w] = move(held.word[w]);
  return held[0];
}
template <class T> DEVICE T shuffle(T value, int lane) { return by_words(value, [=](u32 w) { return shuffle_word(w, lane); }); }
template <class T> DEVICE T shuffle_xor(T value, int mask) { return by_words(value, [=](u32 w) { return shuffle_word_xor(w, mask); }); }
