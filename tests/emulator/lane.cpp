// The instructions of kernels/ptx/, from the PTX manual's register layouts.
//
// Asynchronous work takes effect as late as the hardware may let it, at the wait, and spoils its target until then.
#include "base/half.hpp"
#include "emulator/block.hpp"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <limits>

namespace kiln::emulator {
namespace {

using Bits = std::uint16_t;

float from_bits(Bits half, bool is_bfloat = false) {
    if (is_bfloat) return detail::from_bfloat(half);
    static const std::vector<float> kTable = [] {
        std::vector<float> table(65536);
        for (std::size_t i = 0; i < table.size(); ++i) table[i] = detail::from_half(static_cast<Bits>(i));
        return table;
    }();
    return kTable[half];
}

template <class T>
T read(const void* bytes, int index) {
    T value;
    std::memcpy(&value, static_cast<const char*>(bytes) + index * sizeof(T), sizeof(T));
    return value;
}

float read_sum(Sums sums, int index) {
    return sums.is_half ? from_bits(read<Bits>(sums.data, index)) : read<float>(sums.data, index);
}

void write_sum(Sums sums, int index, float value) {
    const Bits half = sums.is_half ? detail::to_half(value) : 0;
    const std::size_t size = sums.is_half ? sizeof half : sizeof value;
    std::memcpy(static_cast<char*>(sums.data) + index * size, sums.is_half ? &half : static_cast<const void*>(&value),
                size);
}

/// Work that was started, in groups that are committed and then waited for.
template <class Work>
class Groups {
public:
    void add(const Work& work) { open_.push_back(work); }

    void commit() { committed_.push_back(std::exchange(open_, {})); }

    void wait(int pending, const auto& perform) {
        for (; std::ssize(committed_) > pending; committed_.erase(committed_.begin())) {
            for (const Work& work : committed_.front()) perform(work);
        }
    }

    [[nodiscard]] bool idle() const { return open_.empty() && committed_.empty(); }

private:
    std::vector<Work> open_;
    std::vector<std::vector<Work>> committed_;
};

class Lane final : public Fiber {
public:
    unsigned shuffle(unsigned value, int source_lane) override {
        return read<unsigned>(exchange(&value, sizeof value)[source_lane].data(), 0);
    }

    unsigned ballot(bool vote) override {
        const Offers& votes = exchange(&vote, sizeof vote);
        unsigned mask = 0;
        for (unsigned i = 0; i < 32; ++i) mask |= (read<bool>(votes[i].data(), 0) ? 1U : 0U) << i;
        return mask;
    }

    unsigned largest(unsigned value) override {
        for (const auto& offer : exchange(&value, sizeof value))
            value = std::max(value, read<unsigned>(offer.data(), 0));
        return value;
    }

    int total(int value) override {
        int sum = 0;
        for (const auto& offer : exchange(&value, sizeof value)) sum += read<int>(offer.data(), 0);
        return sum;
    }

    [[nodiscard]] float widen(Bits bits, bool is_bfloat) const override { return from_bits(bits, is_bfloat); }

    [[nodiscard]] Bits narrow(float value, bool is_bfloat) const override {
        return is_bfloat ? detail::to_bfloat(value) : detail::to_half(value);
    }

    void ldmatrix(void* registers, int count, const void* row) override {
        require_shared(row, 16);
        const Offers& rows = exchange(row, 16);
        for (int matrix = 0; matrix < count; ++matrix) {
            static_cast<unsigned*>(registers)[matrix] = read<unsigned>(rows[8 * matrix + group()].data(), quarter());
        }
    }

    void ldmatrix_transposed(void* registers, const void* row) override {
        require_shared(row, 16);
        const Offers& rows = exchange(row, 16);
        for (int matrix = 0; matrix < 4; ++matrix) {
            const unsigned low = read<Bits>(rows[8 * matrix + 2 * quarter()].data(), group());
            const unsigned high = read<Bits>(rows[8 * matrix + 2 * quarter() + 1].data(), group());
            static_cast<unsigned*>(registers)[matrix] = low | high << 16;
        }
    }

    void stmatrix(void* row, const void* registers) override {
        require_shared(row, 16);
        const Offers& rows = exchange(static_cast<const void*>(&row), sizeof row);
        for (int matrix = 0; matrix < 4; ++matrix)
            read<unsigned*>(rows[8 * matrix + group()].data(), 0)[quarter()] = read<unsigned>(registers, matrix);
        unpublished_tiles_ = true;
    }

    void mma(Sums sums, int depth, const void* a, const void* b) override {
        std::array<std::byte, 24> offer = {};
        std::memcpy(offer.data(), a, depth);
        std::memcpy(offer.data() + 16, b, depth / 2);
        const Offers& offers = exchange(offer.data(), offer.size());
        const Rows rows = gather_rows(offers, sums.of_bfloats);
        add_block(sums, 0, true, rows, depth, [&](int column, int k) {
            return read<Bits>(offers[4 * column + k % 8 / 2].data() + 16, k / 8 * 2 + k % 2);
        });
    }

    void copy_async(void* to, const void* from) override {
        require_shared(to, 16);
        require(reinterpret_cast<std::uintptr_t>(from) % 16 == 0, "cp.async from a misaligned address");
        std::memset(to, 0xFF, 16);
        copies_.add({to, from});
    }

    void commit_copies() override { copies_.commit(); }

    void wait_for_copies(int pending) override {
        copies_.wait(pending, [this](const Copy& copy) {
            std::memcpy(copy.to, copy.from, 16);
            unpublished_writes_ = true;
        });
    }

