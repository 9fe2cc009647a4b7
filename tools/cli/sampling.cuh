// How kiln fit draws a batch. The host compiles this for the cpu device and NVRTC for a GPU, so both draw the same
// rows.
#ifndef KILN_CLI_SAMPLING_CUH
#define KILN_CLI_SAMPLING_CUH

#ifdef __CUDACC__
#define KILN_SAMPLING __device__ inline
#else
#define KILN_SAMPLING inline
#endif

namespace kiln::cli {

/// Where the rows of one step go.
struct Batch {
    float* input;
    float* target;
    long long rows;
    unsigned long long step;
    unsigned long long seed;
};

struct ImageSource {
    const float* values;
    int width;
    int height;
    int channels;
    int n_outputs;
};

struct PairSource {
    const float* input;
    const float* target;
    unsigned long long rows;
    int n_inputs;
    int n_outputs;
};

/// Number `index` of the SplitMix64 sequence that starts at `state`.
KILN_SAMPLING unsigned long long split_mix(unsigned long long state, unsigned long long index) {
    unsigned long long z = state + (index + 1) * 0x9E3779B97F4A7C15ULL;
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL;
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL;
    return z ^ (z >> 31);
}

KILN_SAMPLING unsigned long long random_bits(const Batch& batch, long long row) {
    return split_mix(split_mix(batch.seed, batch.step), static_cast<unsigned long long>(row));
}

/// The two pixels on either side of a coordinate. Beyond the outermost centres, the edge goes on.
struct Neighbours {
    int low;
    int high;
    float weight;  ///< Of `high`.
};

KILN_SAMPLING Neighbours neighbours(float coordinate, int pixels) {
    const float position = coordinate * static_cast<float>(pixels) - 0.5F;
    if (position <= 0) return {0, 0, 0};
    const int low = static_cast<int>(position);
    if (low >= pixels - 1) return {pixels - 1, pixels - 1, 0};
    return {low, low + 1, position - static_cast<float>(low)};
}

KILN_SAMPLING float along_row(const ImageSource& image, const Neighbours& x, int y, int channel) {
    const float* row = image.values + static_cast<long long>(y) * image.width * image.channels + channel;
    return (1 - x.weight) * row[x.low * image.channels] + x.weight * row[x.high * image.channels];
}

/// Grey serves every colour. An even number of outputs ends in alpha, as an even number of channels does.
KILN_SAMPLING int channel_of(int output, int n_outputs, int channels) {
    if (n_outputs % 2 == 0 && output == n_outputs - 1) return channels - 1;
    return channels < 3 ? 0 : output;
}

KILN_SAMPLING void draw_row(const ImageSource& image, const Batch& batch, long long row) {
    const unsigned long long bits = random_bits(batch, row);
    const float u = static_cast<float>(bits >> 40) * 0x1p-24F;
    const float v = static_cast<float>(bits & 0xFFFFFF) * 0x1p-24F;
    batch.input[2 * row] = u;
    batch.input[2 * row + 1] = v;
    const Neighbours x = neighbours(u, image.width);
    const Neighbours y = neighbours(v, image.height);
    for (int output = 0; output < image.n_outputs; ++output) {
        const int channel = channel_of(output, image.n_outputs, image.channels);
        batch.target[row * image.n_outputs + output] =
            (1 - y.weight) * along_row(image, x, y.low, channel) + y.weight * along_row(image, x, y.high, channel);
    }
}

KILN_SAMPLING void draw_row(const PairSource& pairs, const Batch& batch, long long row) {
    const auto drawn = static_cast<long long>(random_bits(batch, row) % pairs.rows);
    for (int i = 0; i < pairs.n_inputs; ++i) {
        batch.input[row * pairs.n_inputs + i] = pairs.input[drawn * pairs.n_inputs + i];
    }
    for (int i = 0; i < pairs.n_outputs; ++i) {
        batch.target[row * pairs.n_outputs + i] = pairs.target[drawn * pairs.n_outputs + i];
    }
}

#ifdef __CUDACC__
template <class Source>
__device__ void draw_own_row(const Source& source, const Batch& batch) {
    const long long row = static_cast<long long>(blockIdx.x) * blockDim.x + threadIdx.x;
    if (row < batch.rows) draw_row(source, batch, row);
}

extern "C" __global__ void draw_from_image(ImageSource source, Batch batch) {
    draw_own_row(source, batch);
}

extern "C" __global__ void draw_from_pairs(PairSource source, Batch batch) {
    draw_own_row(source, batch);
}
#endif

}  // namespace kiln::cli

#endif
