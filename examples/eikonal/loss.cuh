// The loss of a row is (f - distance)^2 + weight * (|grad f| - 1)^2. NVRTC compiles this for a GPU, and the host
// compiler for the cpu device.
#ifdef __CUDACC__
#define ON_DEVICE __device__
#else
#define ON_DEVICE
#endif

struct Batch {
    const float* distance;
    const float* value;     ///< f
    const float* gradient;  ///< grad f, three floats a row.
    float* by_value;        ///< Receives the mean loss's derivative by `value`.
    float* by_gradient;     ///< And by `gradient`.
    int rows;
    float weight;

    ON_DEVICE void differentiate(int row) const {
        const float* g = gradient + 3 * row;
        const float length = sqrtf(g[0] * g[0] + g[1] * g[1] + g[2] * g[2] + 1e-20F);
        const float scale = 2.0F / static_cast<float>(rows);
        by_value[row] = scale * (value[row] - distance[row]);
        for (int i = 0; i < 3; ++i) by_gradient[3 * row + i] = scale * weight * (length - 1) * g[i] / length;
    }
};

#ifdef __CUDACC__
extern "C" __global__ void differentiate_loss(Batch batch) {
    const int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row < batch.rows) batch.differentiate(row);
}
#endif