    void copy_bulk(void* to, const void* from, int bytes, const void* barrier) override {
        require_shared(to, bytes);
        require(bytes % 16 == 0 && reinterpret_cast<std::uintptr_t>(from) % 16 == 0, "a misaligned bulk copy");
        std::memset(to, 0xFF, bytes);
        split_barrier(barrier).landing = [=] { std::memcpy(to, from, bytes); };
        barrier_arrive(barrier);
    }

    void fence_proxy_async() override { unpublished_writes_ = unpublished_tiles_ = false; }

    void wgmma_fence() override {
        sync_warpgroup();
        fenced_ = true;
    }

    void wgmma(Sums sums, int columns, bool add, const void* a, unsigned long long descriptor) override {
        require_startable(descriptor, unpublished_writes_);
        const Rows rows = gather_rows(exchange(a, 16), sums.of_bfloats);
        mmas_.add([=, this, at_start = read<Operand>(a, 0)] {
            require(read<Operand>(a, 0) == at_start, "wgmma's operand changed in flight");
            add_blocks(sums, columns, add, rows, descriptor, false);
        });
    }

    void wgmma_shared(Sums sums, int columns, unsigned long long left, unsigned long long right) override {
        require_startable(left | right, unpublished_tiles_);
        mmas_.add([=, this] {
            Rows rows;
            for (int half = 0; half < 2; ++half) {
                const auto element = elements_of(left, 2 * warp_in_group() + half, true);
                for (int k = 0; k < 16; ++k) rows[half][k] = from_bits(element(group(), k), sums.of_bfloats);
            }
            add_blocks(sums, columns, true, rows, right, true);
        });
    }

    void wgmma_commit() override { mmas_.commit(); }

    void wgmma_wait(int pending) override {
        mmas_.wait(pending, [](const Mma& mma) { mma(); });
        if (pending == 0) fenced_ = false;
    }

private:
    using Rows = std::array<std::array<float, 16>, 2>;
    using Operand = std::array<unsigned, 4>;

    struct Copy {
        void* to;
        const void* from;
    };

    using Mma = std::function<void()>;

    /// Eight columns of a matrix in shared memory, 16 deep.
    struct Elements {
        const char* first;
        std::size_t second_half;
        bool transposed;

        Bits operator()(int column, int k) const {
            return read<Bits>(first + k / 8 * second_half, transposed ? k % 8 * 8 + column : 8 * column + k % 8);
        }
    };

    [[nodiscard]] int group() const { return lane() / 4; }
    [[nodiscard]] int quarter() const { return lane() % 4; }

    void require_shared(const void* pointer, std::size_t bytes) {
        const auto offset = static_cast<std::size_t>(static_cast<const char*>(pointer) - shared);
        require(offset % 16 == 0 && offset < shared_bytes() && offset + bytes <= shared_bytes(),
                "an address that is misaligned or outside shared memory");
    }

    /// Rows `group` and `group + 8` of operand A.
    [[nodiscard]] Rows gather_rows(const Offers& offers, bool is_bfloat) const {
        Rows rows;
        for (int half = 0; half < 2; ++half) {
            for (int k = 0; k < 16; ++k) {
                rows[half][k] = from_bits(
                    read<Bits>(offers[4 * group() + k % 8 / 2].data(), k / 8 * 4 + half * 2 + k % 2), is_bfloat);
            }
        }
        return rows;
    }

    /// This lane's four sums in a block of 8 columns.
    void add_block(Sums sums, int block, bool add, const Rows& rows, int depth, const auto& weight) const {
        for (int side = 0; side < 2; ++side) {
            float upper = add ? read_sum(sums, 4 * block + side) : 0;
            float lower = add ? read_sum(sums, 4 * block + 2 + side) : 0;
            for (int k = 0; k < depth; ++k) {
                const float value = from_bits(weight(2 * quarter() + side, k), sums.of_bfloats);
                upper += rows[0][k] * value;
                lower += rows[1][k] * value;
            }
            write_sum(sums, 4 * block + side, upper);
            write_sum(sums, 4 * block + 2 + side, lower);
        }
    }

    void require_startable(unsigned long long descriptor, bool unpublished) {
        require(fenced_, "wgmma without wgmma.fence");
        require(!unpublished, "wgmma without fence.proxy.async after writing shared memory");
        require(descriptor >> 46 == 0, "a wgmma descriptor with a swizzle, which is not emulated");
    }

    Elements elements_of(unsigned long long descriptor, int block, bool transposed) {
        const auto field = [&](int shift) { return (descriptor >> shift & 0x3FFF) * 16; };
        const char* first = shared + field(0) + block * field(32);
        require_shared(first, field(16) + 128);
        return {first, field(16), transposed};
    }

    void add_blocks(Sums sums, int columns, bool add, const Rows& rows, unsigned long long descriptor,
                    bool transposed) {
        for (int block = 0; block < columns / 8; ++block)
            add_block(sums, block, add, rows, 16, elements_of(descriptor, block, transposed));
    }

    void retire() override {
        require(copies_.idle() && mmas_.idle(), "a thread ended with asynchronous work in flight");
    }

    Groups<Copy> copies_;
    Groups<Mma> mmas_;
    bool fenced_ = false;
    bool unpublished_writes_ = false;
    bool unpublished_tiles_ = false;
};

}  // namespace

std::unique_ptr<Fiber> make_lane() {
    return std::make_unique<Lane>();
}

}  // namespace kiln::emulator
